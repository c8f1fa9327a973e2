package core

import (
	"context"
	"errors"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/watchdog"
	"github.com/reaper/reaper/internal/flock"
)

// The watchdogs that each serve one run, which outlives its starter.

// watchDetached gives a run a watchdog of its own.
func (e *Engine) watchDetached(ctx context.Context, id RunID) error {
	_, err := e.watchCapturing(ctx, id, nil)
	return err
}

// watchCapturing also has it keep some captures open, and returns their variables.
func (e *Engine) watchCapturing(ctx context.Context, id RunID, captures *watchdog.Captures) (map[string]string, error) {
	e.fillReserve()
	if e.options.Mode != ModeOn {
		e.startSweep(ledger.Run{})
		return nil, nil
	}
	e.mu.Lock()
	config := watchdog.Config{Run: id, Sweep: e.startUp == nil, Captures: captures}
	e.mu.Unlock()
	handle, err := e.startOwnWatchdog(ctx, config)
	if err != nil {
		return nil, err
	}
	env, published := handle.Published()
	if captures != nil && !published {
		return nil, errors.New("the installed reaper command is too old to keep a capture open")
	}
	return env, nil
}

// rewatch replaces the watchdog of a detached run, which has no owner to notice that it was killed.
func (e *Engine) rewatch(ctx context.Context, run ledger.Run) {
	if run.Flaw != nil || run.Ended != nil || e.options.Mode != ModeOn || !e.sweeper.HasLostWatchdog(run.ID) {
		return
	}
	if _, err := e.startOwnWatchdog(ctx, watchdog.Config{Run: run.ID}); err != nil {
		e.options.Logger.Warn("the run's watchdog has died, so only a sweep or `reaper end` will reap it", "run", run.ID, "error", err)
		return
	}
	e.options.Logger.Warn("the run's watchdog had died, and has been replaced", "run", run.ID)
}

// Unwatched reports whether a run that was begun detached has lost its watchdog, which the next Join replaces.
func (e *Engine) Unwatched(id RunID) bool { return e.sweeper.HasLostWatchdog(id) }

// watch gives a run a watchdog of its own, unless it has one.
func (e *Engine) watch(ctx context.Context, id RunID) {
	if held, _, _ := flock.Probe(e.sweeper.Post(id)); held || e.options.Mode != ModeOn {
		return
	}
	if _, err := e.startOwnWatchdog(ctx, watchdog.Config{Run: id}); err != nil {
		e.options.Logger.Warn("only a sweep will end the run at its deadline", "run", id, "error", err)
	}
}

func (e *Engine) startOwnWatchdog(ctx context.Context, config watchdog.Config) (*watchdog.Handle, error) {
	e.holdPrograms()
	handle, err := e.startWatchdog(ctx, config)
	if err == nil {
		handle.Detach()
	}
	return handle, err
}
