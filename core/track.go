package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Selection picks resources of one kind at one backend.
type Selection struct {
	Backend Target
	// Kind is sdk.Sandbox unless it is set.
	Kind sdk.Kind
	// Names are exact names or whole ids.
	Names []string
	// Labels, in place of Names and for Track only, selects whatever carries all of them.
	Labels sdk.Labels
	// Adopt lets Track own resources that are older than the run.
	Adopt bool
}

func (s Selection) check() (Selection, error) {
	s.Kind = cmp.Or(s.Kind, sdk.Sandbox)
	if (len(s.Names) == 0) == (len(s.Labels) == 0) {
		return s, invalid("give either names or labels")
	}
	for _, name := range s.Names {
		if err := ledger.CheckName(name); err != nil {
			return s, invalidCall{err}
		}
	}
	if _, unnamed := s.Labels[""]; unnamed {
		return s, invalid("a label needs a key")
	}
	_, err := s.Backend.parse()
	return s, err
}

// Track makes the run cover resources. Call it before they are created: when it returns, the names
// are on disk. If it fails, create nothing.
func (r *Run) Track(ctx context.Context, selection Selection) error {
	s, err := selection.check()
	if err != nil || r.engine.isOff() {
		return err
	}
	conn, err := r.engine.open(ctx, s.Backend, s.Kind)
	if err != nil {
		return err
	}
	record := conn.Record(r.engine.sweeper.Probe.Host)
	selector := ledger.Selector{Kind: s.Kind, Labels: s.Labels, Adopt: s.Adopt}
	if len(s.Labels) > 0 {
		if !conn.Capabilities.Labels {
			return invalid("backend %s has no labels; track by name", conn.Name)
		}
		record.Selectors = []ledger.Selector{selector}
	}
	entries := make([]ledger.Entry, len(s.Names))
	for i, name := range s.Names {
		if entries[i] = (ledger.Entry{Kind: s.Kind, Name: name}); s.Adopt {
			entries[i].Mark = ledger.Adopted
		}
	}
	if err := r.add(ctx, record, entries); err != nil {
		return err
	}
	err = r.engine.sweeper.AwaitRemovals(ctx, conn, func(resource sdk.Resource) bool {
		return selector.Matches(resource) || resource.Kind == s.Kind && slices.ContainsFunc(s.Names, resource.Is)
	})
	if errors.Is(err, ErrGone) {
		// If this run's own Release removed it, that took the name off the list too.
		return cmp.Or(r.add(ctx, record, entries), err)
	}
	return err
}

func (r *Run) add(ctx context.Context, record ledger.Record, entries []ledger.Entry) error {
	if err := r.Err(); err != nil {
		return err
	}
	if !r.stored.Deadline.IsZero() && !r.stored.ReadAt.Before(r.stored.Deadline) {
		return r.pastDueErr()
	}
	err := r.engine.sweeper.Store.Add(ctx, r.ID(), record, entries)
	switch {
	case errors.Is(err, ErrNotFound):
		err = fmt.Errorf("run %s %w, and was reaped", r.ID(), ErrEnded)
	case err != nil && !errors.Is(err, ErrEnded):
		return fmt.Errorf("cannot write the ledger, so nothing was tracked: %w", err)
	}
	return err
}

// Release removes named resources that the run covers, and then forgets them. One that another run
// covers too is left to that run.
func (r *Run) Release(ctx context.Context, selection Selection) ([]ResourceResult, error) {
	conn, s, err := r.openNames(ctx, selection)
	if err != nil {
		return nil, err
	}
	if r.engine.isOff() {
		return r.engine.sweeper.RemoveUnrecorded(ctx, conn, s.Kind, s.Names)
	}
	return r.engine.sweeper.Release(ctx, r.ID(), conn, s.Kind, s.Names)
}

// Disown lets named resources outlive the run, even if its label or a selector covers them. It takes
// hosted sandboxes off the run's lease. A deadline that the provider still has is in the result.
func (r *Run) Disown(ctx context.Context, selection Selection) ([]ResourceResult, error) {
	conn, s, err := r.openNames(ctx, selection)
	if err != nil || r.engine.isOff() {
		return nil, err
	}
	return r.engine.sweeper.Disown(ctx, r.ID(), conn, s.Kind, s.Names)
}

func (r *Run) openNames(ctx context.Context, selection Selection) (*dispatch.Conn, Selection, error) {
	if len(selection.Names) == 0 {
		return nil, selection, invalid("name what to release")
	}
	s, err := selection.check()
	if err != nil {
		return nil, s, err
	}
	conn, err := r.engine.open(ctx, s.Backend, s.Kind)
	return conn, s, err
}
