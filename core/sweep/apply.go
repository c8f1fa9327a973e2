package sweep

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/reaper/reaper/core/internal/bell"
	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// bequeath writes hand-overs to their heirs, and reports whether there were any to confirm.
func (r *remover) bequeath(ctx context.Context, open []*verdict) (bool, error) {
	var heirs []decide.Cover
	bequests := map[recordKey][]ledger.Entry{}
	for _, v := range open {
		if v.decision.Action != decide.Bequeath {
			continue
		}
		if r.pass.options.DryRun {
			v.decision.Action = decide.Spare // Nothing will show that it held.
			continue
		}
		for _, heir := range v.decision.Heirs {
			key := recordKey{heir.Run.ID, heir.Record.Index}
			if bequests[key] == nil {
				heirs = append(heirs, heir)
			}
			bequests[key] = append(bequests[key], heir.Bequest(r.own, v.resource)...)
		}
	}
	for _, heir := range heirs {
		err := r.pass.store.Add(ctx, heir.Run.ID, heir.Record, bequests[recordKey{heir.Run.ID, heir.Record.Index}])
		if err != nil && !errors.Is(err, ledger.ErrEnded) && !errors.Is(err, ledger.ErrNotFound) {
			return false, fmt.Errorf("cannot hand it over to run %s: %w", heir.Run.ID, err)
		}
		r.pass.ring(heir.Run.ID, bell.Changed)
	}
	return len(heirs) > 0, nil
}

// listParts puts the parts of what is about to go in the ledger, as any name is before it is needed.
func (r *remover) listParts(ctx context.Context, open []*verdict) error {
	var entries []ledger.Entry
	for _, v := range open {
		if v.decision.Action == decide.Remove {
			entries = append(entries, r.own.Parts(v.ties)...)
		}
	}
	maps.Copy(r.own.Names, decide.NamesOf(entries))
	amender, ok := r.pass.store.(ledger.Amender)
	if !ok || len(entries) == 0 || r.own.Run.ID == "" || r.own.Run.Foreign != nil {
		return nil
	}
	if err := amender.Amend(ctx, r.own.Run.ID, r.own.Record, entries); !errors.Is(err, ledger.ErrNotFound) {
		return err
	}
	for _, v := range open {
		v.decision = decide.WithNoRun(r.intent, v.ties, v.decision)
	}
	return nil
}

// apply carries out a decision that is final.
func (r *remover) apply(ctx context.Context, v *verdict) {
	ref, p := v.resource.Ref, r.pass
	switch d := v.decision; {
	case d.Action == decide.Bequeath || d.Action == decide.Wait:
	case d.Action != decide.Remove:
		if v.result = resultOf(ref, d); len(d.Heirs) > 0 && r.conn.HasLifetimes(ref.Kind) && !p.options.DryRun {
			var err error
			if v.result, err = r.passOn(ctx, d.Heirs, v.resource, v.result); err != nil {
				v.result = failed(ref, err)
			}
		}
	case !r.own.IsPart(ref) && !p.tally.spend(r.place, ref, p.options.MaxRemove):
		v.result = failed(ref, errors.New("it appeared after the plan was made, and is past --max-remove"))
	case p.options.DryRun:
		v.result = p.tally.plan(r.place, ref)
	default:
		r.send(ctx, v)
		p.sweeper.Logger.Debug("removal", "run", r.own.Run.ID, "backend", r.conn.Name, "kind", ref.Kind, "name", ref.Name, "outcome", v.result.Outcome)
		if p.sweeper.Progress != nil {
			p.sweeper.Progress(v.result)
		}
	}
}

// send is the only place in which a resource is stopped or removed.
func (r *remover) send(ctx context.Context, v *verdict) {
	ref, stopped, detail := v.resource.Ref, false, ""
	if timeout := v.decision.StopFirst; timeout > 0 {
		switch err := r.conn.Stop(ctx, sdk.StopRequest{Ref: ref, Timeout: timeout}); {
		case err == nil:
			stopped, detail = true, fmt.Sprintf("it was first given %s to stop", timeout)
		case isTransient(err) || ctx.Err() != nil:
			v.result = failed(ref, fmt.Errorf("cannot stop it cleanly: %w", err))
			return
		case sdk.Classify(err).Class != sdk.Gone:
			detail = "it could not be stopped cleanly: " + err.Error()
		}
	}
	removal, err := r.conn.Take(ctx, ref)
	switch gone := sdk.Classify(err).Class == sdk.Gone; {
	case err == nil, gone && stopped: // Some remove themselves once they have stopped.
		v.result, v.survivors = ResourceResult{Ref: ref, Outcome: ledger.Removed, Detail: detail}, removal.Spared
		// A plugin that does not say what it killed may have killed something.
		if decide.IsTrees(r.place) && (len(removal.Ended) > 0 || v.resource.State == sdk.Stopped) {
			v.result.Tree = &ledger.Tree{Killed: removal.Ended}
		}
	case gone:
		v.result = ResourceResult{Ref: ref, Outcome: ledger.AlreadyGone}
	default:
		v.result = failed(ref, err)
	}
}

// account writes a receipt for each result, and then drops the names that are done with.
func (r *remover) account(ctx context.Context, verdicts []*verdict, b batch) (results []ResourceResult, err error) {
	for _, v := range verdicts {
		results = append(results, v.result)
		for _, ref := range v.survivors {
			survivor := spared(ref, ledger.KeepAlive, "it was asked to be left running")
			survivor.action = decide.Remove // Nothing will look at it again.
			results = append(results, survivor)
		}
	}
	for _, ref := range b.absent {
		results = append(results, ResourceResult{Ref: ref, Outcome: ledger.AlreadyGone})
	}
	var news []ResourceResult
	var done []ledger.Entry
	unfinished := map[ledger.Entry]bool{} // One name can stand for several resources.
	for _, result := range results {
		isDone := result.isGone() || !result.isListedStill() && b.final
		for _, entry := range r.own.Names.Entries(result.Ref) {
			done, unfinished[entry] = append(done, entry), unfinished[entry] || !isDone
		}
		if !r.receipted[result] && r.isNews(ctx, result, b.final) {
			r.receipted[result], news = true, append(news, result)
		}
	}
	for _, ref := range b.relisted {
		done = append(done, r.own.Names.Entries(ref)...)
	}
	ctx = context.WithoutCancel(ctx)
	if err := r.pass.receipts(ctx, r.about, news); err != nil {
		return results, err
	}
	done = slices.DeleteFunc(done, func(e ledger.Entry) bool { return unfinished[e] || e.Mark == ledger.Disowned && !decide.IsNote(e) })
	for _, entry := range done {
		delete(r.own.Names, sdk.Ref{Kind: entry.Kind, Name: entry.Name})
	}
	if len(done) > 0 && r.own.Run.ID != "" {
		r.pass.withFile(func() { err = r.pass.store.Drop(ctx, r.own.Run, r.own.Record, done) })
		r.pass.ring(r.own.Run.ID, bell.Dropped)
	}
	return results, err
}

// isNews reports whether a result gets a receipt. What will be looked at again soon does not.
func (r *remover) isNews(ctx context.Context, result ResourceResult, final bool) bool {
	switch result.action {
	case decide.Spare:
		return final
	case decide.Keep:
		m := r.pass.members[r.own.Run.ID]
		return m == nil || m.fresh
	case decide.Wait:
		return !r.pass.patient
	default:
		return result.Outcome != ledger.Failed || result.unanswered || ctx.Err() == nil
	}
}
