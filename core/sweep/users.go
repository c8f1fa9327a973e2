package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// The rules for a resource that others use, as containers do a network.

// errDeferred means that another run of the pass may yet remove what uses a resource.
var errDeferred = errors.New("deferred")

// screenUsers spares what a survivor uses, and keeps listed what waits for a doomed user to go.
func (r *remover) screenUsers(ctx context.Context, resource sdk.Resource) (ResourceResult, error) {
	var blocked error
	for _, user := range resource.UsedBy {
		fate := r.tally.fate(r.place, user)
		if fate == "" && r.patient {
			return ResourceResult{}, errDeferred
		}
		if fate == "" {
			var err error
			if fate, err = r.foresee(ctx, user); err != nil {
				return failed(resource.Ref, err), nil
			}
		}
		switch fate {
		case ledger.Spared:
			return r.leaveToHeirs(ctx, resource, spared(resource, ledger.InUse, fmt.Sprintf("%s %s uses it", user.Kind, user.Name))), nil
		case ledger.Failed:
			blocked = sdk.Retry(fmt.Errorf("%s %s uses it, and is not removed yet", user.Kind, user.Name), 0)
		default: // It is gone.
		}
	}
	if blocked != nil {
		return failed(resource.Ref, blocked), nil
	}
	return ResourceResult{}, nil
}

// foresee tells the fate of a user that this pass has not met. One that a run which is over still
// covers counts as failed: it has yet to go.
func (r *remover) foresee(ctx context.Context, user sdk.Ref) (ledger.Outcome, error) {
	exists, claimants, err := r.claimantsOf(ctx, user)
	switch {
	case err != nil || !exists:
		return ledger.AlreadyGone, err
	case len(claimants) == 0 || slices.ContainsFunc(claimants, func(other rival) bool { return !other.over }):
		return ledger.Spared, nil
	}
	return ledger.Failed, nil
}

// claimantsOf returns the runs that would remove a user, other than by this remover's own names.
func (r *remover) claimantsOf(ctx context.Context, ref sdk.Ref) (exists bool, claimants []rival, err error) {
	found, err := r.conn.List(ctx, sdk.Filter{Kind: ref.Kind, Names: []string{cmp.Or(ref.ID, ref.Name)}})
	if err != nil || len(found) == 0 || found[0].Labels.KeepAlive() {
		return len(found) > 0, nil, err
	}
	user := found[0]
	if claimants, err = r.findRivals(ctx, found[:1]); err != nil {
		return true, nil, err
	}
	if owner, err := r.Store.Get(ctx, ledger.RunID(user.Labels[sdk.LabelRun])); err == nil {
		if record, knowsBackend := owner.Find(r.place); knowsBackend {
			entries, err := r.Store.Lookup(ctx, owner, record, user.Kind, []string{user.Name, user.ID})
			if err != nil {
				return true, nil, err
			}
			claimants = append(claimants, rival{claim: newClaim(owner, record, r.conn, entries), over: r.isOver(owner)})
		}
	}
	return true, slices.DeleteFunc(claimants, func(other rival) bool { return !other.covers(user) || other.borrows(user) }), nil
}

// leaveToHeirs hands a resource to the runs that will remove its users. Merely spared, it would be
// left behind when they do.
func (r *remover) leaveToHeirs(ctx context.Context, resource sdk.Resource, inUse ResourceResult) ResourceResult {
	if r.claim == nil || r.claim.run.Ended == nil {
		return inUse
	}
	result := inUse
	entry := ledger.Entry{Kind: resource.Kind, Name: cmp.Or(resource.ID, resource.Name), Mark: ledger.Inherited}
	for _, user := range resource.UsedBy {
		_, claimants, err := r.claimantsOf(ctx, user)
		for _, heir := range claimants {
			if heir.over || heir.run.Foreign != nil || heir.run.Flaw != nil {
				continue
			}
			err = errors.Join(err, r.write(func() error { return r.Store.Add(ctx, heir.run.ID, heir.record, []ledger.Entry{entry}) }))
			result = spared(resource, ledger.HandedOver, fmt.Sprintf("%s %s uses it, so run %s will remove both", user.Kind, user.Name, heir.run.ID))
		}
		if err != nil {
			return failed(resource.Ref, sdk.Retry(fmt.Errorf("cannot hand it over: %w", err), 0))
		}
	}
	return result
}
