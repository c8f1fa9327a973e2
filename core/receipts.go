package core

import (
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
	type record struct {
		run               RunID
		backend, endpoint string
	}
	type resource struct {
		record
		kind sdk.Kind
		name string
	}
	resources := map[resource]Receipt{}
	stuck := map[record]bool{}
	for _, receipt := range receipts {
		at := record{receipt.Run, receipt.Backend, receipt.Endpoint}
		if receipt.Name == "" {
			stuck[at] = receipt.Outcome != ledger.Reaped
			continue
		}
		// Racing removers can leave a failure after the other's success.
		key := resource{at, receipt.Kind, receipt.Name}
		if last := resources[key]; !isConfirmed(last) || last.ID != receipt.ID && receipt.ID != "" {
			resources[key] = receipt
		}
	}
	runs := map[RunID]bool{}
	for at, isStuck := range stuck {
		runs[at.run] = runs[at.run] || isStuck
	}
	for key, receipt := range resources {
		givenUp := receipt.Reason == ledger.Forced || receipt.Reason == ledger.Unparseable
		unconfirmed := !isConfirmed(receipt) && (receipt.Outcome != ledger.Spared || givenUp)
		if receipt.Outcome == ledger.Spared && !givenUp {
			summary.Spared++
		} else {
			summary.Resources.count(!unconfirmed)
		}
		runs[key.run] = runs[key.run] || unconfirmed
	}
	delete(runs, "") // Reconcile's removals belong to no run.
	for _, unconfirmed := range runs {
		summary.Runs.count(!unconfirmed)
	}
	return summary
}

func isConfirmed(receipt Receipt) bool {
	return receipt.Outcome == ledger.Removed || receipt.Outcome == ledger.AlreadyGone
}
