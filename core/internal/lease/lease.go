// Package lease keeps a run alive in the two places that cannot see its owner: a shared ledger, and
// providers that delete a sandbox at its deadline.
package lease

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
	"github.com/reaper/reaper/core/sweep"
	"github.com/reaper/reaper/sdk"
)

// beatsPerLease lets one beat fail with time left for another.
const beatsPerLease = 3

type keeper struct {
	*sweep.Sweeper
	pool *dispatch.Pool
	// run is the latest reading, which serves while the ledger is out of reach.
	run ledger.Run
	// warned holds the sandboxes whose provider has been reported for not obeying.
	warned sync.Map
}

// Keep renews a run's lease, if it has one, until stop is called. It calls lost if the run turns
// out to have ended.
func Keep(sweeper *sweep.Sweeper, run ledger.Run, lost func(error)) (stop func()) {
	if run.Lease == 0 {
		return func() {}
	}
	k := &keeper{Sweeper: sweeper, pool: dispatch.NewPool(sweeper.Catalog), run: run}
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
		k.pool.Close()
	}
}

func beat(ctx context.Context, lease time.Duration, renew func(context.Context)) {
	ticker := time.NewTicker(lease / beatsPerLease)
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

func (k *keeper) pushAll(ctx context.Context) {
	reading, cancel := context.WithTimeout(ctx, k.run.Lease/(2*beatsPerLease))
	defer cancel()
	run, err := k.Store.Get(reading, k.run.ID)
	if err == nil {
		k.run = run
	}
	// A run that another has ended is let go, so that the provider backs up the reaping.
	endedByOthers := k.run.Ended != nil && k.run.Ended.Reason != ledger.Closed
	if errors.Is(err, ledger.ErrNotFound) || endedByOthers || k.Judge(k.run).Owner.State == liveness.Dead {
		return
	}
	var pushing sync.WaitGroup
	for _, record := range k.run.Records {
		pushing.Go(func() {
			if err := k.pushRecord(ctx, record); err != nil && ctx.Err() == nil {
				k.Logger.Warn("cannot extend the life of the run's sandboxes", "run", k.run.ID, "backend", record.Backend, "error", err)
			}
		})
	}
	pushing.Wait()
}

func (k *keeper) pushRecord(ctx context.Context, record ledger.Record) error {
	if record.Backend == sweep.ProcessBackend {
		return nil
	}
	conn, err := k.Connect(ctx, k.pool, k.run, record)
	if err != nil || !conn.Capabilities.SetDeadline {
		return err
	}
	sandboxes, err := k.Owned(ctx, k.run, record, conn)
	failures := make([]error, len(sandboxes))
	var pushing sync.WaitGroup
	for i, sandbox := range sandboxes {
		pushing.Go(func() { failures[i] = k.push(ctx, conn, sandbox) })
	}
	pushing.Wait()
	return errors.Join(append(failures, err)...)
}

func (k *keeper) push(ctx context.Context, conn *dispatch.Conn, sandbox sdk.Resource) error {
	asked := Earliest(time.Now().Add(k.run.Lease), k.run.Deadline, labelledDeadline(sandbox))
	if !asked.After(time.Now()) {
		return nil
	}
	got, err := conn.SetDeadline(ctx, sdk.DeadlineRequest{Ref: sandbox.Ref, Deadline: asked})
	if sdk.Classify(err).Class == sdk.Gone {
		return nil
	}
	if err == nil {
		if err = CheckKept(conn, sandbox.Name, asked, got); err != nil {
			if _, told := k.warned.LoadOrStore(sandbox.Ref, true); told {
				return nil
			}
		}
	}
	return err
}

func labelledDeadline(sandbox sdk.Resource) time.Time {
	seconds, err := strconv.ParseInt(sandbox.Labels[sdk.LabelDeadline], 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}
