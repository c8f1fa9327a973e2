package sweep

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/group"
	"github.com/reaper/reaper/sdk"
)

// Unowned lists what no run in the ledger may cover, of some kinds. It leaves out the parts of other
// resources, which share their fate.
func (s *Sweeper) Unowned(ctx context.Context, conn *dispatch.Conn, kinds []sdk.Kind) ([]sdk.Resource, error) {
	all, err := listAll(ctx, conn, kinds)
	if err != nil {
		return nil, err
	}
	isPart := map[sdk.Ref]bool{}
	for _, resources := range group.By(all, func(r sdk.Resource) sdk.Kind { return r.Kind }) {
		ties, err := conn.Examine(ctx, refsOf(resources))
		if err != nil {
			return nil, err
		}
		for _, t := range ties {
			for _, part := range t.Parts {
				isPart[keyOf(part)] = true
			}
		}
	}
	seen, err := s.newPass(Options{DryRun: true}).newRemover(conn, decide.Unbound, decide.Cover{}, "").gathering().describe(ctx, all)
	return slices.DeleteFunc(all, func(r sdk.Resource) bool { return isPart[keyOf(r.Ref)] || decide.IsOwned(seen[keyOf(r.Ref)]) }), err
}

// Discard removes resources as Unowned listed them, and nothing that has taken their names since.
func (s *Sweeper) Discard(ctx context.Context, conn *dispatch.Conn, chosen []sdk.Resource, options Options) (Reconciliation, error) {
	result := Reconciliation{Backend: conn.Name, Endpoint: conn.Endpoint, Resources: []ResourceResult{}, DryRun: options.DryRun}
	created := make(map[sdk.Ref]time.Time, len(chosen))
	for _, resource := range chosen {
		created[resource.Ref] = resource.Created
	}
	r := s.newPass(options).newRemover(conn, decide.Unbound, decide.Cover{}, ledger.Unowned)
	r.scope.IsBound = func(resource sdk.Resource) bool {
		at, isChosen := created[resource.Ref]
		return !r.own.IsPart(resource.Ref) && (!isChosen || !at.Equal(resource.Created))
	}
	var failure error
	for _, kind := range conn.Kinds {
		found, err := r.listRefs(ctx, slices.DeleteFunc(refsOf(chosen), func(ref sdk.Ref) bool { return ref.Kind != kind }))
		if err != nil {
			return result, errors.Join(failure, err)
		}
		results, err := r.remove(ctx, batch{found: found})
		result.Resources, failure = append(result.Resources, results...), errors.Join(failure, err)
	}
	return result, failure
}
