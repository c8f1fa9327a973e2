package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Resumption is what a new run has taken over.
type Resumption struct {
	// Keep is the run's now. With no linger of its own, it has that of the runs before it.
	Keep ledger.Keep
	// From holds a result for each record of the keepers that it has resumed.
	From []RecordResult
}

var errKeeperOver = errors.New("its time is up")

// Resume gives a stored run all that lingers under its name, and makes it linger too. If the time is
// up, it removes all of that instead. A linger of 0 takes that of its kin, and one below 0 is none.
// After an error the run may have a part, and must be closed.
func (s *Sweeper) Resume(ctx context.Context, pool *dispatch.Pool, run ledger.Run, linger time.Duration) (result Resumption, err error) {
	var resumed []ledger.Run
	met, own := map[ledger.RunID]bool{}, linger
	for result.Keep = run.Keep; ; {
		kin, err := s.Store.Runs(ctx, ledger.Query{})
		if err != nil {
			return result, err
		}
		kin = slices.DeleteFunc(kin, func(other ledger.Run) bool { return !decide.IsKin(run, other) || met[other.ID] })
		for _, other := range kin {
			if own == 0 && !s.Judge(other).Over {
				linger = max(linger, decide.LingerOf(other))
			}
		}
		// First, so that each keeper has all that it will get.
		ending := slices.DeleteFunc(slices.Clone(kin), func(other ledger.Run) bool { return other.Keeps != nil || !s.Judge(other).Over })
		keepers := slices.DeleteFunc(kin, func(other ledger.Run) bool { return other.Keeps == nil })
		switch {
		case len(ending) > 0:
			keepers, err = ending, s.reapWhole(ctx, ending)
		case len(keepers) > 0:
			var pinned []ledger.Run
			pinned, err = s.takeOver(ctx, pool, run, keepers)
			resumed = append(resumed, pinned...)
		case linger > 0 && result.Keep.Linger == 0:
			// Until now, a death of this run would have kept nothing. Kin that end meanwhile need another look.
			result.Keep, err = s.beginSharing(ctx, run.ID, linger)
		default:
			result.From = s.dismiss(ctx, resumed)
			return result, nil
		}
		if err != nil {
			return result, err
		}
		for _, other := range keepers {
			met[other.ID] = true
		}
	}
}

func (s *Sweeper) reapWhole(ctx context.Context, runs []ledger.Run) error {
	report, err := s.Reap(ctx, runs, Options{NoWait: true})
	return errors.Join(err, report.Err())
}

// takeOver copies the names of the keepers that can be pinned, and reaps the others.
func (s *Sweeper) takeOver(ctx context.Context, pool *dispatch.Pool, run ledger.Run, keepers []ledger.Run) (pinned []ledger.Run, err error) {
	var over []ledger.Run
	for _, keeper := range keepers {
		current, err := s.pin(ctx, keeper.ID)
		if errors.Is(err, errKeeperOver) || errors.Is(err, ledger.ErrNotFound) {
			over = append(over, keeper)
			continue
		}
		if err == nil {
			err = s.copyNames(ctx, pool, current, run.ID)
		}
		if err == nil { // Again, to see that it has held throughout.
			current, err = s.pin(ctx, keeper.ID)
		}
		if err != nil {
			return nil, fmt.Errorf("run %s: %w", keeper.ID, err)
		}
		pinned = append(pinned, current)
	}
	for i, keeper := range over {
		if over[i], err = s.Store.Get(ctx, keeper.ID); err != nil && !errors.Is(err, ledger.ErrNotFound) {
			return nil, err
		}
	}
	return pinned, s.reapWhole(ctx, slices.DeleteFunc(over, func(keeper ledger.Run) bool { return keeper.ID == "" }))
}

func (s *Sweeper) pin(ctx context.Context, id ledger.RunID) (ledger.Run, error) {
	return s.Store.Update(ctx, id, func(keeper *ledger.Run) error {
		deadline, pinned := decide.Pin(*keeper)
		if !pinned {
			return errKeeperOver
		}
		keeper.Deadline = deadline.UTC()
		return nil
	})
}

// copyNames is a Track of all that a keeper lists.
func (s *Sweeper) copyNames(ctx context.Context, pool *dispatch.Pool, keeper ledger.Run, to ledger.RunID) error {
	for _, record := range keeper.Records {
		conn, err := s.Connect(ctx, pool, keeper, record)
		if err != nil {
			return err
		}
		entries, err := s.Store.Entries(ctx, keeper, record)
		if err == nil {
			err = s.Add(ctx, to, conn.Record(s.Probe.Host), entries)
		}
		if names := decide.NamesOf(entries); err == nil {
			err = s.AwaitRemovals(ctx, conn, func(r sdk.Resource) bool { return len(names.Entries(r.Ref)) > 0 })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Sweeper) beginSharing(ctx context.Context, id ledger.RunID, linger time.Duration) (ledger.Keep, error) {
	run, err := s.Store.Update(ctx, id, func(run *ledger.Run) error {
		run.Keep.Linger, run.Keep.SharesSince = linger, now()
		return run.CheckOpen()
	})
	return run.Keep, err
}

// dismiss ends keepers whose names another run has. That moves the providers' deadlines too. If it fails,
// a keeper's watchdog does the same.
func (s *Sweeper) dismiss(ctx context.Context, keepers []ledger.Run) []RecordResult {
	var ended []ledger.Run
	var failure error
	for _, keeper := range keepers {
		_, _ = s.Store.Update(ctx, keeper.Keeps.For, func(kept *ledger.Run) error { // It is most often forgotten.
			if kept.Ended != nil {
				kept.Ended = new(decide.StopKeeping(*kept.Ended, now()))
			}
			return nil
		})
		keeper, err := s.Store.Update(ctx, keeper.ID, func(keeper *ledger.Run) error {
			if keeper.Ended == nil {
				keeper.Ended = &ledger.Ending{At: now(), Reason: ledger.Resumed, Quiet: now(), Clean: true}
			}
			return nil
		})
		if failure = errors.Join(failure, err); err == nil {
			ended = append(ended, keeper)
		}
	}
	if len(keepers) == 0 {
		return nil
	}
	report, err := s.Reap(ctx, ended, Options{NoWait: true})
	if err := errors.Join(failure, err, report.Err()); err != nil {
		s.Logger.Warn("what lingered is this run's now, but its keeper has not ended", "error", err)
	}
	return report.Runs
}
