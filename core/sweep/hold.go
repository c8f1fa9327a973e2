package sweep

import (
	"context"
	"errors"
	"slices"

	"github.com/reaper/reaper/core/internal/bell"
	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Hold makes a run keep alive those of some resources that another run owns. It returns once no
// removal of them is under way.
func (s *Sweeper) Hold(ctx context.Context, id ledger.RunID, conn *dispatch.Conn, resources []sdk.Resource) error {
	r, err := s.removerFor(ctx, id, conn)
	if err == nil {
		err = r.lookUp(ctx, refsOf(resources))
	}
	if err != nil {
		return err
	}
	all, err := r.gathering().describe(ctx, resources)
	var entries []ledger.Entry
	for _, sighting := range all.of(refsOf(resources)) {
		entries = append(entries, decide.Use(decide.Facts{Host: s.Probe.Host, Place: r.place, Own: r.own, Sighting: sighting})...)
	}
	if err == nil && len(entries) > 0 {
		err = s.Add(ctx, id, r.place, entries)
	}
	if err == nil { // Even with no new entry, since an earlier try may have failed here.
		err = s.Unanchor(ctx, id, conn, resources)
	}
	if err != nil {
		return err
	}
	return s.AwaitRemovals(ctx, conn, func(removed sdk.Resource) bool {
		return slices.ContainsFunc(resources, func(used sdk.Resource) bool { return keyOf(used.Ref) == keyOf(removed.Ref) })
	})
}

// Claim is for names that a run has just tracked. If it only held one until now, the name is its own.
func (s *Sweeper) Claim(ctx context.Context, id ledger.RunID, conn *dispatch.Conn, kind sdk.Kind, names []string) error {
	r, err := s.removerFor(ctx, id, conn)
	if err != nil {
		return err
	}
	notes := make([]string, len(names))
	for i, name := range names {
		notes[i] = string(decide.Held) + name
	}
	held, err := s.Store.Lookup(ctx, r.own.Run, r.own.Record, kind, notes)
	if err != nil || len(held) == 0 {
		return err
	}
	defer r.pass.ring(id, bell.Dropped)
	return s.Store.Drop(ctx, r.own.Run, r.own.Record, held)
}

// Replace makes the runs that have a resource cover what is about to take its place, by its labels.
func (s *Sweeper) Replace(ctx context.Context, id ledger.RunID, conn *dispatch.Conn, old, successor sdk.Resource) error {
	r, err := s.removerFor(ctx, id, conn)
	if err != nil || len(successor.Labels) == 0 {
		return err
	}
	seen, err := r.gathering().describe(ctx, []sdk.Resource{old})
	if err != nil {
		return err
	}
	for _, heir := range decide.Successors(decide.Facts{Host: s.Probe.Host, Place: r.place, Own: r.own, Sighting: seen[keyOf(old.Ref)]}) {
		heir.Record.Selectors = []ledger.Selector{{Kind: successor.Kind, Labels: successor.Labels, Adopt: true}}
		err := s.Add(ctx, heir.Run.ID, heir.Record, nil)
		if err != nil && !errors.Is(err, ledger.ErrEnded) && !errors.Is(err, ledger.ErrNotFound) {
			return err
		}
	}
	return nil
}
