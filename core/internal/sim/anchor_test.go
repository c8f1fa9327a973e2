//go:build unix

package sim

import (
	"context"
	"time"

	"github.com/reaper/reaper/sdk"
)

// No anchor fires here. The witness asks what one would take if its run's machine were lost just then.

func (w *world) kinds() []sdk.Kind {
	kinds := []sdk.Kind{sdk.Sandbox, sdk.Network, sdk.Volume}
	if w.traits.anchors {
		return append(kinds, sdk.Anchor)
	}
	return kinds
}

// makeAnchored is a captured create in a world of anchors, by a run that has a lifetime.
func (c *client) makeAnchored(n name, t *thing) {
	t.anchored = !t.Labels.KeepAlive()
	if c.make(n, t); c.gaveUp {
		return
	}
	var made sdk.Resource
	if c.do(func() { made = c.world.resourceOf(t) }, "hears of", n) {
		_ = c.timed("DidCreate", func() error {
			return c.host.Tell(c.ctx, sdk.CaptureEvent{Step: sdk.DidCreate, Resources: []sdk.Resource{made}})
		})
	}
}

func (b backend) unanchor(ctx context.Context, ref sdk.Ref) error {
	w := b.p.world
	return b.p.call(ctx, beforeOrAfter, func() error {
		b.p.mayChange("unanchor")
		t := w.find(b.place(), ref)
		if t == nil {
			return sdk.ErrGone
		}
		if t.anchored && w.isFree(t) && !t.maker.isOver() && !w.wasUnreadable && w.wipes == 0 {
			w.breaks(nothingIsForgotten, "%s took %v off its anchor, though only its maker has it", b.p.name, t.Ref)
		}
		w.reached["off its anchor"]++
		t.anchored = false
		return nil
	}, "unanchor", b.endpoint, ref)
}

// checkUnanchored is for a client that was told that a name would stay, in a call that began at a time.
func (c *client) checkUnanchored(n name, asked time.Time) {
	for _, t := range c.world.existing(func(t *thing) bool { return t.name() == n && t.anchored && t.Created.Before(asked) }) {
		if !t.maker.isOver() && !c.model.isOver() {
			c.world.breaks(nothingLiveIsTaken, "%v is on the anchor of run %s, though run %s needs it to stay", t.Ref, t.maker.id, c.model.id)
		}
	}
}
