package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// longestSettleWait is the most that a pass waits for creates in flight.
const longestSettleWait = 5 * time.Second

// errDone means that a record needs no look: this pass or another has finished it.
var errDone = errors.New("the record is done")

// reaping is one record on its way out.
type reaping struct {
	family  *family
	member  *member
	record  ledger.Record
	remover *remover
	// err ended the last look, or kept the first from being made.
	err error
	// lookedAt is when the last look began.
	lookedAt time.Time
	seen     sightings
	// listed means that the last look began with names to look for.
	listed bool
	// result has no outcome while there is more to do.
	result RecordResult
}

func (r *reaping) open(ctx context.Context) {
	if r.remover != nil || r.err != nil {
		return
	}
	p := r.family.pass
	run, _ := r.family.see(r.member, decide.TreeLook{})
	if r.record.Done {
		r.err = errDone
		return
	}
	var conn *dispatch.Conn
	if conn, r.err = p.reach.open(ctx, run, r.record); r.err == nil {
		r.remover = p.newRemover(conn, decide.Reap, decide.Cover{Run: run, Record: r.record}, run.Ended.Reason)
	}
}

func (r *reaping) firstLook(ctx context.Context) {
	if r.result.Outcome != "" {
		return
	}
	if r.err == nil {
		r.err = r.look(ctx)
	}
	if !decide.IsTrees(r.record) {
		return
	}
	if r.remover != nil && r.remover.ledgerFailed {
		r.member.ledgerFailed = true
	}
	// By the run's own mark: another tree's end says nothing of these.
	r.family.mu.Lock()
	look := decide.TreeLook{Run: *r.member.run.Ended, Killed: !r.seen.killedAt.IsZero(), Listed: r.listed}
	r.family.mu.Unlock()
	unreached, _ := errors.AsType[dispatch.OutOfReach](r.err)
	if !r.record.Done && unreached.Reason != ledger.WaitingElsewhere {
		look.At = now()
		look.Left = !r.family.pass.options.Force && (r.err != nil && !errors.Is(r.err, errDone) || r.seen.has(ResourceResult.isListedStill))
	}
	r.family.see(r.member, look)
}

// look goes through the kinds in order.
func (r *reaping) look(ctx context.Context) (failure error) {
	r.lookedAt = time.Now()
	if err := r.readNames(ctx); err != nil {
		return err
	}
	own, conn := &r.remover.own, r.remover.conn
	r.listed = len(own.Names) > 0
	final := !own.TreesStand && r.isSettled()
	for i := 0; i < len(kindsOf(*own, conn)); i++ {
		kind := kindsOf(*own, conn)[i]
		found, absent, err := r.remover.find(ctx, kind)
		if err != nil && i == 0 {
			return err // Nothing of a record is touched unless its backend answers.
		}
		whole := err == nil
		if !whole {
			failure = cmp.Or(failure, fmt.Errorf("%ss: %w", kind, err))
		}
		results, err := r.remover.remove(ctx, r.batchOf(found, absent, final))
		if whole {
			r.seen.noteVanished(kind, found)
		}
		r.seen.note(found, results)
		failure = cmp.Or(failure, err)
		// A racing remover lists the parts of what it takes.
		if i == 0 && conn.Capabilities.Examine {
			if err := r.readNames(ctx); err != nil {
				return cmp.Or(failure, err)
			}
		}
	}
	return failure
}

func (r *reaping) batchOf(found []sdk.Resource, absent []sdk.Ref, final bool) batch {
	b := batch{found: found, final: final}
	for _, ref := range absent {
		switch {
		case !final:
		case r.seen.isGone(ref):
			b.relisted = append(b.relisted, ref)
		default:
			b.absent = append(b.absent, ref)
		}
	}
	return b
}

func (r *reaping) readNames(ctx context.Context) (err error) {
	p, own := r.family.pass, &r.remover.own
	var entries []ledger.Entry
	var stored ledger.Run
	p.withFile(func() {
		if entries, err = p.store.Entries(ctx, own.Run, r.record); err == nil && own.Run.Foreign == nil {
			stored, err = p.store.Get(ctx, own.Run.ID)
		}
		// A run that was wiped may have been put back between the two.
		if err == nil && len(entries) == 0 && own.Run.Foreign == nil && !p.store.Shared() {
			entries, err = p.store.Entries(ctx, own.Run, r.record)
		}
	})
	r.remover.ledgerFailed = err != nil
	// A run that another has finished meanwhile has lost the marks on what it must spare.
	if flaw := stored.CheckWhole(); flaw != nil {
		return sdk.Retry(flaw, 0)
	}
	if record, _ := stored.Find(r.record); record.Done || errors.Is(err, ledger.ErrNotFound) {
		return errDone
	}
	run, trees := r.family.see(r.member, decide.TreeLook{Run: *cmp.Or(stored.Ended, own.Run.Ended)})
	own.Run, own.Names, own.TreesStand = run, decide.NamesOf(entries), trees.Standing
	if err != nil {
		return err
	}
	return r.remover.findHeirs(ctx, stored)
}

