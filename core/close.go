package core

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/sweep"
)

// Close ends the run, and reaps what it still covers and its child runs. What fails, or is cut
// short by ctx, stays in the ledger for the watchdog and the next sweep. A second call gives the
// first one's result.
func (r *Run) Close(ctx context.Context) (Report, error) {
	r.closeOnce.Do(func() {
		r.closeErr = r.stopAll(ctx)
		r.end(r.closedErr())
		r.report = Report{Runs: []sweep.RecordResult{}}
		if r.owned {
			r.closeErr = errors.Join(r.closeErr, r.reap(ctx))
			r.unpin()
		}
		r.engine.mu.Lock()
		defer r.engine.mu.Unlock()
		delete(r.engine.runs, r)
	})
	return r.report, r.closeErr
}

// Abort is Close for an owner that has given up on a create, which may therefore still land. The
// run stays in the ledger until the backend has settled.
func (r *Run) Abort(ctx context.Context) (Report, error) {
	r.unsettle()
	return r.Close(ctx)
}

// onClose registers something that Close must stop first, and returns the way to take that back.
func (r *Run) onClose(stop func(context.Context) error) (cancel func(), err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closing {
		return nil, r.closedErr()
	}
	s := &stopper{stop}
	r.stoppers = append(r.stoppers, s)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.stoppers = slices.DeleteFunc(r.stoppers, func(other *stopper) bool { return other == s })
	}, nil
}

type stopper struct{ stop func(context.Context) error }

func (r *Run) stopAll(ctx context.Context) (err error) {
	r.mu.Lock()
	stoppers := r.stoppers
	r.stoppers, r.closing = nil, true
	r.mu.Unlock()
	for _, s := range slices.Backward(stoppers) {
		if stopErr := s.stop(ctx); stopErr != nil {
			r.unsettle()
			err = errors.Join(err, stopErr)
		}
	}
	return err
}

func (r *Run) reap(ctx context.Context) (err error) {
	e := r.engine
	r.stopCopying()
	r.mu.Lock()
	clean, exit := r.unsettled == 0 && len(r.lagging) == 0, r.exit
	r.mu.Unlock()
	e.mu.Lock()
	watched := e.watchdog != nil && e.watchdog.Alive()
	e.mu.Unlock()

	r.report, err = e.sweeper.Close(ctx, r.ID(), clean, sweep.Options{NoWait: watched, Exit: exit})
	r.stopLease()
	looking, cancel := context.WithTimeout(context.WithoutCancel(ctx), e.options.CallTimeout)
	defer cancel()
	r.noteReaped(looking)
	if _, lookErr := e.sweeper.Store.Get(looking, r.ID()); errors.Is(lookErr, ErrNotFound) {
		r.lock.Remove()
	} else {
		r.lock.Release()
		e.mu.Lock()
		e.leftOver = true
		e.mu.Unlock()
		e.wakeWatchdog()
	}
	for _, record := range r.report.Runs {
		if record.Reason == ledger.NoPlugin {
			err = errors.Join(err, fmt.Errorf("run %s: what it has on %s stays: %s", record.ID, record.Backend, record.Detail))
		}
	}
	return errors.Join(err, r.report.Err())
}
