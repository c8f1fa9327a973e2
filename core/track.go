package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/sdk"
)

var (
	pidLike     = regexp.MustCompile(`^[0-9]+$`)
	shortIDLike = regexp.MustCompile(`^[0-9a-f]{12}$`)
)

// checkOperands catches names that were meant as something else. Tracked, they would cover nothing.
func (e *Engine) checkOperands(ctx context.Context, conn *dispatch.Conn, s Selection) error {
	for _, name := range s.Names {
		isPID := conn.Name == contain.Backend && pidLike.MatchString(name)
		if !isPID && !shortIDLike.MatchString(name) {
			continue
		}
		found, err := conn.List(ctx, sdk.Filter{Kind: s.Kind, Names: []string{name}})
		switch {
		case err != nil || len(found) > 0:
		case isPID:
			return invalid("%s matches no process tree: the process backend owns what `reaper run` starts, and takes no pid", name)
		default:
			e.options.Logger.Warn("nothing has that name yet; if it is a short id it will match nothing, so track the whole id", "name", name)
		}
	}
	return nil
}

// Track makes the run cover resources. Call it before they are created: when it returns, the names
// are on disk. If it fails, create nothing.
func (r *Run) Track(ctx context.Context, selection Selection) error {
	s := selection
	if err := s.check(); err != nil {
		return err
	}
	if r.engine.isOff() {
		s.Kind = cmp.Or(s.Kind, sdk.Sandbox)
		r.unrecorded.add(s, s.mark())
		return nil
	}
	return r.engine.eachKind(ctx, s, func(conn *dispatch.Conn, s Selection) error { return r.track(ctx, conn, s) })
}

func (r *Run) track(ctx context.Context, conn *dispatch.Conn, s Selection) error {
	if err := r.engine.checkOperands(ctx, conn, s); err != nil {
		return err
	}
	record := conn.Record(r.engine.sweeper.Probe.Host)
	selector := s.selector()
	if len(s.Labels) > 0 {
		if !conn.Capabilities.Labels {
			return invalid("backend %s has no labels; track by name", conn.Name)
		}
		record.Selectors = []ledger.Selector{selector}
	}
	entries := s.entries(s.mark())
	if err := r.add(ctx, record, entries); err != nil {
		return err
	}
	if conn.Capabilities.Capture && len(s.Names) > 0 { // Only a capture holds.
		if err := r.engine.sweeper.Claim(ctx, r.ID(), conn, s.Kind, s.Names); err != nil {
			return err
		}
	}
	err := r.engine.sweeper.AwaitRemovals(ctx, conn, func(resource sdk.Resource) bool {
		return selector.Matches(resource) || resource.Kind == s.Kind && slices.ContainsFunc(s.Names, resource.Is)
	})
	if errors.Is(err, ErrGone) {
		// If this run's own Release removed it, that took the name off the list too.
		return cmp.Or(r.add(ctx, record, entries), fmt.Errorf("%w; it is tracked now, so you may create it anew", err))
	}
	if err != nil || !conn.Anchors(s.Kind) {
		return err
	}
	found, err := conn.List(ctx, sdk.Filter{Kind: s.Kind, Names: s.Names, Labels: s.Labels})
	return errors.Join(err, r.engine.sweeper.Unanchor(ctx, r.ID(), conn, found))
}

func (r *Run) add(ctx context.Context, record ledger.Record, entries []ledger.Entry) error {
	if err := r.Err(); err != nil {
		return err
	}
	if !r.stored.Deadline.IsZero() && !r.stored.ReadAt.Before(r.stored.Deadline) {
		return r.pastDueErr()
	}
	err := r.engine.sweeper.Add(ctx, r.ID(), record, entries)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrNotFound):
		err = r.reapedErr()
	case !errors.Is(err, ErrEnded):
		return fmt.Errorf("cannot write the ledger, so nothing was tracked: %w", err)
	}
	return cmp.Or(r.pastDue(), err) // The watchdog keeps the deadline too, and may have been first.
}
