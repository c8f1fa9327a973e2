package sweep

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// subject is what receipts are written about.
type subject struct {
	run    ledger.RunID
	record ledger.Record
	reason ledger.Reason
}

// remover makes every removal that has a receipt.
type remover struct {
	*pass
	conn  *dispatch.Conn
	place ledger.Record
	about subject
	// claim is nil in reconcile, which acts for no run.
	claim *claim
	// patient defers a resource whose user the pass has not met yet.
	patient bool
	// receipted keeps a second look from repeating a receipt.
	receipted map[ResourceResult]bool
}

func (p *pass) newRemover(conn *dispatch.Conn, about subject, c *claim) *remover {
	about.record.Backend, about.record.Endpoint = conn.Name, conn.Endpoint
	return &remover{pass: p, conn: conn, place: conn.Record(p.Probe.Host), about: about, claim: c, receipted: map[ResourceResult]bool{}}
}

// batch is resources of one kind.
type batch struct {
	found  []sdk.Resource
	absent []sdk.Ref
	// final means that no create can land any more, so spared names can leave the ledger too.
	final bool
}

// remove spares or removes each resource, writes the receipts, and only then drops the names. It
// returns no result for a resource that it defers.
func (r *remover) remove(ctx context.Context, b batch) ([]ResourceResult, error) {
	results := make([]ResourceResult, len(b.found), len(b.found)+len(b.absent))
	var candidates []sdk.Resource
	var places []int
	for i, resource := range b.found {
		if results[i] = r.screen(ctx, resource); results[i].Outcome == "" {
			candidates, places = append(candidates, resource), append(places, i)
		}
	}
	if len(candidates) > 0 {
		defer r.conn.Occupy()()
		withdraw, rivals, err := r.announce(ctx, candidates)
		defer withdraw()
		var removing errgroup.Group
		removing.SetLimit(4 * r.conn.Concurrency) // The rest of them are waiting to retry.
		for i, resource := range candidates {
			if err != nil {
				results[places[i]] = failed(resource.Ref, sdk.Retry(err, 0))
				continue
			}
			removing.Go(func() error {
				results[places[i]] = r.removeOne(ctx, resource, rivals)
				return nil
			})
		}
		_ = removing.Wait()
		r.abandon(ctx, b.found, results)
	}
	results = slices.DeleteFunc(results, func(result ResourceResult) bool { return result.Outcome == "" })
	for _, ref := range b.absent {
		results = append(results, ResourceResult{Ref: ref, Outcome: ledger.AlreadyGone})
	}
	r.tally.note(r.place, results)
	return results, r.settleAccounts(ctx, results, b)
}

func (r *remover) removeOne(ctx context.Context, resource sdk.Resource, rivals []rival) ResourceResult {
	if result := r.screenRivals(ctx, resource, rivals); result.Outcome != "" {
		return result
	}
	if result, err := r.screenUsers(ctx, resource); result.Outcome != "" || err != nil {
		return result
	}
	if !r.tally.spend(r.place, resource.Ref, r.MaxRemove) {
		return failed(resource.Ref, errors.New("it appeared after the plan was made, and is past --max-remove"))
	}
	if r.DryRun {
		return ResourceResult{Ref: resource.Ref, Outcome: ledger.Removed}
	}
	result := removeNow(ctx, r.conn, resource.Ref)
	r.Logger.Debug("removal", "run", r.about.run, "backend", r.conn.Name, "kind", resource.Kind, "name", resource.Name, "outcome", result.Outcome)
	if r.Progress != nil {
		r.Progress(result)
	}
	return result
}

func removeNow(ctx context.Context, conn *dispatch.Conn, ref sdk.Ref) ResourceResult {
	err := conn.Remove(ctx, ref)
	switch {
	case err == nil:
		return ResourceResult{Ref: ref, Outcome: ledger.Removed}
	case sdk.Classify(err).Class == sdk.Gone:
		return ResourceResult{Ref: ref, Outcome: ledger.AlreadyGone}
	}
	result := failed(ref, err)
	result.unanswered = ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded)
	return result
}

// settleAccounts writes a receipt for each result, and then drops the names that are done with.
func (r *remover) settleAccounts(ctx context.Context, results []ResourceResult, b batch) error {
	var news []ResourceResult
	var done []ledger.Entry
	unfinished := map[ledger.Entry]bool{} // One name can stand for several resources.
	if r.claim != nil {
		decided := make(map[sdk.Ref]bool, len(results))
		for _, result := range results {
			decided[result.Ref] = r.isDoneWith(result, b.final)
			if decided[result.Ref] {
				done = append(done, r.claim.entriesFor(result.Ref)...)
			}
		}
		for _, resource := range b.found {
			for _, entry := range r.claim.entriesFor(resource.Ref) {
				unfinished[entry] = unfinished[entry] || !decided[resource.Ref]
			}
		}
	}
	for _, result := range results {
		interrupted := result.Outcome == ledger.Failed && ctx.Err() != nil
		if !r.receipted[result] && !interrupted && (b.final || result.Outcome != ledger.Spared) {
			r.receipted[result], news = true, append(news, result)
		}
	}
	ctx = context.WithoutCancel(ctx)
	if err := r.receipts(ctx, r.about, news); err != nil {
		return err
	}
	done = slices.DeleteFunc(done, func(e ledger.Entry) bool { return unfinished[e] || e.Mark == ledger.Disowned })
	if len(done) == 0 {
		return nil
	}
	r.claim.drop(done)
	return r.write(func() error { return r.Store.Drop(ctx, r.claim.run, r.claim.record, done) })
}

func (r *remover) isDoneWith(result ResourceResult, final bool) bool {
	// A run that goes on can try again when the user has gone.
	stillWanted := result.Reason == ledger.InUse && r.claim.run.Ended == nil
	return result.isGone() || result.Outcome == ledger.Spared && final && !stillWanted
}

func (p *pass) receipts(ctx context.Context, about subject, results []ResourceResult) error {
	if len(results) == 0 {
		return nil
	}
	receipts := make([]ledger.Receipt, len(results))
	for i, r := range results {
		receipts[i] = ledger.Receipt{
			Time: time.Now().UTC(), Host: p.Probe.Host, Run: about.run, Backend: about.record.Backend, Endpoint: about.record.Endpoint,
			Kind: r.Kind, Name: r.Name, ID: r.ID, Outcome: r.Outcome, Reason: cmp.Or(r.Reason, about.reason), Detail: r.Detail,
		}
	}
	return p.write(func() error { return p.Store.WriteReceipts(ctx, receipts) })
}
