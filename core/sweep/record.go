package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// longestSettleWait is the most that a pass waits for creates in flight.
const longestSettleWait = 5 * time.Second

// turn is a record's place in the order of first looks.
type turn struct {
	// wait returns when the pass killed the family's last process tree, if it killed any.
	wait func() time.Time
	// removed is called before end if the first look removed anything, or an earlier pass may have.
	removed, end func()
}

// reaping is one record on its way out.
type reaping struct {
	*remover
	claim *claim
	// results holds the latest on each resource, in the order met.
	results []ResourceResult
	places  map[sdk.Ref]int
	// recovered means that something failed at one look, and was gone by a later one.
	recovered bool
	// resumed means that an earlier pass began on the record, and did not note it as done.
	resumed bool
}

func (p *pass) reapRecord(ctx context.Context, d *doomed, record ledger.Record, first turn) RecordResult {
	defer first.end()
	result := RecordResult{Outcome: ledger.Reaped, Reason: d.Ended.Reason}
	if record.Done {
		return result
	}
	about := subject{run: d.ID, record: record, reason: d.Ended.Reason}
	if reason, detail := p.outOfReach(d.Run, record); reason != "" {
		if reason == ledger.NoPlugin {
			p.Logger.Warn("a run is over, but cannot be reaped", "run", d.ID, "error", detail)
		}
		return p.forceOut(ctx, d, about, RecordResult{Outcome: ledger.Kept, Reason: reason, Detail: detail})
	}
	r, err := p.prepare(ctx, d, about)
	if errors.Is(err, ledger.ErrNotFound) {
		return result
	}
	if errors.Is(err, errNotConfigured) {
		return p.forceOut(ctx, d, about, RecordResult{Outcome: ledger.Kept, Reason: ledger.NotConfigured, Detail: err.Error()})
	}
	settled, recovered := false, false
	if err == nil {
		settled, err = r.lookUntilSettled(ctx, first)
		result.Resources, recovered = r.results, r.recovered
	}
	for _, resource := range result.Resources {
		if resource.Outcome == ledger.Failed {
			result.Outcome, result.Transient = ledger.Incomplete, result.Transient || resource.transient
		}
	}
	switch {
	case err != nil:
		result.Outcome, result.Detail, result.Transient = ledger.Incomplete, err.Error(), result.Transient || isTransient(err)
	case !settled && result.Outcome == ledger.Reaped:
		result.Outcome, result.Reason, result.Detail = ledger.Kept, ledger.Settling, "a create in flight could still land"
	}
	// The record's own receipt lets a later success stand in for an earlier failure.
	finishesEarlierWork := result.Outcome == ledger.Reaped && (recovered || d.isResumed())
	if ctx.Err() == nil && (result.Outcome == ledger.Incomplete || finishesEarlierWork) {
		if err := p.receipts(ctx, about, []ResourceResult{{Outcome: result.Outcome, Detail: result.Detail}}); err != nil {
			result.Outcome, result.Detail = ledger.Incomplete, cmp.Or(result.Detail, err.Error())
		}
	}
	return p.forceOut(ctx, d, about, result)
}

func (p *pass) prepare(ctx context.Context, d *doomed, about subject) (*reaping, error) {
	p.writing <- struct{}{}
	entries, err := p.Store.Entries(ctx, d.Run, about.record)
	if err == nil && d.Foreign == nil {
		// A run that another has finished meanwhile has lost the marks on what it must spare.
		var now ledger.Run
		now, err = p.Store.Get(ctx, d.ID)
		if record, _ := now.Find(about.record); record.Done {
			err = ledger.ErrNotFound
		}
	}
	<-p.writing
	if err != nil {
		return nil, err
	}
	conn, err := p.connect(ctx, d.Run, about.record)
	if err != nil {
		return nil, err
	}
	c := newClaim(d.Run, about.record, conn, entries)
	return &reaping{remover: p.newRemover(conn, about, c), claim: c, resumed: d.isResumed(), places: map[sdk.Ref]int{}}, nil
}

