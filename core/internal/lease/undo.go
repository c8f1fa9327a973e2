package lease

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reaper/reaper/core/internal/deadline"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/sweep"
	"github.com/reaper/reaper/sdk"
)

// lastLook bounds what a keeper still does after it is stopped.
const lastLook = 5 * time.Second

// seenThrough lets a call that is under way outlast the keeper's stop: only a push that has landed can be undone.
func seenThrough(ctx context.Context) (context.Context, context.CancelFunc) {
	end, _ := ctx.Deadline()
	patient, cancel := context.WithDeadline(context.WithoutCancel(ctx), end)
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(lastLook, cancel) })
	return patient, func() { stop(); cancel() }
}

// undoForDisowned mends a race: a push may land after `release --keep` has lifted the deadline.
func (k *keeper) undoForDisowned(ctx context.Context, run ledger.Run, record ledger.Record, conn *dispatch.Conn, pushed []sweep.Held) error {
	if len(pushed) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastLook)
	defer cancel()
	names, err := k.disowned(ctx, run, record)
	names = slices.DeleteFunc(names, func(name string) bool {
		return !slices.ContainsFunc(pushed, func(h sweep.Held) bool { return h.Is(name) })
	})
	if len(names) == 0 {
		return err
	}
	found, err := conn.List(ctx, sdk.Filter{Kind: conn.DeadlineKind(), Names: names})
	return errors.Join(err, each(found, func(sandbox sdk.Resource) error {
		_, err := deadline.Extend(ctx, conn, sandbox, time.Time{})
		return unlessGone(err)
	}))
}

// disowned asks the receipts too once the record is finished, since its marks go with the run.
func (k *keeper) disowned(ctx context.Context, run ledger.Run, record ledger.Record) (names []string, err error) {
	entries, err := k.Store.Entries(ctx, run, record)
	for _, entry := range entries {
		if entry.Mark == ledger.Disowned {
			names = append(names, entry.Name)
		}
	}
	stored, getErr := k.Store.Get(ctx, run.ID)
	if now, _ := stored.Find(record); !now.Done && !errors.Is(getErr, ledger.ErrNotFound) {
		return names, err
	}
	receipts, err := k.Store.Receipts(ctx, ledger.ReceiptQuery{Run: run.ID, Since: run.Began})
	for _, receipt := range receipts {
		if receipt.Reason == ledger.LetGo && receipt.Backend == record.Backend && receipt.Endpoint == record.Endpoint {
			names = append(names, receipt.Name)
		}
	}
	return names, err
}
