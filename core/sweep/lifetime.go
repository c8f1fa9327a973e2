package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reaper/reaper/core/internal/deadline"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// A provider's deadline removes a sandbox without asking the remover, so it has to follow the same
// rules: it must not take what the run would spare.

// Held is a sandbox that a run keeps alive.
type Held struct {
	sdk.Resource
	// Runs are the run and, unless it is borrowed, those that it would be handed over to.
	Runs []ledger.Run
	// Borrowed means that the run would not remove it, and so must not shorten its life either.
	Borrowed bool
}

// Held lists the sandboxes of one record that the run's lease applies to.
func (s *Sweeper) Held(ctx context.Context, run ledger.Run, record ledger.Record, conn *dispatch.Conn) ([]Held, error) {
	entries, err := s.Store.Entries(ctx, run, record)
	if err != nil {
		return nil, err
	}
	c := newClaim(run, record, conn, entries)
	found, _, err := c.find(ctx, sdk.Sandbox)
	found = slices.DeleteFunc(found, func(sandbox sdk.Resource) bool { return sandbox.Labels.KeepAlive() || !c.covers(sandbox) })
	if err != nil || len(found) == 0 {
		return nil, err
	}
	r := s.newPass(Options{}).newRemover(conn, subject{run: run.ID}, c)
	rivals, err := r.findRivals(ctx, found)
	if err != nil {
		return nil, err
	}
	var held []Held
	for _, sandbox := range found {
		h := Held{Resource: sandbox, Runs: []ledger.Run{run}, Borrowed: r.screen(ctx, sandbox).Outcome != ""}
		if h.Borrowed && sandbox.Labels[sdk.LabelRun] == "" {
			continue // A namesake, which no run will hand over.
		}
		for _, other := range rivals {
			if !h.Borrowed && !other.over && other.covers(sandbox) {
				h.Runs = append(h.Runs, other.run)
			}
		}
		held = append(held, h)
	}
	return held, nil
}

// passOn takes a run's lease off a sandbox that it spares, for its heirs or, if there are none, for
// good. The result then says when the provider will delete it all the same.
func (s *Sweeper) passOn(ctx context.Context, conn *dispatch.Conn, from ledger.Run, heirs []ledger.Run, sandbox sdk.Resource, result ResourceResult) (ResourceResult, error) {
	var wanted time.Time
	if len(heirs) > 0 {
		wanted = deadline.Wanted(conn, heirs...)
	}
	got, err := sandbox.Deadline, error(nil)
	if from.Lease > 0 {
		got, err = deadline.Extend(ctx, conn, sandbox, wanted)
	}
	if sdk.Classify(err).Class == sdk.Gone || err == nil && !deadline.FallsShort(conn, got, wanted) {
		return result, nil
	}
	result.Deadline = got.UTC().Truncate(time.Second)
	warning := "the provider will still delete it at " + deadline.Spell(got)
	result.Detail += "; " + warning
	if err != nil {
		return result, fmt.Errorf("cannot take sandbox %q off the lease, so %s: %w", sandbox.Name, warning, err)
	}
	s.Logger.Warn(fmt.Sprintf("sandbox %q is spared, but %s", sandbox.Name, warning))
	return result, nil
}

// letGo passes on the sandboxes that a run has disowned, and puts what comes of that in results.
func (s *Sweeper) letGo(ctx context.Context, run ledger.Run, conn *dispatch.Conn, names []string, results []ResourceResult) error {
	found, err := conn.List(ctx, sdk.Filter{Kind: sdk.Sandbox, Names: names})
	if err != nil {
		return fmt.Errorf("they are disowned, but the provider may still delete them; try again: %w", err)
	}
	var failures []error
	for _, sandbox := range found {
		i := slices.IndexFunc(names, sandbox.Is)
		results[i], err = s.passOn(ctx, conn, run, nil, sandbox, results[i])
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}
