package lease

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/core/internal/deadline"
	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
	"github.com/reaper/reaper/core/sweep"
	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/sdk"
)

// keeper pushes the providers' deadlines ahead.
type keeper struct {
	*sweep.Sweeper
	pool *dispatch.Pool
	// run is the latest reading, which serves while the ledger is out of reach.
	run ledger.Run
	// pushing lets beats overlap, so that one call that hangs costs no other sandbox its life.
	pushing sync.WaitGroup

	mu sync.Mutex
	// known holds, by record, what was last found.
	known  map[int][]sweep.Held
	warned map[sdk.Ref]bool
}

func newKeeper(sweeper *sweep.Sweeper, run ledger.Run) *keeper {
	return &keeper{Sweeper: sweeper, pool: dispatch.NewPool(sweeper.Catalog), run: run, known: map[int][]sweep.Held{}, warned: map[sdk.Ref]bool{}}
}

func (k *keeper) close() {
	k.pushing.Wait()
	k.pool.Close()
}

func (k *keeper) pushAll(ctx context.Context) {
	reading, cancel := context.WithTimeout(ctx, min(k.run.Lease/(2*beatsPerLease), longestBeat))
	defer cancel()
	run, readErr := k.Store.Get(reading, k.run.ID)
	if readErr == nil && run.Flaw == nil {
		k.run = run
	}
	run = k.run
	// A run that another has ended is let go, so that the provider backs up the reaping.
	endedByOthers := run.Ended != nil && run.Ended.Reason != ledger.Closed
	if errors.Is(readErr, ledger.ErrNotFound) || endedByOthers || k.Judge(run).Owner.State == liveness.Dead {
		return
	}
	for _, record := range run.Records {
		if record.Backend == contain.Backend {
			continue
		}
		k.pushing.Go(func() {
			if err := k.pushRecord(ctx, run, record, readErr); err != nil && ctx.Err() == nil {
				k.Logger.Warn("cannot extend the life of the run's sandboxes", "run", run.ID, "backend", record.Backend, "error", err)
			}
		})
	}
}

func (k *keeper) pushRecord(ctx context.Context, run ledger.Run, record ledger.Record, readErr error) error {
	conn, err := k.Connect(ctx, k.pool, run, record)
	if err != nil || !conn.Capabilities.SetDeadline {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, run.Lease)
	defer cancel()
	if readErr != nil {
		return errors.Join(readErr, k.pushInDoubt(ctx, run, record, conn, true))
	}
	fellBack := make(chan error, 1)
	fallBack := func() { fellBack <- k.pushInDoubt(ctx, run, record, conn, false) }
	tooSlow := time.AfterFunc(run.Lease/(2*beatsPerLease), fallBack)
	held, err := k.Held(ctx, run, record, conn)
	inTime := tooSlow.Stop()
	if inTime && err != nil {
		fallBack()
	}
	if !inTime || err != nil {
		if doubtErr := <-fellBack; err != nil {
			return errors.Join(err, doubtErr)
		}
	}
	k.mu.Lock()
	k.known[record.Index] = held
	k.mu.Unlock()
	err = each(held, func(sandbox sweep.Held) error { return k.push(ctx, conn, sandbox) })
	return errors.Join(err, k.undoForDisowned(ctx, run, record, conn, held))
}

// pushInDoubt serves while the ledger or the provider's listing fails or is slow. It shortens no life.
func (k *keeper) pushInDoubt(ctx context.Context, run ledger.Run, record ledger.Record, conn *dispatch.Conn, byLabel bool) error {
	var filters []sdk.Filter
	k.mu.Lock()
	for _, sandbox := range k.known[record.Index] {
		filters = append(filters, sdk.Filter{Kind: conn.DeadlineKind(), Names: []string{sandbox.Name}})
	}
	k.mu.Unlock()
	if byLabel && conn.Capabilities.Labels {
		filters = append(filters, sdk.Filter{Kind: conn.DeadlineKind(), Labels: sdk.Labels{sdk.LabelRun: string(run.ID)}})
	}
	var mu sync.Mutex
	var pushed []sweep.Held
	err := each(filters, func(filter sdk.Filter) error {
		found, err := conn.List(ctx, filter)
		return errors.Join(err, each(found, func(sandbox sdk.Resource) error {
			held := sweep.Held{Resource: sandbox, Runs: []ledger.Run{run}, Borrowed: true}
			mu.Lock()
			pushed = append(pushed, held)
			mu.Unlock()
			return k.push(ctx, conn, held)
		}))
	})
	return errors.Join(err, k.undoForDisowned(ctx, run, record, conn, pushed))
}

func (k *keeper) push(ctx context.Context, conn *dispatch.Conn, sandbox sweep.Held) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := seenThrough(ctx)
	defer cancel()
	run, wanted, move := sandbox.Runs[0], deadline.Wanted(conn, sandbox.Runs...), deadline.Set
	shortens := !sandbox.Borrowed && !wanted.IsZero()
	if !shortens {
		move = deadline.Extend
	}
	hard := decide.HardDeadline(sandbox.Resource)
	asked := deadline.Earliest(deadline.Wanted(conn, run), hard)
	got, err := move(ctx, conn, sandbox.Resource, wanted)
	if err != nil {
		return unlessGone(err)
	}
	switch {
	case sandbox.Labels[sdk.LabelRun] != string(run.ID) && deadline.FallsShort(conn, hard, run.Deadline):
		k.warnOnce(sandbox.Ref, fmt.Sprintf("the provider will delete %q at %s, the deadline that it was made with", sandbox.Name, deadline.Spell(hard)))
	case shortens && len(sandbox.Runs) == 1, deadline.FallsShort(conn, got, asked):
		if err := deadline.CheckKept(conn, sandbox.Name, asked, got); err != nil {
			k.warnOnce(sandbox.Ref, err.Error())
		}
	}
	return nil
}

func (k *keeper) warnOnce(ref sdk.Ref, message string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.warned[ref] {
		k.warned[ref] = true
		k.Logger.Warn(message)
	}
}

func unlessGone(err error) error {
	if sdk.Classify(err).Class == sdk.Gone {
		return nil
	}
	return err
}

// each does all at once, since the connection bounds the calls, and returns the first failure.
func each[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}
