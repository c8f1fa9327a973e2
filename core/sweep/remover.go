package sweep

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/group"
	"github.com/reaper/reaper/sdk"
)

// mostBequests bounds the rounds of a batch whose heirs keep changing.
const mostBequests = 8

// remover makes every removal, for one record of one run, or for a reconcile.
type remover struct {
	pass   *pass
	conn   *dispatch.Conn
	place  ledger.Record
	intent decide.Intent
	own    decide.Cover
	scope  decide.Scope
	about  subject
	// heirs get all that a reap would remove, while they are not over. A dry run has only a plan of a new keeper.
	heirs         []ledger.RunID
	plannedKeeper *ledger.Run
	// receipted keeps a second look from repeating a receipt.
	receipted map[ResourceResult]bool
	// ledgerFailed means that it was not the backend that ended the last look.
	ledgerFailed bool
}

func (p *pass) newRemover(conn *dispatch.Conn, intent decide.Intent, own decide.Cover, reason ledger.Reason) *remover {
	place := conn.Record(p.sweeper.Probe.Host)
	if own.Settle = conn.Settle; own.Names == nil {
		own.Names = decide.Names{}
	}
	return &remover{
		pass: p, conn: conn, place: place, intent: intent, own: own,
		about: subject{run: own.Run.ID, brief: own.Run.Brief(), record: place, reason: reason}, receipted: map[ResourceResult]bool{},
	}
}

// batch is resources of one kind.
type batch struct {
	found  []sdk.Resource
	absent []sdk.Ref
	// relisted have had their result, and a racing remover has listed them again.
	relisted []sdk.Ref
	// final means that no create can land any more, so spared names can leave the ledger too.
	final bool
}

// verdict is a resource on its way through a batch.
type verdict struct {
	resource sdk.Resource
	ties     sdk.Ties
	decision decide.Decision
	// result has no outcome until the decision is carried out.
	result ResourceResult
	// survivors were in it, and were left running.
	survivors []sdk.Ref
}

// remove takes a batch through the protocol, and then the parts of what has gone.
func (r *remover) remove(ctx context.Context, b batch) ([]ResourceResult, error) {
	verdicts := r.screen(ctx, b.found)
	results, err := r.removeAnnounced(ctx, verdicts, b)
	var parts []sdk.Ref
	for _, v := range verdicts {
		if v.result.isGone() {
			parts = append(parts, v.ties.Parts...)
		}
	}
	for _, refs := range group.By(parts, func(ref sdk.Ref) sdk.Kind { return ref.Kind }) {
		found, partErr := r.listRefs(ctx, refs)
		if partErr == nil {
			var more []ResourceResult
			more, partErr = r.remove(ctx, batch{found: found, final: b.final})
			results = append(results, more...)
		}
		err = errors.Join(err, partErr)
	}
	return results, err
}

// screen settles what stays whatever other runs cover.
func (r *remover) screen(ctx context.Context, found []sdk.Resource) []*verdict {
	g, verdicts := r.gathering(), make([]*verdict, len(found))
	for i, resource := range found {
		verdicts[i] = &verdict{resource: resource}
		if facts, err := g.ownFacts(ctx, resource); err != nil {
			failAll(verdicts[i:i+1], err)
		} else if d := decide.Screen(facts); d.Action != decide.Remove {
			verdicts[i].result = resultOf(resource.Ref, d)
		}
	}
	return verdicts
}

// removeAnnounced is the protocol: announce, look for other holders, remove, write the receipts,
// drop the names, withdraw.
func (r *remover) removeAnnounced(ctx context.Context, verdicts []*verdict, b batch) ([]ResourceResult, error) {
	if open := undecided(verdicts); len(open) > 0 {
		defer r.conn.Occupy()()
		withdraw, err := r.pass.store.Announce(ctx, r.removalOf(open))
		if r.ledgerFailed = err != nil; err == nil {
			defer withdraw()
			err = r.carryOut(ctx, open)
		}
		failAll(undecided(open), err)
		r.abandon(ctx, open)
	}
	r.pass.tally.note(r.own.Run.ID, r.place, verdicts)
	return r.account(ctx, verdicts, b)
}