func (r *reaping) settlesAt() time.Time {
	run, _ := r.family.see(r.member, decide.TreeLook{})
	return decide.SettlesAt(*run.Ended, r.remover.conn.Settle)
}

// isSettled reports whether the last look has seen all that the run made. A plan does not wait for that.
func (r *reaping) isSettled() bool {
	return r.family.pass.options.DryRun || !r.lookedAt.Before(r.settlesAt())
}

// settle looks again when a create in flight can no longer land, and then gives the record its result.
func (r *reaping) settle(ctx context.Context) {
	p := r.family.pass
	if r.result.Outcome != "" {
		return
	}
	for r.err == nil && !r.isSettled() {
		wait := time.Until(r.settlesAt())
		if p.options.NoWait && wait > 0 || wait > longestSettleWait {
			break
		}
		if wait > 0 {
			r.family.makeRoom()
		}
		select {
		case <-ctx.Done():
			r.err = ctx.Err()
		case <-time.After(wait):
			r.err = r.look(ctx)
		}
	}
	if r.err == nil && p.patient && r.seen.has(func(result ResourceResult) bool { return result.action == decide.Wait }) {
		return
	}
	run, _ := r.family.see(r.member, decide.TreeLook{})
	result := r.outcome(run.Ended.Reason)
	// The record's own receipt lets a later success stand in for an earlier failure.
	resumed := !r.member.fresh && !run.Ended.Quiet.IsZero()
	if ctx.Err() == nil && (result.Outcome == ledger.Incomplete || result.Outcome == ledger.Reaped && r.err == nil && (r.seen.recovered || resumed)) {
		about := subject{run: run.ID, brief: run.Brief(), record: r.record, reason: run.Ended.Reason}
		if err := p.receipts(ctx, about, []ResourceResult{{Outcome: result.Outcome, Detail: result.Detail}}); err != nil {
			result.Outcome, result.Detail = ledger.Incomplete, cmp.Or(result.Detail, err.Error())
		}
	}
	if r.result = result; p.options.Force && result.Outcome != ledger.Reaped && result.Reason != ledger.OtherBackend && ctx.Err() == nil {
		r.result = p.forceOut(ctx, run, r.record, result)
	}
}

func (r *reaping) outcome(reason ledger.Reason) RecordResult {
	result := RecordResult{Outcome: ledger.Reaped, Reason: reason, Resources: r.seen.results}
	result.Transient = r.seen.has(func(resource ResourceResult) bool { return resource.transient })
	doubt := slices.IndexFunc(result.Resources, func(resource ResourceResult) bool { return resource.action == decide.Keep })
	switch unreached, isUnreached := errors.AsType[dispatch.OutOfReach](r.err); {
	case errors.Is(r.err, errDone):
		result.Resources, result.Transient = slices.DeleteFunc(result.Resources, ResourceResult.isListedStill), false
	case isUnreached:
		if result.Outcome, result.Reason, result.Detail = ledger.Kept, unreached.Reason, unreached.Detail; unreached.Reason == ledger.NoPlugin {
			r.family.pass.sweeper.Logger.Warn("a run is over, but cannot be reaped", "run", r.member.run.ID, "error", unreached.Detail)
		}
	case r.err != nil:
		result.Outcome, result.Detail, result.Transient = ledger.Incomplete, r.err.Error(), result.Transient || isTransient(r.err)
	case resourceFailures(result.Resources) != nil:
		result.Outcome = ledger.Incomplete
	case doubt >= 0:
		result.Outcome, result.Reason, result.Detail = ledger.Kept, ledger.InDoubt, result.Resources[doubt].Detail
	case !r.isSettled():
		result.Outcome, result.Reason, result.Detail = ledger.Kept, ledger.Settling, "a create in flight could still land"
	}
	return result
}
