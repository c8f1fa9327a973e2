package core

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/ledger"
)

// KeepNothing is the [BeginOptions.KeepOnFailure] or [BeginOptions.Linger] that overrides its variable.
const KeepNothing time.Duration = -1

func (o BeginOptions) keep() (keep ledger.Keep, err error) {
	if keep.OnFailure, err = durationOr(o.KeepOnFailure, keepVariable); err == nil {
		keep.Linger, err = durationOr(o.Linger, lingerVariable)
	}
	if err == nil && min(keep.OnFailure, keep.Linger) < KeepNothing {
		err = invalid("the time to keep resources for cannot be negative")
	}
	return ledger.Keep{OnFailure: max(keep.OnFailure, 0), Linger: max(keep.Linger, 0)}, err
}

// unresumed is a planned run as it is first stored. A named one lingers only once it has resumed.
func unresumed(run ledger.Run) ledger.Run {
	if run.About.Name != "" {
		run.Keep.Linger = 0
	}
	return run
}

// resume gives a run that has just been stored what lingers under its name, and completes its plan.
// asked is its option, which may be KeepNothing.
func (e *Engine) resume(ctx context.Context, planned *ledger.Run, asked time.Duration) error {
	if planned.About.Name == "" {
		return nil
	}
	resumption, err := e.sweeper.Resume(ctx, e.pool, unresumed(*planned), cmp.Or(planned.Keep.Linger, asked))
	if err != nil {
		return fmt.Errorf("cannot resume, or else remove, all that lingers as %q: %w", planned.About.Name, err)
	}
	planned.Keep = resumption.Keep
	for i, record := range resumption.From {
		resumption.From[i].Resources = slices.DeleteFunc(record.Resources, func(r ResourceResult) bool { return r.Reason != ledger.HandedOver })
	}
	if resumed := slices.DeleteFunc(resumption.From, func(r RecordResult) bool { return len(r.Resources) == 0 }); len(resumed) > 0 && e.options.Resumed != nil {
		e.options.Resumed(planned.ID, resumed)
	}
	return nil
}

// Fail makes the run count as a failure when it is closed: see [BeginOptions.KeepOnFailure].
func (r *Run) Fail() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.exit.Failed = true
}

// pulse lets a sweep tell when an owner died, if its watchdog died with it.
func (r *Run) pulse() {
	for every := decide.PulseEvery(r.stored.Keep); ; {
		r.engine.sweeper.Pulse(r.ID())
		select {
		case <-r.Done():
			return
		case <-time.After(every):
		}
	}
}
