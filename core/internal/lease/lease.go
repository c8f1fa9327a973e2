// Package lease keeps a run alive in the two places that cannot see its owner: a shared ledger, and
// providers that delete a sandbox at its deadline.
package lease

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/sweep"
)

const (
	// beatsPerLease lets one beat fail with time left for another.
	beatsPerLease = 3
	// longestBeat finds a new sandbox soon, whose first lifetime may be far shorter than the lease.
	longestBeat = time.Minute
)

// Keep renews a run's lease, if it has one, until stop is called. It calls lost if the run turns
// out to have ended.
func Keep(sweeper *sweep.Sweeper, run ledger.Run, lost func(error)) (stop func()) {
	if run.Lease == 0 {
		return func() {}
	}
	k := newKeeper(sweeper, run)
	ctx, cancel := context.WithCancel(context.Background())
	var beating sync.WaitGroup
	// Apart, so that a slow provider cannot cost the lease in the ledger, nor the other way round.
	beating.Go(func() { beat(ctx, run.Lease, k.pushAll) })
	beating.Go(func() {
		beat(ctx, run.Lease, func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, run.Lease/2)
			defer cancel()
			switch err := sweeper.Store.Renew(ctx, run.ID); {
			case errors.Is(err, ledger.ErrNotFound):
				lost(fmt.Errorf("run %s %w, and was reaped: its lease may have lapsed", run.ID, ledger.ErrEnded))
			case errors.Is(err, ledger.ErrEnded):
				lost(err)
			case err != nil && !errors.Is(err, context.Canceled):
				sweeper.Logger.Warn("cannot renew the lease", "run", run.ID, "error", err)
			}
		})
	})
	return func() {
		cancel()
		beating.Wait()
		k.close()
	}
}

func beat(ctx context.Context, lease time.Duration, renew func(context.Context)) {
	ticker := time.NewTicker(min(lease/beatsPerLease, longestBeat))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			renew(ctx)
		}
	}
}
