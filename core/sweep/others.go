package sweep

import (
	"context"
	"slices"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/sleep"
	"github.com/reaper/reaper/sdk"
)

// othersPatience bounds the wait for another remover's receipts. Its process may be stopped.
const othersPatience = 2 * time.Second

// WithOthersWork adds to the records of one pass what other removers have done to a run that is over,
// since some time. A ledger that fails leaves them as they are.
func (s *Sweeper) WithOthersWork(ctx context.Context, id ledger.RunID, since time.Time, records []RecordResult) []RecordResult {
	ctx, cancel := context.WithTimeout(ctx, s.Catalog.CallTimeout)
	defer cancel()
	s.awaitRemovers(ctx, id)
	receipts, _ := s.Store.Receipts(ctx, ledger.ReceiptQuery{Run: id, Since: since})
	records = withReceipts(records, receipts)
	s.nameKeeper(ctx, id, records)
	return records
}

// awaitRemovers is for their receipts, which each writes before it withdraws its announcement.
func (s *Sweeper) awaitRemovers(ctx context.Context, id ledger.RunID) {
	ctx, cancel := context.WithTimeout(ctx, othersPatience)
	defer cancel()
	for pause := time.Millisecond; s.isAnnounced(ctx, id) && sleep.For(ctx, pause) == nil; {
		pause = min(2*pause, 50*time.Millisecond)
	}
}

func (s *Sweeper) isAnnounced(ctx context.Context, id ledger.RunID) bool {
	removals, _ := s.Store.Removals(ctx)
	return slices.ContainsFunc(removals, func(removal ledger.Removal) bool { return removal.Run == id && !removal.Abandoned })
}

// withReceipts adds the last word on each resource that the records do not tell of.
func withReceipts(records []RecordResult, receipts []ledger.Receipt) []RecordResult {
	records, told := slices.Clone(records), map[sdk.Ref]bool{}
	for _, record := range records {
		for _, result := range record.Resources {
			told[result.Ref] = told[result.Ref] || !result.foundNothing()
		}
	}
	for _, receipt := range slices.Backward(receipts) {
		result := ResourceResult{Ref: sdk.Ref{Kind: receipt.Kind, Name: receipt.Name, ID: receipt.ID}, Outcome: receipt.Outcome, Tree: receipt.Tree}
		if result.Outcome == ledger.Spared {
			result.Reason, result.Detail = receipt.Reason, receipt.Detail
		}
		isFinal := result.Outcome == ledger.Removed || result.Outcome == ledger.Spared
		if isFinal && result.Name != "" && receipt.About.Ended != "" && !result.foundNothing() && !told[result.Ref] {
			told[result.Ref] = true
			records = append(records, RecordResult{ID: receipt.Run, Backend: receipt.Backend, Endpoint: receipt.Endpoint, Resources: []ResourceResult{result}})
		}
	}
	return records
}

func (r ResourceResult) foundNothing() bool {
	return r.Outcome == ledger.AlreadyGone || r.Tree != nil && len(r.Tree.Killed) == 0
}

// nameKeeper asks the keepers themselves, since a run that has been forgotten names none.
func (s *Sweeper) nameKeeper(ctx context.Context, id ledger.RunID, records []RecordResult) {
	isLingering := func(result ResourceResult) bool { return result.Reason == ledger.Lingering }
	if !slices.ContainsFunc(records, func(r RecordResult) bool {
		return r.ID == id && r.Keeper == "" && slices.ContainsFunc(r.Resources, isLingering)
	}) {
		return
	}
	runs, _ := s.Store.Runs(ctx, ledger.Query{})
	// The loser of a race to appoint one has made a keeper with no records.
	at := slices.IndexFunc(runs, func(run ledger.Run) bool { return run.Keeps != nil && run.Keeps.For == id && len(run.Records) > 0 })
	for i := range records {
		if at >= 0 && records[i].ID == id {
			records[i].Keeper, records[i].KeptUntil = runs[at].ID, runs[at].Deadline
		}
	}
}
