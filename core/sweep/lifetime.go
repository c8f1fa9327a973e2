package sweep

import (
	"context"
	"fmt"
	"time"

	"github.com/reaper/reaper/core/internal/deadline"
	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Held is a sandbox, or an anchor, that a run keeps alive.
type Held struct {
	sdk.Resource
	// Runs are the run and, unless it is borrowed, those that it would be handed over to.
	Runs []ledger.Run
	// Borrowed means that the run would not remove it, and so must not shorten its life either.
	Borrowed bool
}

// Held lists the sandboxes of one record that the run's lease applies to.
func (s *Sweeper) Held(ctx context.Context, run ledger.Run, record ledger.Record, conn *dispatch.Conn) (held []Held, err error) {
	r, err := s.surveyor(ctx, conn, run, record)
	if err != nil {
		return nil, err
	}
	found, _, err := r.find(ctx, conn.DeadlineKind())
	if err != nil || len(found) == 0 {
		return nil, err
	}
	all, err := r.gathering().facts(ctx, found, nil)
	for _, facts := range all {
		if tenure := decide.Lease(facts); len(tenure.Runs) > 0 {
			held = append(held, Held{Resource: uncapped(run, facts.Resource), Runs: tenure.Runs, Borrowed: tenure.Borrowed})
		}
	}
	return held, err
}

// surveyor returns a remover with all of a record's names, that only looks.
func (s *Sweeper) surveyor(ctx context.Context, conn *dispatch.Conn, run ledger.Run, record ledger.Record) (*remover, error) {
	entries, err := s.Store.Entries(ctx, run, record)
	own := decide.Cover{Run: run, Record: record, Names: decide.NamesOf(entries)}
	return s.newPass(Options{DryRun: true}).newRemover(conn, decide.Reap, own, ""), err
}

// passOn takes the run's lease off a sandbox that it spares, for its heirs or, if there are none,
// for good. The result then says when the provider will delete it all the same.
func (r *remover) passOn(ctx context.Context, heirs []decide.Cover, sandbox sdk.Resource, result ResourceResult) (ResourceResult, error) {
	var wanted time.Time
	if len(heirs) > 0 {
		runs := make([]ledger.Run, len(heirs))
		for i, heir := range heirs {
			runs[i] = heir.Run
		}
		wanted = deadline.Wanted(r.conn, runs...)
	}
	got, err := sandbox.Deadline, error(nil)
	if decide.IsBounded(r.own.Run) {
		for _, heir := range heirs {
			sandbox = uncapped(heir.Run, sandbox)
		}
		got, err = deadline.Extend(ctx, r.conn, sandbox, wanted)
	}
	if sdk.Classify(err).Class == sdk.Gone || err == nil && !deadline.FallsShort(r.conn, got, wanted) {
		return result, nil
	}
	result.Deadline = got.UTC().Truncate(time.Second)
	warning := "the provider will still delete it at " + deadline.Spell(got)
	result.Detail += "; " + warning
	if err != nil {
		return result, fmt.Errorf("cannot take sandbox %q off the lease, so %s: %w", sandbox.Name, warning, err)
	}
	r.pass.sweeper.Logger.Warn(fmt.Sprintf("sandbox %q is spared, but %s", sandbox.Name, warning))
	return result, nil
}
