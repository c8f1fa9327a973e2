package core

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/sweep"
	"github.com/reaper/reaper/core/watchdog"
	"github.com/reaper/reaper/sdk"
)

// BeginDetached begins a run that outlives this process, for Join and End. It lasts until its
// deadline or, unless ownerPID is 0, until that process dies. It needs one of the two.
func (e *Engine) BeginDetached(ctx context.Context, ownerPID int, options BeginOptions) (RunID, error) {
	run, _, err := e.beginDetached(ctx, ownerPID, options, nil)
	return run.ID, err
}

// BeginCaptured is BeginDetached for a run whose watchdog captures its Backends for as long as it lasts.
// kinds are as in [Run.Capture]. It returns the variables by which any process works in the run. One with
// an empty value is to be unset.
func (e *Engine) BeginCaptured(ctx context.Context, ownerPID int, options BeginOptions, kinds ...sdk.Kind) (RunID, map[string]string, error) {
	if e.options.Mode == ModeSweep && len(options.Backends) > 0 {
		return "", nil, invalid("only a watchdog can keep a capture open, and mode sweep has none")
	}
	captures := &watchdog.Captures{Kinds: kinds}
	for _, backend := range options.Backends {
		captures.Backends = append(captures.Backends, string(backend))
	}
	run, published, err := e.beginDetached(ctx, ownerPID, options, captures)
	if err != nil {
		return "", nil, err
	}
	env := e.newRun(run).variables()
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" }) // This process has none to unset.
	maps.Copy(env, published)
	return run.ID, env, nil
}

func (e *Engine) beginDetached(ctx context.Context, ownerPID int, options BeginOptions, captures *watchdog.Captures) (_ ledger.Run, published map[string]string, err error) {
	if ownerPID < 0 || ownerPID == 0 && options.Deadline.IsZero() {
		return ledger.Run{}, nil, invalid("a run needs an owner's process id or a deadline, or it would never end")
	}
	run, err := e.plan(ctx, options)
	if err != nil || e.isOff() {
		return run, nil, err
	}
	return e.launch(ctx, run, ownerPID, options.Linger, captures)
}

// launch stores a planned run, and gives it a watchdog of its own. linger is as it was asked for.
func (e *Engine) launch(ctx context.Context, run ledger.Run, ownerPID int, linger time.Duration, captures *watchdog.Captures) (_ ledger.Run, published map[string]string, err error) {
	if run.Lease > 0 && e.options.Mode != ModeOn {
		return ledger.Run{}, nil, invalid("only a watchdog can renew this run's lease, and mode %s has none", e.options.Mode)
	}
	if ownerPID > 0 {
		if run.Owner, err = e.sweeper.Probe.Identify(ownerPID); err != nil {
			return ledger.Run{}, nil, err
		}
	}
	e.startSweep(run)(ctx)
	if err := e.store(ctx, unresumed(run)); err != nil {
		return ledger.Run{}, nil, err
	}
	if err = e.resume(ctx, &run, linger); err == nil {
		published, err = e.watchCapturing(ctx, run.ID, captures)
	}
	if err != nil {
		return ledger.Run{}, nil, errors.Join(err, e.takeBack(context.WithoutCancel(ctx), run))
	}
	return run, published, nil
}

// takeBack undoes a begin that has failed. What the run has resumed lingers on.
func (e *Engine) takeBack(ctx context.Context, run ledger.Run) error {
	if run.About.Name == "" {
		return e.sweeper.Store.Forget(ctx, run)
	}
	report, err := e.sweeper.Close(ctx, run.ID, true, sweep.Options{NoWait: true})
	return errors.Join(err, report.Err())
}

// captureFor opens a run's captures in its watchdog, and tells the starter how to reach them.
func (e *Engine) captureFor(ctx context.Context, id RunID, captures watchdog.Captures) error {
	stored, err := e.sweeper.Store.Get(ctx, id)
	if err != nil {
		return err
	}
	r := e.newRun(stored)
	r.joined, r.standing = true, true
	if _, err := e.admit(r); err != nil {
		return err
	}
	for _, backend := range captures.Backends {
		// At a backend that cannot capture, labels and Track still count.
		if err := r.Capture(ctx, Target(backend), captures.Kinds...); err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	watchdog.Publish(r.env)
	return nil
}

// checkStanding refuses a create once a run has ended whose clients reaper does not end with it.
func (r *Run) checkStanding(ctx context.Context) error {
	if !r.standing {
		return nil
	}
	stored, err := r.engine.sweeper.Store.Get(ctx, r.ID())
	if err != nil {
		return err
	}
	return stored.CheckOpen()
}