// carryOut gathers, decides and applies, in rounds: a hand-over has to be confirmed, and a resource
// may have to wait for a user in the same batch.
func (r *remover) carryOut(ctx context.Context, open []*verdict) error {
	if err := r.examine(ctx, open); err != nil {
		return err
	}
	for bequests := 0; ; {
		if open = undecided(open); len(open) == 0 {
			return nil
		}
		if err := r.decide(ctx, open); err != nil {
			return err
		}
		bequeathed, err := r.bequeath(ctx, open)
		if err == nil {
			err = r.listParts(ctx, open)
		}
		if err != nil {
			return err
		}
		var applying errgroup.Group
		for _, v := range open {
			applying.Go(func() error {
				r.apply(ctx, v)
				return nil
			})
		}
		_ = applying.Wait()
		r.pass.tally.note(r.own.Run.ID, r.place, open)
		waiting := undecided(open)
		if bequeathed {
			bequests++
		}
		if bequests > mostBequests {
			return errors.New("the runs that it would be handed over to keep changing")
		}
		if !bequeathed && len(waiting) == len(open) {
			for _, v := range waiting {
				v.result = resultOf(v.resource.Ref, v.decision)
			}
		}
	}
}

// examine asks the backend what the listing could not say. A resource with no id is listed again,
// since its name may have passed to another before the announcement.
func (r *remover) examine(ctx context.Context, open []*verdict) error {
	nameless := slices.DeleteFunc(slices.Clone(open), func(v *verdict) bool { return v.resource.ID != "" })
	found, err := r.listRefs(ctx, refsOf(resourcesOf(nameless)))
	if err != nil {
		return err
	}
	current := make(map[sdk.Ref]sdk.Resource, len(found))
	for _, resource := range found {
		current[resource.Ref] = resource
	}
	for _, v := range nameless {
		if resource, exists := current[v.resource.Ref]; exists {
			v.resource = resource
		} else {
			v.result = ResourceResult{Ref: v.resource.Ref, Outcome: ledger.AlreadyGone}
		}
	}
	all, err := r.conn.Examine(ctx, refsOf(resourcesOf(undecided(open))))
	ties := make(map[sdk.Ref]sdk.Ties, len(all))
	var parts []sdk.Ref
	for _, t := range all {
		ties[t.Ref], parts = t, append(parts, t.Parts...)
	}
	for _, v := range open {
		v.ties = ties[v.resource.Ref]
	}
	if err == nil && r.intent == decide.Release {
		err = r.lookUp(ctx, parts)
	}
	return err
}

func (r *remover) decide(ctx context.Context, open []*verdict) error {
	ties := make(map[sdk.Ref]sdk.Ties, len(open))
	for _, v := range open {
		ties[v.resource.Ref] = v.ties
	}
	facts, err := r.gathering().facts(ctx, resourcesOf(open), ties)
	for i, f := range facts {
		open[i].decision = decide.Decide(f)
	}
	return err
}

func undecided(verdicts []*verdict) []*verdict {
	return slices.DeleteFunc(slices.Clone(verdicts), func(v *verdict) bool { return v.result.Outcome != "" })
}

func resourcesOf(verdicts []*verdict) []sdk.Resource {
	resources := make([]sdk.Resource, len(verdicts))
	for i, v := range verdicts {
		resources[i] = v.resource
	}
	return resources
}

// failAll is for a failure of the ledger or a listing, which a later try may not meet.
func failAll(verdicts []*verdict, err error) {
	for _, v := range verdicts {
		v.result = failed(v.resource.Ref, sdk.Retry(err, 0))
	}
}
