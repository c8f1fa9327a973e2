package contract

import (
	"reflect"
	"testing"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func removals(t *testing.T, a, b ledger.Store) {
	announced := func(want ...ledger.Removal) {
		t.Helper()
		got, err := b.Removals(t.Context())
		rig.Check(t, err)
		if len(got)+len(want) > 0 && !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	}
	announced()
	removal := ledger.Removal{Run: "r1", Place: Docker("e"), Resources: []sdk.Resource{
		{Ref: sdk.Ref{Kind: sdk.Sandbox, Name: "web", ID: "c8"}, Labels: sdk.Labels{"team": "a\x00b"}},
	}}
	withdraw, err := a.Announce(t.Context(), removal)
	rig.Check(t, err)
	b.Tidy(t.Context())
	announced(removal)
	withdraw()
	announced()

	rig.Check(t, a.Abandon(t.Context(), removal, time.Hour))
	rig.Check(t, a.Abandon(t.Context(), ledger.Removal{Run: "brief"}, time.Millisecond))
	rig.Eventually(t, "the brief one has lapsed", func() bool {
		got, err := b.Removals(t.Context())
		return err == nil && len(got) < 2
	})
	b.Tidy(t.Context())
	removal.Abandoned = true
	announced(removal)
}

func receipts(t *testing.T, a, b ledger.Store) {
	matching := func(query ledger.ReceiptQuery, want ...ledger.Receipt) {
		t.Helper()
		got, err := b.Receipts(t.Context(), query)
		rig.Check(t, err)
		Want(t, "receipts", got, want...)
	}
	matching(ledger.ReceiptQuery{})
	at := time.Date(2026, 3, 1, 12, 0, 0, 123456789, time.UTC)
	all := []ledger.Receipt{
		{Time: at, Host: Host, Run: "r1", Backend: "docker", Endpoint: "e", Kind: sdk.Sandbox, Name: "web", ID: "c8", Outcome: ledger.Removed, Reason: ledger.OwnerDead},
		{Time: at.Add(time.Hour), Host: "far", Run: "r2", Name: "web", Outcome: ledger.Failed, Detail: "two\nlines"},
		{Time: at.Add(2 * time.Hour), Host: Host, Name: "nul\x00", Outcome: ledger.Spared},
	}
	rig.Check(t, a.WriteReceipts(t.Context(), all[:2]))
	rig.Check(t, b.WriteReceipts(t.Context(), all[2:]))
	rig.Check(t, b.WriteReceipts(t.Context(), nil))
	b.Tidy(t.Context())
	matching(ledger.ReceiptQuery{}, all...)
	matching(ledger.ReceiptQuery{Run: "r2"}, all[1])
	matching(ledger.ReceiptQuery{Name: "web"}, all[:2]...)
	matching(ledger.ReceiptQuery{Name: "c8"}, all[0])
	matching(ledger.ReceiptQuery{Name: "nul\x00"}, all[2])
	matching(ledger.ReceiptQuery{Name: "we"})
	matching(ledger.ReceiptQuery{Since: all[1].Time}, all[1:]...)
	matching(ledger.ReceiptQuery{Name: "web", Run: "r1", Since: all[1].Time})
}
