package sweep

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// namesakeMargin allows for a backend's clock, and for a name tracked just after its create.
const namesakeMargin = time.Minute

// claim is what one record of a run covers at an opened backend.
type claim struct {
	run     ledger.Run
	record  ledger.Record
	conn    *dispatch.Conn
	entries []ledger.Entry
	marks   map[sdk.Ref]ledger.Mark
}

func newClaim(run ledger.Run, record ledger.Record, conn *dispatch.Conn, entries []ledger.Entry) *claim {
	c := &claim{run: run, record: record, conn: conn, entries: entries, marks: make(map[sdk.Ref]ledger.Mark, len(entries))}
	for _, entry := range entries {
		c.marks[refOf(entry)] = entry.Mark
	}
	return c
}

// drop gives up names that are done with, so that a later look takes no new resource by them.
func (c *claim) drop(done []ledger.Entry) {
	for _, entry := range done {
		delete(c.marks, refOf(entry))
	}
	c.entries = slices.DeleteFunc(c.entries, func(entry ledger.Entry) bool {
		_, listed := c.marks[refOf(entry)]
		return !listed
	})
}

// kinds returns the backend's kinds in removal order, then any other that has names listed.
func (c *claim) kinds() []sdk.Kind {
	kinds := slices.Clone(c.conn.Kinds)
	for _, entry := range c.entries {
		if !slices.Contains(kinds, entry.Kind) {
			kinds = append(kinds, entry.Kind)
		}
	}
	return kinds
}

// settlesAt allows for a process tree that went on creating after the mark, until it was killed.
func (c *claim) settlesAt(treeKilled time.Time) time.Time {
	if c.run.Ended.Clean {
		return time.Time{}
	}
	since := cmp.Or(c.run.Ended.Quiet, c.run.Ended.At)
	if treeKilled.After(since) {
		since = treeKilled
	}
	return since.Add(c.conn.Settle)
}

// find lists what the claim covers of one kind, and the listed names that do not exist.
func (c *claim) find(ctx context.Context, kind sdk.Kind) (found []sdk.Resource, absent []sdk.Ref, err error) {
	if !slices.Contains(c.conn.Kinds, kind) {
		return nil, nil, fmt.Errorf("backend %s has no such kind", c.conn.Name)
	}
	var names []string
	for _, entry := range c.entries {
		if entry.Kind == kind && entry.Mark != ledger.Disowned {
			names = append(names, entry.Name)
		}
	}
	var filters []sdk.Filter
	if len(names) > 0 {
		filters = append(filters, sdk.Filter{Kind: kind, Names: names})
	}
	if c.run.Foreign == nil && c.conn.Capabilities.Labels {
		filters = append(filters, sdk.Filter{Kind: kind, Labels: sdk.Labels{sdk.LabelRun: string(c.run.ID)}})
	}
	for _, selector := range c.record.Selectors {
		if selector.Kind == kind && len(selector.Labels) > 0 {
			filters = append(filters, sdk.Filter{Kind: kind, Labels: selector.Labels})
		}
	}
	if found, err = listAll(ctx, c.conn, filters); err != nil {
		return nil, nil, err
	}
	return found, absentOf(kind, names, found), nil
}

func listAll(ctx context.Context, conn *dispatch.Conn, filters []sdk.Filter) ([]sdk.Resource, error) {
	lists := make([][]sdk.Resource, len(filters))
	listing, ctx := errgroup.WithContext(ctx)
	for i, filter := range filters {
		listing.Go(func() (err error) {
			lists[i], err = conn.List(ctx, filter)
			return err
		})
	}
	if err := listing.Wait(); err != nil {
		return nil, err
	}
	seen := map[sdk.Ref]bool{}
	found := slices.DeleteFunc(slices.Concat(lists...), func(r sdk.Resource) bool {
		repeated := seen[r.Ref]
		seen[r.Ref] = true
		return repeated
	})
	slices.SortStableFunc(found, func(a, b sdk.Resource) int { return cmp.Compare(a.Name, b.Name) })
	return found, nil
}

func absentOf(kind sdk.Kind, names []string, found []sdk.Resource) (absent []sdk.Ref) {
	exists := make(map[string]bool, 2*len(found))
	for _, resource := range found {
		exists[resource.Name], exists[resource.ID] = true, true
	}
	for _, name := range names {
		if !exists[name] {
			absent = append(absent, sdk.Ref{Kind: kind, Name: name})
		}
	}
	return absent
}

// entriesFor returns the entries that name a resource, by its name or its id.
func (c *claim) entriesFor(ref sdk.Ref) (entries []ledger.Entry) {
	for _, name := range slices.Compact([]string{ref.Name, ref.ID}) {
		if mark, ok := c.marks[sdk.Ref{Kind: ref.Kind, Name: name}]; ok {
			entries = append(entries, ledger.Entry{Kind: ref.Kind, Name: name, Mark: mark})
		}
	}
	return entries
}

func (c *claim) hasMark(r sdk.Resource, mark ledger.Mark) bool {
	return slices.ContainsFunc(c.entriesFor(r.Ref), func(e ledger.Entry) bool { return e.Mark == mark })
}

func (c *claim) hasLabel(r sdk.Resource) bool {
	return c.run.Foreign == nil && r.Labels[sdk.LabelRun] == string(c.run.ID)
}

func (c *claim) covers(r sdk.Resource) bool {
	selected := slices.ContainsFunc(c.record.Selectors, func(s ledger.Selector) bool { return s.Matches(r) })
	return !c.hasMark(r, ledger.Disowned) && (selected || c.hasLabel(r) || len(c.entriesFor(r.Ref)) > 0)
}

func (c *claim) adopts(r sdk.Resource) bool {
	return c.hasMark(r, ledger.Adopted) || c.hasMark(r, ledger.Inherited) ||
		slices.ContainsFunc(c.record.Selectors, func(s ledger.Selector) bool { return s.Adopt && s.Matches(r) })
}

// borrows reports whether the resource is a sandbox that the run's job works in and does not own.
func (c *claim) borrows(r sdk.Resource) bool {
	job := c.run.Job
	if job == nil || job.Adopt || c.record.Index != 0 || r.Kind != sdk.Sandbox {
		return false
	}
	return (r.Is(job.Sandbox.ID) || r.Is(job.Sandbox.Name)) && !c.hasMark(r, ledger.Inherited)
}

// namesake says why a resource that the run covers cannot be the one that it meant.
func (c *claim) namesake(r sdk.Resource) string {
	ended := c.run.Ended
	switch {
	case c.hasLabel(r) || r.Created.IsZero():
	case c.run.Foreign == nil && !c.adopts(r) && r.Created.Before(c.run.Began.Add(-namesakeMargin)):
		return "it is older than the run; track it with --adopt to own it"
	case ended == nil:
	case r.Created.After(ended.At.Add(c.conn.Settle)):
		return "it was created after the run ended"
	case !ended.Rebooted.IsZero() && r.Created.After(ended.Rebooted):
		return "it was created after the restart that killed the owner"
	}
	return ""
}
