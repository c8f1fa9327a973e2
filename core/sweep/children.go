package sweep

import (
	"context"
	"slices"

	"github.com/reaper/reaper/core/ledger"
)

// findChildren links the descendants of some runs to their parents, and returns those that only a
// parent ends.
func (p *pass) findChildren(ctx context.Context, ids []ledger.RunID) ([]*doomed, error) {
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
		if child, parent := p.ours[run.ID], p.ours[run.Parent]; parent != nil && child.parent == nil && !child.isAncestorOf(parent) {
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

// markFamilies marks runs, and then the children that began between the search for them and their
// parent's mark. It returns what there is to reap.
func (p *pass) markFamilies(ctx context.Context, over []*doomed) (marked []*doomed, err error) {
	for len(over) > 0 {
		wereOpen := slices.DeleteFunc(slices.Clone(over), func(d *doomed) bool { return d.Ended != nil || d.Foreign != nil })
		p.markAll(ctx, over)
		marked = append(marked, slices.DeleteFunc(over, func(d *doomed) bool { return d.skip })...)
		var ended []ledger.RunID
		for _, d := range wereOpen {
			if d.Ended != nil && !p.DryRun {
				ended = append(ended, d.ID)
			}
		}
		over, err = p.findChildren(ctx, ended)
	}
	return marked, err
}

func (p *pass) doomChild(run ledger.Run) *doomed {
	standing := p.Judge(run)
	if !standing.Over {
		standing.Over, standing.Reason = true, ledger.ParentEnded
	}
	return p.doom(run, standing)
}
