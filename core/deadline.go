package core

import (
	"context"
	"fmt"
	"time"

	"github.com/reaper/reaper/core/ledger"
)

const (
	// rereadPatience bounds a look for a deadline that may have been moved.
	rereadPatience = 2 * time.Second
	// rereadEvery applies while a capture gives that deadline to providers.
	rereadEvery = time.Second
	// justPassed is how old a new deadline may be: a short one can pass on its way to Extend.
	justPassed = 5 * time.Second
)

// Extend moves a run's deadline, or gives it one, at its providers too. If one of those fails, the error
// says so, and the run has the new deadline all the same.
func (e *Engine) Extend(ctx context.Context, id RunID, deadline time.Time) error {
	if time.Since(deadline) > justPassed {
		return invalid("the new deadline must be ahead; to end a run now, end it")
	}
	if e.isOff() {
		return ErrOff
	}
	if err := e.checkCacheDir(); err != nil {
		return err
	}
	before, err := e.sweeper.Extend(ctx, id, deadline)
	if before.ID == "" {
		return err
	}
	// Whoever waits for the old deadline would wake too late.
	if before.Deadline.IsZero() || deadline.Before(before.Deadline) {
		e.watch(ctx, id)
	}
	if err != nil {
		return fmt.Errorf("run %s has its new deadline, but its sandboxes may not: %w", id, err)
	}
	return nil
}

// limits returns the run as it began, with its deadline as this process last read it.
func (r *Run) limits() ledger.Run {
	r.mu.Lock()
	defer r.mu.Unlock()
	run := r.stored
	run.Deadline = r.deadline
	return run
}

// lastMoment is the deadline of a run's resources, which may be kept past its own.
func lastMoment(run ledger.Run) time.Time {
	if run.Deadline.IsZero() {
		return run.Deadline
	}
	return run.Deadline.Add(run.Keep.Longest())
}

// rereadDeadline learns of an Extend. If the ledger does not answer, the last deadline stands.
func (r *Run) rereadDeadline() {
	if r.engine.isOff() {
		return
	}
	ctx, cancel := context.WithTimeout(r.engine.life, rereadPatience)
	defer cancel()
	if run, err := r.engine.sweeper.Store.Get(ctx, r.ID()); err == nil && run.Extended {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.deadline = run.Deadline
	}
}

// pastDue is the error for a deadline that has passed.
func (r *Run) pastDue() error {
	hasPassed := func() bool {
		deadline := r.limits().Deadline
		return !deadline.IsZero() && !time.Now().Before(deadline)
	}
	if !hasPassed() {
		return nil
	}
	if r.rereadDeadline(); !hasPassed() {
		return nil
	}
	return r.pastDueErr()
}

func (r *Run) awaitDeadline() {
	for r.pastDue() == nil {
		// Timers stand still while a machine sleeps, and deadlines do not.
		select {
		case <-r.Done():
			return
		case <-time.After(min(time.Until(r.limits().Deadline), 10*time.Second)):
		}
	}
	r.end(r.pastDueErr())
}
