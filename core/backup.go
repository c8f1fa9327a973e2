package core

import (
	"context"
	"time"

	"github.com/reaper/reaper/core/internal/backup"
	"github.com/reaper/reaper/core/internal/bell"
	"github.com/reaper/reaper/core/internal/reserve"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/flock"
)

const (
	// copyPatience is the most that a stalled keeper holds up a call.
	copyPatience = 10 * time.Second
	// wipePatience is how long a run must stay missing for a command that is starting to be ended.
	wipePatience = 2 * time.Second
)

// keepCopy sees to it that the run outlasts a wiped cache folder.
func (r *Run) keepCopy() (stop func()) {
	e := r.engine
	return e.keeper.Keep(r.ID(), backup.Watcher{Restored: func() {
		if held, _, _ := flock.Probe(e.sweeper.Store.LockPath(r.ID())); held {
			return
		}
		// Without its lock, an owner is still judged by its process.
		ctx, cancel := context.WithTimeout(context.Background(), e.options.CallTimeout)
		defer cancel()
		lock, file, err := e.lock(ctx, r.ID())
		if err != nil {
			return
		}
		r.lock.Release()
		r.lock = lock
		_, _ = e.sweeper.Store.Update(ctx, r.ID(), func(run *ledger.Run) error {
			run.Owner.Lock = file
			return nil
		})
	}})
}

// copyNow is for a change that must not wait for the next look.
func (r *Run) copyNow() {
	r.engine.keeper.Copy(r.ID())
	bell.Ring(r.ID(), bell.Changed)
}

// awaitCopy follows a letting go. An older copy, put back after a wipe, would take what is no longer the run's.
func (r *Run) awaitCopy(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, copyPatience)
	defer cancel()
	r.engine.keeper.Copy(r.ID())
	bell.Await(ctx, r.ID(), bell.Changed)
}

func (e *Engine) fillReserve() { reserve.In(e.options.CacheDir).Fill() }