// lookUntilSettled reaps at once, and again when a create in flight can no longer land.
func (r *reaping) lookUntilSettled(ctx context.Context, first turn) (settled bool, err error) {
	settlesAt := r.claim.settlesAt(first.wait())
	for looks := 0; ; looks++ {
		settled = r.DryRun || !time.Now().Before(settlesAt)
		r.patient = looks == 0
		deferred, err := r.look(ctx, settled)
		if looks == 0 && (r.has(ledger.Removed) || r.resumed && err == nil && !r.has(ledger.Failed)) {
			first.removed()
		}
		first.end()
		switch wait := time.Until(settlesAt); {
		case err != nil:
			return false, err
		case deferred:
			r.firstLooks.Wait()
		case settled, r.NoWait, wait > longestSettleWait:
			return settled, nil
		default:
			select {
			case <-ctx.Done():
				return false, ctx.Err()
			case <-time.After(wait):
			}
		}
	}
}

// look goes through the kinds in order. It reports whether it left anything for other runs to free.
func (r *reaping) look(ctx context.Context, settled bool) (deferred bool, err error) {
	var firstErr error
	for i, kind := range r.claim.kinds() {
		found, absent, err := r.claim.find(ctx, kind)
		if err != nil && i == 0 {
			return false, err // Nothing of a record is touched unless its backend answers.
		}
		if err != nil {
			firstErr = cmp.Or(firstErr, fmt.Errorf("%ss: %w", kind, err))
			continue
		}
		// A dry run sees again what it has only planned to remove.
		found = slices.DeleteFunc(found, func(resource sdk.Resource) bool { return r.DryRun && r.isGone(resource.Ref) })
		absent = slices.DeleteFunc(absent, func(ref sdk.Ref) bool { return !settled || r.isGone(ref) })
		results, err := r.remove(ctx, batch{found: found, absent: absent, final: settled})
		firstErr = cmp.Or(firstErr, err)
		deferred = deferred || len(results) < len(found)+len(absent)
		r.note(kind, found, results)
	}
	return deferred, firstErr
}

func (r *reaping) has(outcome ledger.Outcome) bool {
	return slices.ContainsFunc(r.results, func(result ResourceResult) bool { return result.Outcome == outcome })
}

func (r *reaping) isGone(ref sdk.Ref) bool {
	i, met := r.places[ref]
	return met && r.results[i].isGone()
}

func (r *reaping) note(kind sdk.Kind, found []sdk.Resource, results []ResourceResult) {
	// What failed at an earlier look, and is not found now, went after all.
	present := make(map[sdk.Ref]bool, len(found))
	for _, resource := range found {
		present[resource.Ref] = true
	}
	for i, old := range r.results {
		if old.Kind == kind && old.Outcome == ledger.Failed && !present[old.Ref] {
			r.results[i], r.recovered = ResourceResult{Ref: old.Ref, Outcome: ledger.AlreadyGone}, true
		}
	}
	for _, result := range results {
		i, met := r.places[result.Ref]
		if !met {
			i, r.results = len(r.results), append(r.results, result)
		}
		r.results[i] = result
		// An absent resource is known only by what was listed: its name, or its id.
		for _, ref := range []sdk.Ref{result.Ref, {Kind: kind, Name: result.Name}, {Kind: kind, Name: result.ID}} {
			r.places[ref] = i
		}
	}
}

// forceOut gives up a record that is stuck, if the caller asked for that, and saves its names.
func (p *pass) forceOut(ctx context.Context, d *doomed, about subject, result RecordResult) RecordResult {
	if !p.Force || result.Outcome == ledger.Reaped || result.Reason == ledger.OtherBackend || ctx.Err() != nil {
		return result
	}
	entries, err := p.Store.Entries(ctx, d.Run, about.record)
	var left []ResourceResult
	for _, entry := range entries {
		if entry.Mark != ledger.Disowned {
			left = append(left, spared(sdk.Resource{Ref: refOf(entry)}, ledger.Forced, "forgotten, though it may still exist"))
		}
	}
	about.reason = ledger.Forced
	if err == nil {
		err = p.receipts(ctx, about, append(left, ResourceResult{Outcome: ledger.Cleaned, Detail: result.Detail}))
	}
	if err != nil {
		result.Outcome, result.Detail = ledger.Incomplete, err.Error()
		return result
	}
	result.Resources = append(slices.DeleteFunc(result.Resources, func(r ResourceResult) bool { return !r.isGone() }), left...)
	result.Outcome, result.Reason = ledger.Cleaned, ledger.Forced
	return result
}
