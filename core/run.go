package core

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/sweep"
	"github.com/reaper/reaper/internal/flock"
	"github.com/reaper/reaper/sdk"
)

// Run is one claim on resources. Any number of goroutines may use it.
type Run struct {
	engine *Engine
	// stored is the run as it began, or was joined.
	stored    ledger.Run
	joined    bool
	lock      *flock.Lock
	unpin     func()
	stopLease func()
	life      context.Context
	end       context.CancelCauseFunc

	mu sync.Mutex
	// stoppers end what could still create, last first, before the run is reaped.
	stoppers []*stopper
	closing  bool
	// unsettled counts the creates that may yet land.
	unsettled int
	env       map[string]string

	closeOnce sync.Once
	report    Report
	closeErr  error
}

type stopper struct{ stop func(context.Context) error }

func (e *Engine) newRun(stored ledger.Run) *Run {
	r := &Run{engine: e, stored: stored, stopLease: func() {}, env: map[string]string{}}
	r.life, r.end = context.WithCancelCause(context.Background())
	return r
}

// ID returns the run's id.
func (r *Run) ID() RunID { return r.stored.ID }

// Labels returns what to put on a resource to make it the run's, with no Track. The run must know
// the backend: see [BeginOptions.Backends].
func (r *Run) Labels() sdk.Labels {
	labels := sdk.Labels{sdk.LabelRun: string(r.ID()), sdk.LabelHost: r.stored.Host}
	if !r.stored.Deadline.IsZero() {
		labels[sdk.LabelDeadline] = deadlineLabel(r.stored.Deadline)
	}
	return labels
}

// deadlineLabel rounds up, so that nothing counts as expired early.
func deadlineLabel(deadline time.Time) string {
	return strconv.FormatInt(deadline.Add(time.Second-1).Unix(), 10)
}

// Environ returns env with the variables by which a child process works in the run, and reaches
// its captures.
func (r *Run) Environ(env []string) []string {
	options := r.engine.options
	changes := map[string]string{
		runVariable: string(r.ID()), labelVariable: sdk.LabelRun + "=" + string(r.ID()),
		cacheVariable: options.CacheDir, modeVariable: string(options.Mode), ledgerVariable: options.Ledger,
		pluginsVariable: strings.Join(slices.DeleteFunc(slices.Clone(options.PluginDirs), func(dir string) bool { return !isDir(dir) }), string(os.PathListSeparator)),
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return overlay(overlay(env, changes), r.env)
}

// Done is closed when this process learns that the run is over: at Close, at its deadline, or when
// its lease cannot be renewed because another has ended it.
func (r *Run) Done() <-chan struct{} { return r.life.Done() }

// Err is nil until Done is closed, and then says why. It wraps ErrEnded.
func (r *Run) Err() error { return context.Cause(r.life) }

func (r *Run) awaitDeadline() {
	// Timers stand still while a machine sleeps, and deadlines do not.
	for left := time.Until(r.stored.Deadline); left > 0; left = time.Until(r.stored.Deadline) {
		select {
		case <-r.Done():
			return
		case <-time.After(min(left, 10*time.Second)):
		}
	}
	r.end(r.pastDueErr())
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

// unsettle notes a create that may land at any time, until settle is called.
func (r *Run) unsettle() (settle func()) {
	add := func(n int) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.unsettled += n
	}
	add(1)
	return func() { add(-1) }
}

func (r *Run) closedErr() error { return fmt.Errorf("run %s %w (%s)", r.ID(), ErrEnded, ledger.Closed) }

func (r *Run) pastDueErr() error { return fmt.Errorf("run %s %w", r.ID(), ErrPastDue) }

// Abort is Close for an owner that has given up on a create, which may therefore still land. The
// run stays in the ledger until the backend has settled.
func (r *Run) Abort(ctx context.Context) (Report, error) {
	r.unsettle()
	return r.Close(ctx)
}

// Close ends the run, and reaps what it still covers and its child runs. What fails, or is cut
// short by ctx, stays in the ledger for the watchdog and the next sweep. A second call gives the
// first one's result.
func (r *Run) Close(ctx context.Context) (Report, error) {
	r.closeOnce.Do(func() {
		r.closeErr = r.stopAll(ctx)
		r.end(r.closedErr())
		r.report = Report{Runs: []sweep.RecordResult{}}
		if r.lock != nil {
			r.closeErr = errors.Join(r.closeErr, r.reap(ctx))
			r.unpin()
		}
		r.engine.mu.Lock()
		defer r.engine.mu.Unlock()
		delete(r.engine.runs, r)
	})
	return r.report, r.closeErr
}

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
	r.mu.Lock()
	clean := r.unsettled == 0
	r.mu.Unlock()
	e.mu.Lock()
	watched := e.watchdog != nil && e.watchdog.Alive()
	e.mu.Unlock()

	r.report, err = e.sweeper.Close(ctx, r.ID(), clean, sweep.Options{NoWait: watched})
	r.stopLease()
	looking, cancel := context.WithTimeout(context.WithoutCancel(ctx), e.options.CallTimeout)
	defer cancel()
	if _, lookErr := e.sweeper.Store.Get(looking, r.ID()); errors.Is(lookErr, ErrNotFound) {
		r.lock.Remove()
	} else {
		r.lock.Release()
		e.mu.Lock()
		e.leftOver = true
		e.mu.Unlock()
		e.wakeWatchdog()
	}
	return errors.Join(err, r.report.Err())
}
