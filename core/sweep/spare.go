package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// The rules by which a resource is spared. Each returns a zero result for one that it lets go.

// screen applies the rules that need no other run's names.
func (r *remover) screen(ctx context.Context, resource sdk.Resource) ResourceResult {
	if resource.Labels.KeepAlive() {
		return spared(resource, ledger.KeepAlive, "it is labelled to be kept")
	}
	if c := r.claim; c != nil {
		if c.hasMark(resource, ledger.Disowned) {
			return spared(resource, ledger.LetGo, "it was released with --keep")
		}
		if !c.covers(resource) {
			return spared(resource, ledger.NotCovered, "the run does not track it")
		}
		if c.borrows(resource) {
			return spared(resource, ledger.Borrowed, "the job has not adopted it")
		}
		if why := c.namesake(resource); why != "" {
			return spared(resource, ledger.Namesake, why)
		}
	}
	return r.screenLabel(ctx, resource)
}

// screenLabel spares what is labelled as another run's, unless that run is provably over.
func (r *remover) screenLabel(ctx context.Context, resource sdk.Resource) ResourceResult {
	id := ledger.RunID(resource.Labels[sdk.LabelRun])
	if id == "" || r.claim != nil && r.claim.hasLabel(resource) {
		return ResourceResult{}
	}
	other, err := r.Store.Get(ctx, id)
	if err != nil && !errors.Is(err, ledger.ErrNotFound) {
		return failed(resource.Ref, sdk.Retry(err, 0))
	}
	inLedger, host := err == nil, resource.Labels[sdk.LabelHost]
	if inLedger && other.Flaw == nil {
		host = other.Host
	}
	switch {
	case inLedger && !r.isOver(other):
		return spared(resource, ledger.OtherRun, fmt.Sprintf("it is labelled as run %s's, which is not over", id))
	case r.about.reason == ledger.Expired, r.claim != nil && r.claim.hasMark(resource, ledger.Inherited):
	case host != "" && host != r.Probe.Host:
		return spared(resource, ledger.OtherRun, fmt.Sprintf("it is labelled as run %s's, on host %s", id, host))
	case !inLedger && r.claim != nil && !r.claim.adopts(resource) && r.ours[id] == nil:
		return spared(resource, ledger.OtherRun, fmt.Sprintf("it is labelled as run %s's, of which this ledger knows nothing", id))
	}
	return ResourceResult{}
}

func (p *pass) isOver(run ledger.Run) bool {
	if run.Flaw != nil {
		return false
	}
	if d := p.ours[run.ID]; d != nil && d.Ended != nil && run.Foreign == nil {
		return true
	}
	// A lapsed lease can be renewed until the run is marked.
	standing := p.Judge(run)
	return standing.Over && (run.Ended != nil || standing.Reason != ledger.LeaseLapsed)
}

// rival is another run's claim at the same place.
type rival struct {
	*claim
	over bool
	// releasing holds what that run is removing at this moment.
	releasing map[sdk.Ref]bool
}

func (r *remover) findRivals(ctx context.Context, resources []sdk.Resource) ([]rival, error) {
	query := ledger.CoverQuery{Place: r.place, Kind: resources[0].Kind, Except: r.about.run}
	for _, resource := range resources {
		query.Names = append(query.Names, slices.Compact([]string{resource.Name, resource.ID})...)
	}
	query.Names = slices.DeleteFunc(query.Names, func(name string) bool { return name == "" })
	// In this order: a run drops a name before it withdraws its announcement.
	removals, err := r.Store.Removals(ctx)
	if err != nil {
		return nil, err
	}
	covers, err := r.Store.Covers(ctx, query)
	if err != nil {
		return nil, err
	}
	rivals := make([]rival, len(covers))
	for i, cover := range covers {
		rivals[i] = rival{claim: newClaim(cover.Run, cover.Record, r.conn, cover.Entries), over: r.isOver(cover.Run), releasing: map[sdk.Ref]bool{}}
		for _, removal := range removals {
			if removal.Run == cover.Run.ID && !removal.Abandoned && removal.Place.SamePlace(r.place) {
				for _, resource := range removal.Resources {
					rivals[i].releasing[resource.Ref] = true
				}
			}
		}
	}
	return rivals, nil
}

// screenRivals spares what a run that is not over covers, and sees to it that this run will remove it.
func (r *remover) screenRivals(ctx context.Context, resource sdk.Resource, rivals []rival) ResourceResult {
	var result ResourceResult
	var heirs []ledger.Run
	for _, other := range rivals {
		if other.over || other.releasing[resource.Ref] || !other.covers(resource) {
			continue
		}
		if r.claim == nil {
			return spared(resource, ledger.Bound, fmt.Sprintf("run %s covers it", other.run.ID))
		}
		// That run may be unable to reach it, so it can be neither removed nor handed over.
		if other.record.OtherKey(r.place) {
			return failed(resource.Ref, fmt.Errorf("run %s covers it under another key, which may be the same account's; sweep again when that run has ended", other.run.ID))
		}
		err := r.handOver(ctx, resource, other.claim)
		if errors.Is(err, ledger.ErrEnded) || errors.Is(err, ledger.ErrNotFound) {
			continue
		}
		if err != nil {
			return failed(resource.Ref, sdk.Retry(fmt.Errorf("cannot hand it over to run %s: %w", other.run.ID, err), 0))
		}
		result = spared(resource, ledger.HandedOver, fmt.Sprintf("run %s covers it too, and will remove it", other.run.ID))
		heirs = append(heirs, other.run)
	}
	if len(heirs) == 0 || r.DryRun || !r.conn.HasLifetimes(resource.Kind) {
		return result
	}
	result, err := r.passOn(ctx, r.conn, r.claim.run, heirs, resource, result)
	if err != nil {
		return failed(resource.Ref, err)
	}
	return result
}

// handOver writes to the heir only if it would otherwise spare the resource in its turn.
func (r *remover) handOver(ctx context.Context, resource sdk.Resource, heir *claim) error {
	wouldSpare := heir.borrows(resource) || heir.namesake(resource) != "" || resource.Labels[sdk.LabelRun] != "" && !heir.hasLabel(resource)
	if !wouldSpare || heir.run.Foreign != nil || heir.run.Flaw != nil || heir.hasMark(resource, ledger.Inherited) {
		return nil
	}
	entry := ledger.Entry{Kind: resource.Kind, Name: resource.Name, Mark: ledger.Inherited}
	// An id cannot come to mean a namesake, where the heir has not listed the name itself.
	if listed := heir.entriesFor(resource.Ref); len(listed) > 0 {
		entry.Name = listed[0].Name
	} else if resource.ID != "" {
		entry.Name = resource.ID
	}
	if r.DryRun {
		return nil
	}
	return r.Store.Add(ctx, heir.run.ID, heir.record, []ledger.Entry{entry})
}
