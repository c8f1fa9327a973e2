package sweep

import (
	"context"

	"github.com/reaper/reaper/core/ledger"
)

// findChildren links each run to its parent, and returns the runs that only a parent ends.
func (p *pass) findChildren(ctx context.Context) ([]*doomed, error) {
	ids := p.ids()
	if len(ids) == 0 {
		return nil, nil
	}
	descendants, err := p.Store.Runs(ctx, ledger.Query{DescendantsOf: ids})
	if err != nil {
		return nil, err
	}
	var added []*doomed
	for _, run := range descendants {
		if p.ours[run.ID] == nil {
			added = append(added, p.doomChild(run))
		}
	}
	for _, run := range descendants {
		if child, parent := p.ours[run.ID], p.ours[run.Parent]; parent != nil && !child.isAncestorOf(parent) {
			child.parent, parent.children = parent, append(parent.children, child)
		}
	}
	return added, nil
}

func (d *doomed) isAncestorOf(other *doomed) bool {
	for ; other != nil; other = other.parent {
		if other == d {
			return true
		}
	}
	return false
}

// findLateChildren returns the runs that began between the search for children and their parent's mark.
func (p *pass) findLateChildren(ctx context.Context) (late []*doomed, err error) {
	var ended []ledger.RunID
	for id, d := range p.ours {
		if d.Ended != nil {
			ended = append(ended, id)
		}
	}
	if len(ended) == 0 || p.DryRun {
		return nil, nil
	}
	descendants, err := p.Store.Runs(ctx, ledger.Query{DescendantsOf: ended})
	for _, run := range descendants {
		if p.ours[run.ID] == nil {
			late = append(late, p.doomChild(run))
		}
	}
	return late, err
}

func (p *pass) doomChild(run ledger.Run) *doomed {
	standing := p.Judge(run)
	if !standing.Over {
		standing.Over, standing.Reason = true, ledger.ParentEnded
	}
	return p.doom(run, standing)
}
