package sweep

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/group"
	"github.com/reaper/reaper/sdk"
)

// kindsOf returns the backend's kinds in removal order, then any other that has names listed.
func kindsOf(own decide.Cover, conn *dispatch.Conn) []sdk.Kind {
	others := map[sdk.Kind]bool{}
	for ref := range own.Names {
		if !slices.Contains(conn.Kinds, ref.Kind) {
			others[ref.Kind] = true
		}
	}
	return slices.Concat(conn.Kinds, slices.Sorted(maps.Keys(others)))
}

// find lists what the run covers of one kind, and the listed names that do not exist. If one listing
// fails, it calls none absent, but still returns what the others found.
func (r *remover) find(ctx context.Context, kind sdk.Kind) (found []sdk.Resource, absent []sdk.Ref, err error) {
	if !slices.Contains(r.conn.Kinds, kind) {
		return nil, nil, fmt.Errorf("backend %s has no such kind", r.conn.Name)
	}
	var names []string
	for ref, mark := range r.own.Names {
		if ref.Kind == kind && mark != ledger.Disowned {
			names = append(names, ref.Name)
		}
	}
	slices.Sort(names)
	var filters []sdk.Filter
	byNameAlone := decide.ListsAllItsTrees(r.own) && r.pass.sweeper.isCrowded()
	if r.own.Run.Foreign == nil && r.conn.Capabilities.Labels && !byNameAlone {
		filters = append(filters, sdk.Filter{Kind: kind, Labels: sdk.Labels{sdk.LabelRun: string(r.own.Run.ID)}})
	}
	for _, selector := range r.own.Record.Selectors {
		if selector.Kind == kind && len(selector.Labels) > 0 {
			filters = append(filters, sdk.Filter{Kind: kind, Labels: selector.Labels})
		}
	}
	if found, err = r.listWith(ctx, sdk.Filter{Kind: kind, Names: names}, filters); err != nil {
		return found, nil, err
	}
	return found, absentOf(kind, names, found), nil
}

// manyNames is the number from which a listing that is saved counts for more than one that has to wait.
const manyNames = 32

// listWith is list for some names and some labels. A capture lists the id of all that it labels, so
// of many names it asks only for those that the labels have not found.
func (r *remover) listWith(ctx context.Context, byName sdk.Filter, byLabel []sdk.Filter) (found []sdk.Resource, err error) {
	if len(byName.Names) >= manyNames {
		found, err = r.list(ctx, byLabel...)
		ids := make(map[string]bool, len(found))
		for _, resource := range found {
			ids[resource.ID] = true
		}
		byName.Names, byLabel = slices.DeleteFunc(slices.Clone(byName.Names), func(name string) bool { return ids[name] }), nil
	}
	if len(byName.Names) > 0 {
		byLabel = append([]sdk.Filter{byName}, byLabel...)
	}
	more, moreErr := r.list(ctx, byLabel...)
	return r.merge(more, found), cmp.Or(err, moreErr)
}

// list returns what matches any of the filters, each once, by name. With an error, that may not be all.
func (r *remover) list(ctx context.Context, filters ...sdk.Filter) ([]sdk.Resource, error) {
	lists := make([][]sdk.Resource, len(filters))
	var listing errgroup.Group
	for i, filter := range filters {
		listing.Go(func() (err error) {
			lists[i], err = r.conn.List(ctx, filter)
			return err
		})
	}
	err := listing.Wait()
	return r.merge(lists...), err
}

func (r *remover) merge(lists ...[]sdk.Resource) []sdk.Resource {
	seen := map[sdk.Ref]bool{}
	found := slices.DeleteFunc(slices.Concat(lists...), func(resource sdk.Resource) bool {
		repeated := seen[resource.Ref]
		seen[resource.Ref] = true
		return repeated || r.pass.tally.isPlanned(r.place, resource.Ref)
	})
	slices.SortStableFunc(found, func(a, b sdk.Resource) int { return cmp.Compare(a.Name, b.Name) })
	return found
}

// listRefs returns those of some resources that exist now.
func (r *remover) listRefs(ctx context.Context, refs []sdk.Ref) ([]sdk.Resource, error) {
	var filters []sdk.Filter
	for _, refs := range group.By(refs, func(ref sdk.Ref) sdk.Kind { return ref.Kind }) {
		filter := sdk.Filter{Kind: refs[0].Kind}
		for _, ref := range refs {
			filter.Names = append(filter.Names, decide.Key(ref))
		}
		slices.Sort(filter.Names)
		filter.Names = slices.Compact(filter.Names)
		filters = append(filters, filter)
	}
	return r.list(ctx, filters...)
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

func refsOf(resources []sdk.Resource) []sdk.Ref {
	refs := make([]sdk.Ref, len(resources))
	for i, resource := range resources {
		refs[i] = resource.Ref
	}
	return refs
}
