package sweep

import (
	"context"
	"errors"
	"slices"

	"github.com/reaper/reaper/core/internal/bell"
	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/ledger"
)

// finish forgets a run if nothing is left of it, and otherwise notes how far it has got.
func (f *family) finish(ctx context.Context, m *member) {
	p, records := f.pass, f.records[m.run.ID]
	isOpen := func(r *reaping) bool { return r.result.Outcome == "" }
	if m.stage != marked || slices.ContainsFunc(records, isOpen) || slices.ContainsFunc(m.children, func(c *member) bool { return f.members[c.run.ID] != nil && c.stage == marked }) {
		return
	}
	f.noteLateKills(ctx, m)
	f.mu.Lock()
	remains, err := decide.Remains{Mark: *m.run.Ended, Trees: f.trees}, f.noteErr
	f.mu.Unlock()
	remains.ChildrenLeft = p.childrenUnknown && m.run.Foreign == nil || slices.ContainsFunc(m.children, func(child *member) bool { return p.isLeft(ctx, child) })
	for _, r := range records {
		remains.Outcomes = append(remains.Outcomes, r.result.Outcome)
	}
	done, forget := decide.Conclude(remains)
	var keeper ledger.Run
	if err == nil {
		keeper, err = p.seeToKeeper(ctx, m.run, forget)
	}
	for _, r := range records {
		r.result.Keeper, r.result.KeptUntil = keeper.ID, keeper.Deadline
	}
	p.withFile(func() {
		switch {
		case err != nil:
		case forget:
			err = p.store.Forget(ctx, m.run)
		case m.run.Foreign == nil && slices.ContainsFunc(done, func(i int) bool { return !m.run.Records[i].Done }):
			err = p.markDone(ctx, m.run.ID, done)
		}
	})
	// A racing remover has listed a part, so the family's next round looks again.
	if errors.Is(err, ledger.ErrChanged) && p.patient {
		for _, r := range records {
			if r.result.Outcome == ledger.Reaped {
				r.result = RecordResult{}
			}
		}
		return
	}
	if m.stage = reaped; forget && err == nil {
		m.stage = forgotten
	}
	p.ring(m.run.ID, bell.Ended)
	f.report(m, err)
}

func (p *pass) isLeft(ctx context.Context, child *member) bool {
	if child.stage == forgotten {
		return false
	}
	_, err := p.store.Get(ctx, child.run.ID)
	return !errors.Is(err, ledger.ErrNotFound)
}

func (p *pass) markDone(ctx context.Context, id ledger.RunID, records []int) error {
	_, err := p.store.Update(ctx, id, func(run *ledger.Run) error {
		for _, i := range records {
			run.Records[i].Done = true
		}
		return nil
	})
	if errors.Is(err, ledger.ErrNotFound) {
		return nil
	}
	return err
}

func (f *family) report(m *member, failure error) {
	records := f.records[m.run.ID]
	if len(records) == 0 {
		records = []*reaping{{result: RecordResult{Outcome: ledger.Reaped, Reason: m.run.Ended.Reason}}}
	}
	for _, r := range records {
		result := r.result
		switch {
		case result.Outcome != ledger.Reaped:
		case failure != nil:
			result.Outcome, result.Detail, result.Transient = ledger.Incomplete, failure.Error(), true
		case m.stage != forgotten && m.run.Ended.Quiet.IsZero() && !m.fresh && len(result.Resources) == 0:
			result.Outcome, result.Detail = ledger.Kept, "it has ended, but its owner can still create"
			result.Reason = f.pass.sweeper.Judge(ledger.Run{ID: m.run.ID, Host: m.run.Host, Owner: m.run.Owner}).Reason
		}
		f.pass.reportRecord(m.run.ID, r.record, result)
	}
}
