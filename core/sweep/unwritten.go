package sweep

import (
	"cmp"
	"context"
	"time"

	"github.com/reaper/reaper/core/ledger"
)

// unwritten is a ledger that is only read: in a dry run, and in mode off.
type unwritten struct {
	ledger.Store
	// announces is for removals that are real.
	announces bool
}

func (u unwritten) Update(ctx context.Context, id ledger.RunID, change func(*ledger.Run) error) (ledger.Run, error) {
	run, err := u.Get(ctx, id)
	if err = cmp.Or(err, run.CheckWhole()); err == nil {
		err = change(&run)
	}
	return run, err
}

func (u unwritten) Announce(ctx context.Context, removal ledger.Removal) (func(), error) {
	if u.announces {
		return u.Store.Announce(ctx, removal)
	}
	return func() {}, nil
}

func (u unwritten) Abandon(ctx context.Context, removal ledger.Removal, period time.Duration) error {
	if u.announces {
		return u.Store.Abandon(ctx, removal, period)
	}
	return nil
}

func (unwritten) Claim(_ context.Context, ids []ledger.RunID) ([]ledger.RunID, func(), error) {
	return ids, func() {}, nil
}

func (unwritten) Add(context.Context, ledger.RunID, ledger.Record, []ledger.Entry) error { return nil }
func (unwritten) Drop(context.Context, ledger.Run, ledger.Record, []ledger.Entry) error  { return nil }
func (unwritten) Forget(context.Context, ledger.Run) error                               { return nil }
func (unwritten) WriteReceipts(context.Context, []ledger.Receipt) error                  { return nil }
