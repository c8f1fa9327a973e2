package sweep

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reaper/reaper/core/internal/bell"
	"github.com/reaper/reaper/core/internal/deadline"
	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Extend moves the deadline of a run that is not over, in the ledger and then at its providers. It returns
// the run as it was, even if a provider fails.
func (s *Sweeper) Extend(ctx context.Context, id ledger.RunID, until time.Time) (before ledger.Run, err error) {
	_, err = s.Store.Update(ctx, id, func(run *ledger.Run) error {
		if !decide.MayExtend(*run) || s.Judge(*run).Over {
			return fmt.Errorf("run %s %w, so it is too late to extend it", id, ledger.ErrEnded)
		}
		before = *run
		run.Deadline, run.Extended = until.UTC(), true
		return nil
	})
	if err != nil {
		return ledger.Run{}, err
	}
	bell.Ring(id, bell.Changed)
	return before, s.Retime(ctx, id)
}

// Retime gives a run's sandboxes its deadline at their providers.
func (s *Sweeper) Retime(ctx context.Context, id ledger.RunID) error {
	run, err := s.Store.Get(ctx, id)
	if errors.Is(err, ledger.ErrNotFound) { // The deadline was near.
		return nil
	}
	pool := dispatch.NewPassPool(s.Catalog)
	defer pool.Close()
	for _, record := range run.Records {
		if !decide.IsTrees(record) && s.isHere(run, record) {
			err = errors.Join(err, s.retimeAt(ctx, pool, run, record))
		}
	}
	return err
}

func (s *Sweeper) retimeAt(ctx context.Context, pool *dispatch.Pool, run ledger.Run, record ledger.Record) error {
	conn, err := s.Connect(ctx, pool, run, record)
	if err != nil || !conn.Capabilities.SetDeadline {
		return err
	}
	held, err := s.Held(ctx, run, record, conn)
	for _, sandbox := range held {
		wanted, move := deadline.Wanted(conn, sandbox.Runs...), deadline.Set
		if sandbox.Borrowed || wanted.IsZero() {
			move = deadline.Extend
		}
		got, moveErr := move(ctx, conn, sandbox.Resource, wanted)
		if asked := deadline.Wanted(conn, run); moveErr == nil && deadline.FallsShort(conn, got, asked) {
			moveErr = deadline.CheckKept(conn, sandbox.Name, asked, got)
		}
		if sdk.Classify(moveErr).Class != sdk.Gone {
			err = errors.Join(err, moveErr)
		}
	}
	return err
}

// uncapped leaves out a deadline label that no longer binds the run.
func uncapped(run ledger.Run, sandbox sdk.Resource) sdk.Resource {
	if decide.OutlivesItsLabel(run, sandbox) {
		sandbox.Labels = sandbox.Labels.WithDeadline(time.Time{})
	}
	return sandbox
}
