package sweep

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/core/internal/bell"
	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/ledger"
)

// markFamilies marks runs, and their descendants after them. A child reads its parent after it is
// written, so the search for children that follows a mark finds them all.
func (p *pass) markFamilies(ctx context.Context, members []*member) ([]*member, error) {
	var searchFrom []*member
	for _, m := range members {
		if m.stage == left {
			p.report(m.run, RecordResult{Outcome: ledger.Kept, Reason: ledger.Claimed, Detail: "another sweeper is reaping it"})
		} else {
			searchFrom = append(searchFrom, m)
		}
	}
	// One that may be forgotten with no mark must first be known to have no child.
	p.markAll(ctx, slices.DeleteFunc(slices.Clone(searchFrom), p.mayBeEmpty))
	for len(searchFrom) > 0 {
		children, err := p.findChildren(ctx, searchFrom)
		members = append(members, children...)
		unmarked := slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return m.stage != due })
		if err != nil {
			for _, m := range unmarked {
				p.leave(m, RecordResult{Outcome: ledger.Incomplete, Reason: m.state.Reason, Detail: err.Error(), Transient: true})
			}
			// What is marked is reaped all the same, but may have a child, and so is not forgotten.
			p.childrenUnknown = true
			return members, err
		}
		p.markAll(ctx, unmarked)
		searchFrom = slices.DeleteFunc(unmarked, func(m *member) bool { return m.stage != marked })
	}
	return members, nil
}

// findChildren links the descendants of some runs to their parents, and returns those that only a
// parent ends.
func (p *pass) findChildren(ctx context.Context, parents []*member) (added []*member, err error) {
	var ids []ledger.RunID
	for _, m := range parents {
		if m.run.Foreign == nil && m.stage != left {
			ids = append(ids, m.run.ID)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	descendants, err := p.store.Runs(ctx, ledger.Query{DescendantsOf: ids})
	if err != nil {
		return nil, err
	}
	for _, run := range descendants {
		if p.members[run.ID] == nil {
			facts := p.sweeper.factsOf(run)
			facts.EndedAncestor = run.Parent
			added = append(added, p.admit(run, decide.JudgeRun(facts)))
		}
	}
	for _, run := range descendants {
		if child, parent := p.members[run.ID], p.members[run.Parent]; parent != nil && child.parent == nil && !child.isAncestorOf(parent) {
			child.parent, parent.children = parent, append(parent.children, child)
		}
	}
	return added, nil
}

func (m *member) isAncestorOf(other *member) bool {
	for ; other != nil; other = other.parent {
		if other == m {
			return true
		}
	}
	return false
}

// markAll marks parents before their children, since a parent may yet turn out to be alive.
func (p *pass) markAll(ctx context.Context, members []*member) {
	for members = slices.Clone(members); len(members) > 0; {
		generation := slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return m.parent != nil && m.parent.stage == due })
		var writers errgroup.Group
		writers.SetLimit(ledgerWriters)
		for _, m := range generation {
			writers.Go(func() error {
				p.mark(ctx, m)
				return nil
			})
		}
		_ = writers.Wait()
		members = slices.DeleteFunc(members, func(m *member) bool { return m.stage != due })
	}
}

var errRenewed = errors.New("it has renewed its lease, or been extended")

// mark ends a run durably, unless there is nothing to reap.
func (p *pass) mark(ctx context.Context, m *member) {
	mark := decide.Mark(m.run, m.state, p.call, now())
	var err error
	switch {
	case m.state.Reason == ledger.ParentEnded && m.run.Ended == nil && m.parent != nil && m.parent.stage == left && m.parent.run.Ended == nil:
		m.stage = left
		p.reportKept(m.run, decide.JudgeRun(p.sweeper.factsOf(m.run)))
		return
	case m.run.Flaw != nil:
		p.clean(ctx, m)
		return
	case p.forgetIfEmpty(ctx, m):
		return
	case m.run.Ended != nil && *m.run.Ended == *mark:
	case m.run.Foreign != nil:
		// A live owner that was ended from outside knows nothing of it, and goes on to list more.
		if marker, ok := p.store.(ledger.ForeignMarker); ok && mark.Reason == ledger.OwnerDead {
			err = marker.MarkForeign(ctx, m.run, *mark)
		}
		m.run.Ended = mark
	default:
		err = p.update(ctx, m, func(run *ledger.Run) error {
			isNew := run.Ended == nil
			if run.Ended = decide.Mark(*run, m.state, p.call, now()); run.Ended == nil {
				return errRenewed
			}
			if isNew {
				run.Ended = new(decide.Backdate(*run.Ended, *run, p.lastPulse(*run)))
			}
			return nil
		})
	}
	switch {
	case err == nil:
		m.stage = marked
		p.ring(m.run.ID, bell.Ended)
	case errors.Is(err, ledger.ErrNotFound): // A racing sweep has finished it.
		m.stage = forgotten
	case errors.Is(err, errRenewed):
		p.leave(m, RecordResult{Outcome: ledger.Kept, Reason: ledger.OwnerUnknown, Detail: err.Error()})
	default:
		p.leave(m, RecordResult{Outcome: ledger.Incomplete, Reason: m.state.Reason, Detail: err.Error(), Transient: true})
	}
}

func (p *pass) update(ctx context.Context, m *member, change func(*ledger.Run) error) error {
	run, err := p.store.Update(ctx, m.run.ID, change)
	if err == nil {
		m.run = run
	}
	return err
}

func (p *pass) leave(m *member, result RecordResult) {
	m.stage = left
	p.report(m.run, result)
}

// Add is the store's, and tells whoever keeps a copy of the run.
func (s *Sweeper) Add(ctx context.Context, id ledger.RunID, record ledger.Record, entries []ledger.Entry) error {
	defer bell.Ring(id, bell.Changed)
	return s.Store.Add(ctx, id, record, entries)
}

// ring tells a run's owner or watchdog of a write.
func (p *pass) ring(id ledger.RunID, tone bell.Tone) {
	if !p.options.DryRun {
		bell.Ring(id, tone)
	}
}
