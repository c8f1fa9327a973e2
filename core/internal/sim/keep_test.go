//go:build unix

package sim

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
)

const (
	// keptFor is short, so that a next run often comes just as the time is up.
	keptFor    = 2 * time.Second
	lingerName = "stack"
)

// askToKeep gives some clients of a keeping world a linger, or a keep on failure.
func (c *client) askToKeep(options *core.BeginOptions) {
	switch way := c.dice.IntN(6); {
	case !c.world.traits.keeps || c.far || c.hidden || way == 0:
	case way == 1:
		options.KeepOnFailure = keptFor
	default:
		options.Name, options.Linger = lingerName, keptFor
	}
}

// buildStack is what a client that keeps does first. Most do no more, so that they end in time to be resumed.
func (c *client) buildStack(options core.BeginOptions) (goesOn bool) {
	if options.KeepOnFailure+options.Linger == 0 {
		return true
	}
	c.do(func() {
		if c.model.keep = (ledger.Keep{OnFailure: options.KeepOnFailure, Linger: options.Linger}); options.Linger > 0 {
			c.world.checkResumed(c.model)
		}
	}, "looks at what lingered")
	for range 2 {
		c.makeCovered("stack", &thing{})
	}
	return c.dice.IntN(3) == 0
}

// extend moves the deadline of a recent run that has one.
func (w *world) extend() {
	if r := w.recentRun(); r != nil && !r.deadline.IsZero() && !r.client.far {
		until := time.Now().Add(w.upTo(3 * time.Second))
		w.command("Extend", core.ModeSweep, func(p *process) error { return p.engine.Extend(p.ctx, r.id, until) })
		w.keepsCut = w.keepsCut || r.keeps != nil
	}
}

// isPlain is true in a world where nothing but the time decides what is kept.
func (w *world) isPlain() bool {
	return !w.keepsCut && w.wipes == 0 && !w.wasUnreadable && w.traits.twin == noTwin
}

func (w *world) isOfAStack(t *thing) bool {
	return strings.HasPrefix(t.Name, "stack") && !w.isExcused(t) && !t.shared
}

// noteKept works out, when a run is marked, until when its stack must stay.
func (w *world) noteKept(r *run, mark ledger.Ending) {
	ended := mark.At
	switch {
	case mark.Reason == ledger.OwnerDead:
		ended = cmp.Or(r.closingSince, r.client.diedAt)
	case mark.Reason == ledger.PastDue:
		ended = r.deadline
	case mark.Reason == ledger.Closed && r.keep.Linger == 0:
		return
	}
	for _, t := range w.existing(w.isOfAStack) {
		if r.keep.Longest() > 0 && (t.maker == r || slices.Contains(r.resumed, t)) && t.keptUntil.Before(ended.Add(keptFor)) {
			t.keptUntil = ended.Add(keptFor)
		}
	}
}

func (p *process) checkKept(t *thing) {
	if w := p.world; w.isPlain() && time.Now().Before(t.keptUntil) {
		w.breaks(stacksAreWhole, "%s removed %v, which is kept until %s", p.name, t.Ref, t.keptUntil.Sub(w.began))
	}
}

// checkResumed is for a run that has just begun: of each stack that lingered, it has all or nothing.
func (w *world) checkResumed(resumer *run) {
	for _, r := range w.runs {
		if r.keep.Linger == 0 || r.mark == nil || !r.mark.At.Before(resumer.client.started) || !w.isPlain() {
			continue
		}
		stack := slices.DeleteFunc(slices.Clone(w.things), func(t *thing) bool { return t.maker != r || !w.isOfAStack(t) || !t.Created.Before(r.mark.At) })
		left := slices.DeleteFunc(slices.Clone(stack), func(t *thing) bool { return !t.exists() })
		switch {
		case len(stack) < 2:
		case len(left) == 0:
			w.reached["a fresh start"]++
		case len(left) < len(stack):
			w.breaks(stacksAreWhole, "run %s began with %d of the %d things of run %s", resumer.id, len(left), len(stack), r.id)
		default:
			w.reached["a whole stack"]++
			for _, t := range stack {
				resumer.used[t] = time.Now()
			}
			if w.runWhere(func(kin *run) bool { return kin != resumer && kin != r && kin.lingers && !kin.forgotten }) == nil {
				resumer.resumed = append(resumer.resumed, stack...)
			}
		}
	}
}
