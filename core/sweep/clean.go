package sweep

import (
	"context"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// clean deletes the files of a run that cannot be read. It touches no resource, and saves the
// listed names in receipts.
func (p *pass) clean(ctx context.Context, d *doomed) {
	result := RecordResult{Outcome: ledger.Cleaned, Reason: d.standing.Reason, Detail: d.Flaw.Detail}
	var err error
	for _, record := range d.Records {
		var entries []ledger.Entry
		if entries, err = p.Store.Entries(ctx, d.Run, record); err != nil {
			break
		}
		for _, entry := range entries {
			result.Resources = append(result.Resources, spared(sdk.Resource{Ref: refOf(entry)}, result.Reason, ""))
		}
	}
	if err == nil {
		err = p.receipts(ctx, subject{run: d.ID, reason: result.Reason}, append(result.Resources, ResourceResult{Outcome: ledger.Cleaned, Detail: result.Detail}))
	}
	if err == nil {
		err = p.write(func() error { return p.Store.Forget(ctx, d.Run) })
	}
	if err != nil {
		result = RecordResult{Outcome: ledger.Incomplete, Reason: result.Reason, Detail: err.Error()}
	}
	p.reportRecord(d.ID, ledger.Record{}, result)
}

// forgetIfEmpty forgets a run that covers nothing, which takes no mark and no plugin.
func (p *pass) forgetIfEmpty(ctx context.Context, d *doomed, mark ledger.Ending) bool {
	// A lapsed lease can be renewed until the run is marked.
	mayRenew := d.Ended == nil && mark.Reason == ledger.LeaseLapsed
	if mayRenew || mark.Quiet.IsZero() || len(d.children) > 0 || d.Foreign == nil && len(d.Records) > 0 {
		return false
	}
	for _, record := range d.Records {
		if reason, _ := p.outOfReach(d.Run, record); reason != "" {
			return false
		}
		if entries, err := p.Store.Entries(ctx, d.Run, record); err != nil || len(entries) > 0 {
			return false
		}
	}
	if p.write(func() error { return p.Store.Forget(ctx, d.Run) }) != nil {
		return false
	}
	d.Ended = &mark
	p.report(d.Run, RecordResult{Outcome: ledger.Reaped, Reason: mark.Reason})
	return true
}

func refOf(entry ledger.Entry) sdk.Ref { return sdk.Ref{Kind: entry.Kind, Name: entry.Name} }
