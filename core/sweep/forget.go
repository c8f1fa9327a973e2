package sweep

import (
	"context"
	"slices"

	"github.com/reaper/reaper/core/internal/bell"
	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// The ways in which names leave the ledger with no removal.

func (p *pass) mayBeEmpty(m *member) bool {
	return decide.MayForgetUnmarked(m.run, m.state, decide.Mark(m.run, m.state, p.call, now()))
}

// forgetIfEmpty forgets a run that covers nothing, which takes no mark and no plugin.
func (p *pass) forgetIfEmpty(ctx context.Context, m *member) bool {
	if len(m.children) > 0 || !p.mayBeEmpty(m) {
		return false
	}
	for _, record := range m.run.Records {
		if p.reach.check(m.run, record) != nil {
			return false
		}
		if entries, err := p.store.Entries(ctx, m.run, record); err != nil || len(entries) > 0 {
			return false
		}
	}
	if p.store.Forget(ctx, m.run) != nil {
		return false
	}
	m.stage = forgotten
	p.ring(m.run.ID, bell.Ended)
	p.report(m.run, RecordResult{Outcome: ledger.Reaped, Reason: m.state.Reason})
	return true
}

// clean deletes the files of a run that cannot be read. It touches no resource.
func (p *pass) clean(ctx context.Context, m *member) {
	result := RecordResult{Outcome: ledger.Cleaned, Reason: m.state.Reason, Detail: m.run.Flaw.Detail}
	var err error
	if result.Resources, err = p.giveUp(ctx, m.run, m.run.Records, subject{run: m.run.ID, reason: result.Reason}, result.Detail); err == nil {
		err = p.store.Forget(ctx, m.run)
	}
	if m.stage = forgotten; err != nil {
		m.stage, result = left, RecordResult{Outcome: ledger.Incomplete, Reason: result.Reason, Detail: err.Error()}
	}
	p.reportRecord(m.run.ID, ledger.Record{}, result)
}

// forceOut gives up a record that is stuck.
func (p *pass) forceOut(ctx context.Context, run ledger.Run, record ledger.Record, result RecordResult) RecordResult {
	names, err := p.giveUp(ctx, run, []ledger.Record{record}, subject{run: run.ID, record: record, reason: ledger.Forced}, result.Detail)
	if err == nil {
		err = p.dropParts(ctx, run, record)
	}
	if err != nil {
		result.Outcome, result.Detail = ledger.Incomplete, err.Error()
		return result
	}
	result.Resources = append(slices.DeleteFunc(result.Resources, func(r ResourceResult) bool { return !r.isGone() }), names...)
	result.Outcome, result.Reason = ledger.Cleaned, ledger.Forced
	return result
}

// dropParts lets a record be finished, which the ledger refuses while it lists one.
func (p *pass) dropParts(ctx context.Context, run ledger.Run, record ledger.Record) error {
	entries, err := p.store.Entries(ctx, run, record)
	if err != nil {
		return err
	}
	return p.store.Drop(ctx, run, record, ledger.Parts(entries))
}

// giveUp saves the names of some records in receipts.
func (p *pass) giveUp(ctx context.Context, run ledger.Run, records []ledger.Record, about subject, why string) (names []ResourceResult, err error) {
	for _, record := range records {
		entries, err := p.store.Entries(ctx, run, record)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.Mark != ledger.Disowned {
				names = append(names, spared(sdk.Ref{Kind: entry.Kind, Name: entry.Name}, about.reason, "forgotten, though it may still exist"))
			}
		}
	}
	return names, p.receipts(ctx, about, append(slices.Clip(names), ResourceResult{Outcome: ledger.Cleaned, Detail: why}))
}
