package core_test

import (
	"context"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
)

// hooked is a ledger in which something happens at each of some calls. Any hook may be nil.
type hooked struct {
	ledger.Store
	beforeUpdate, beforeDrop, beforeForget, beforeAnnounce, beforeReceipts, afterRemovals func()

	beforeAdd   func(ledger.RunID)
	afterUpdate func(ledger.Run)
	// hides makes a Get find nothing.
	hides func() bool
}

func withHooks(h hooked) func(*core.Options) {
	return func(options *core.Options) {
		options.Ledger = "hooked:"
		options.OpenLedger = func(_ context.Context, _, cacheDir string) (ledger.Store, error) {
			h.Store = ledger.NewFiles(cacheDir)
			return h, nil
		}
	}
}

func callHook(hook func()) {
	if hook != nil {
		hook()
	}
}

func (h hooked) Get(ctx context.Context, id ledger.RunID) (ledger.Run, error) {
	if h.hides != nil && h.hides() {
		return ledger.Run{}, ledger.ErrNotFound
	}
	return h.Store.Get(ctx, id)
}

func (h hooked) Update(ctx context.Context, id ledger.RunID, change func(*ledger.Run) error) (ledger.Run, error) {
	callHook(h.beforeUpdate)
	run, err := h.Store.Update(ctx, id, change)
	if h.afterUpdate != nil {
		h.afterUpdate(run)
	}
	return run, err
}

func (h hooked) Add(ctx context.Context, id ledger.RunID, record ledger.Record, entries []ledger.Entry) error {
	if h.beforeAdd != nil {
		h.beforeAdd(id)
	}
	return h.Store.Add(ctx, id, record, entries)
}

func (h hooked) Drop(ctx context.Context, run ledger.Run, record ledger.Record, entries []ledger.Entry) error {
	callHook(h.beforeDrop)
	return h.Store.Drop(ctx, run, record, entries)
}

func (h hooked) Forget(ctx context.Context, run ledger.Run) error {
	callHook(h.beforeForget)
	return h.Store.Forget(ctx, run)
}

func (h hooked) Announce(ctx context.Context, removal ledger.Removal) (func(), error) {
	callHook(h.beforeAnnounce)
	return h.Store.Announce(ctx, removal)
}

func (h hooked) Removals(ctx context.Context) ([]ledger.Removal, error) {
	defer callHook(h.afterRemovals)
	return h.Store.Removals(ctx)
}

func (h hooked) WriteReceipts(ctx context.Context, receipts []ledger.Receipt) error {
	callHook(h.beforeReceipts)
	return h.Store.WriteReceipts(ctx, receipts)
}
