package core

import (
	"cmp"
	"context"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Receipts returns the receipts that match, oldest first.
func (e *Engine) Receipts(ctx context.Context, query ReceiptQuery) ([]Receipt, error) {
	return e.sweeper.Store.Receipts(ctx, query)
}

// Summary counts teardowns: each run and each resource once, by the last word on it.
type Summary struct {
	Runs      Teardowns `json:"runs"`
	Resources Teardowns `json:"resources"`
	// Spared counts the resources that were left on purpose.
	Spared int `json:"spared"`
}

// Teardowns are confirmed when the backend has said that all is gone.
type Teardowns struct {
	Confirmed   int `json:"confirmed"`
	Unconfirmed int `json:"unconfirmed"`
}

func (t *Teardowns) count(confirmed bool) {
	if confirmed {
		t.Confirmed++
	} else {
		t.Unconfirmed++
	}
}

// Summarize counts receipts that are in the order of [Engine.Receipts].
func Summarize(receipts []Receipt) (summary Summary) {
	// A receipt for what was absent or forgotten has only the name that its run had listed.
	ids := map[listing]string{}
	for _, r := range receipts {
		if r.ID != "" {
			ids[listingOf(r, r.Name)], ids[listingOf(r, r.ID)] = r.ID, r.ID
		}
	}
	last := map[listing]Receipt{}
	// involved holds the runs that failed on a resource, or gave it up.
	involved := map[listing][]RunID{}
	records := map[runRecord]ledger.Outcome{}
	unconfirmedRuns := map[RunID]bool{}
	for _, r := range receipts {
		if r.Reason == ledger.LedgerLost {
			continue
		}
		unconfirmedRuns[r.Run] = false
		key := listingOf(r, r.Name)
		if r.Name == "" {
			// Racing removers can leave a failure after the other's success.
			if records[key.runRecord] != ledger.Reaped {
				records[key.runRecord] = r.Outcome
			}
			continue
		}
		if id := cmp.Or(r.ID, ids[key]); id != "" {
			key.run, key.name = "", id // It is one resource, whichever run or reconcile meets it.
		}
		if !isConfirmed(last[key]) || isGivenUp(r) {
			last[key] = r
		}
		if r.Outcome == ledger.Failed || isGivenUp(r) {
			involved[key] = append(involved[key], r.Run)
		}
	}
	for key, r := range last {
		if r.Outcome == ledger.Spared && !isGivenUp(r) {
			summary.Spared++
			continue
		}
		// A record is reaped once nothing of it is listed, though the provider may have done the deleting.
		confirmed := isConfirmed(r) || r.Outcome == ledger.Failed && records[listingOf(r, "").runRecord] == ledger.Reaped
		summary.Resources.count(confirmed)
		for _, run := range involved[key] {
			unconfirmedRuns[run] = unconfirmedRuns[run] || !confirmed
		}
	}
	for record, outcome := range records {
		unconfirmedRuns[record.run] = unconfirmedRuns[record.run] || outcome != ledger.Reaped
	}
	delete(unconfirmedRuns, "") // Reconcile's removals belong to no run.
	for _, unconfirmed := range unconfirmedRuns {
		summary.Runs.count(!unconfirmed)
	}
	return summary
}

type runRecord struct {
	run               RunID
	backend, endpoint string
}

type listing struct {
	runRecord
	kind sdk.Kind
	name string
}

func listingOf(r Receipt, name string) listing {
	return listing{runRecord{r.Run, r.Backend, r.Endpoint}, r.Kind, name}
}

func isConfirmed(r Receipt) bool {
	return r.Outcome == ledger.Removed || r.Outcome == ledger.AlreadyGone
}

func isGivenUp(r Receipt) bool {
	return r.Outcome == ledger.Spared && (r.Reason == ledger.Forced || r.Reason == ledger.Unparseable)
}
