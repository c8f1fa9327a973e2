package core

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// captureHost answers a capture for its run.
type captureHost struct {
	run  *Run
	conn *dispatch.Conn
	// captured is called when a create shows that the clients do come through the capture.
	captured func()
}

func (h captureHost) Tell(ctx context.Context, event sdk.CaptureEvent) error {
	e := h.run.engine
	switch event.Step {
	case sdk.WillCreate:
		if err := h.run.checkStanding(ctx); err != nil {
			return err
		}
		return e.awaitName(ctx, h.conn, refsOf(event.Resources)...)
	case sdk.WillUse:
		return unlessTooLate(e.sweeper.Hold(ctx, h.run.ID(), h.conn, event.Resources))
	case sdk.WillReplace:
		if len(event.Resources) == 2 {
			return e.sweeper.Replace(ctx, h.run.ID(), h.conn, event.Resources[0], event.Resources[1])
		}
	case sdk.WillOwn:
		return unlessTooLate(h.run.adopt(ctx, h.conn, h.conn.Record(e.sweeper.Probe.Host), event.Resources))
	case sdk.DidCreate:
		h.captured()
		var entries []ledger.Entry
		for _, resource := range event.Resources {
			entries = append(entries, ledger.Entry{Kind: resource.Kind, Name: cmp.Or(resource.ID, resource.Name)})
		}
		err := h.run.add(ctx, h.conn.Record(e.sweeper.Probe.Host), entries)
		if run := h.run.limits(); err != nil || run.Lease == 0 && run.Deadline.IsZero() {
			return err
		}
		// Another run may have tracked the name before it was made.
		return e.sweeper.Unanchor(ctx, h.run.ID(), h.conn, event.Resources)
	case sdk.DidLeave:
		var left []ResourceResult
		for _, resource := range event.Resources {
			left = append(left, ResourceResult{Ref: resource.Ref, Outcome: Spared, Reason: decide.Started(resource)})
		}
		h.run.noteLeftovers(h.conn.Name, left)
	}
	return nil
}

// unlessTooLate lets a request go on in a run that has ended, since its command may still be cleaning
// up. And the backend has its own words for what is gone.
func unlessTooLate(err error) error {
	if errors.Is(err, ErrGone) || errors.Is(err, ErrEnded) || errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// adopt makes the run cover, at a place, whatever has the kind and the labels of one of some patterns.
func (r *Run) adopt(ctx context.Context, conn *dispatch.Conn, place ledger.Record, patterns []sdk.Resource) error {
	place.Selectors = nil
	for _, pattern := range patterns {
		place.Selectors = append(place.Selectors, ledger.Selector{Kind: pattern.Kind, Labels: pattern.Labels, Adopt: true})
	}
	if err := r.add(ctx, place, nil); err != nil {
		return err
	}
	err := r.engine.sweeper.AwaitRemovals(ctx, conn, func(removed sdk.Resource) bool {
		return slices.ContainsFunc(place.Selectors, func(s ledger.Selector) bool { return s.Matches(removed) })
	})
	if errors.Is(err, ErrGone) {
		return nil
	}
	return err
}
