package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Disown makes a run spare named resources, with a receipt that says so.
func (s *Sweeper) Disown(ctx context.Context, id ledger.RunID, conn *dispatch.Conn, kind sdk.Kind, names []string) ([]ResourceResult, error) {
	r, err := s.removerFor(ctx, id, conn)
	if err == nil {
		names, err = r.resolve(ctx, kind, names)
	}
	if err != nil {
		return nil, err
	}
	b, unmatched, err := r.match(ctx, kind, names)
	if err != nil {
		return nil, err
	}
	if len(unmatched) > 0 {
		return nil, fmt.Errorf("%q matches no %s on %s, so nothing was kept; give its whole name or id", unmatched[0].Name, kind, conn.Name)
	}
	for _, resource := range b.found {
		if d := decide.JobAtWork(r.own, resource); d.Action != "" {
			return nil, errors.New(d.Detail)
		}
	}
	// Twice, since a remover that is under way may hand one over to this run, on top of the mark.
	if err = r.disown(ctx, kind, names, b.found); err == nil {
		err = s.AwaitRemovals(ctx, conn, func(resource sdk.Resource) bool {
			return resource.Kind == kind && slices.ContainsFunc(names, resource.Is)
		})
	}
	if err == nil {
		err = r.disown(ctx, kind, names, b.found)
	}
	if err != nil {
		return nil, err
	}
	err = s.Unanchor(ctx, id, conn, b.found)
	var results []ResourceResult
	for _, resource := range b.found {
		asked := sdk.Ref{Kind: kind, Name: names[slices.IndexFunc(names, resource.Is)]}
		result := spared(asked, ledger.LetGo, "it was released with --keep")
		if conn.HasLifetimes(kind) {
			var leaseErr error
			result, leaseErr = r.passOn(ctx, nil, resource, result)
			err = errors.Join(err, leaseErr)
		}
		results = append(results, result)
	}
	for _, ref := range b.absent {
		results = append(results, ResourceResult{Ref: ref, Outcome: ledger.AlreadyGone, Reason: ledger.LetGo, Detail: "one that is made later will stay"})
	}
	return results, errors.Join(err, r.pass.receipts(context.WithoutCancel(ctx), r.about, results))
}

func (r *remover) disown(ctx context.Context, kind sdk.Kind, names []string, found []sdk.Resource) error {
	entriesFor := func(refs []sdk.Ref) (entries []ledger.Entry) {
		for _, ref := range refs {
			entries = append(entries, ledger.Entry{Kind: kind, Name: decide.Key(ref), Mark: ledger.Disowned})
		}
		return entries
	}
	if err := r.pass.sweeper.Add(ctx, r.own.Run.ID, r.place, entriesFor(absentOf(kind, names, nil))); err != nil {
		return err
	}
	// The run may know the same place by another endpoint. If that is another place, an id matches nothing there.
	for _, other := range r.own.Run.Records {
		if other.Endpoint != r.place.Endpoint && other.SamePlace(r.place) && slices.Contains(other.Kinds, kind) {
			if err := r.pass.sweeper.Add(ctx, r.own.Run.ID, other, entriesFor(refsOf(found))); err != nil {
				return err
			}
		}
	}
	return nil
}
