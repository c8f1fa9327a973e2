//go:build unix

package sim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// tell is one seed's whole story: a storm, a plan in the quiet after it, and the last sweeps.
func (w *world) tell(narrator *process) {
	narrator.do(func() {
		for _, endpoint := range []string{east, west} {
			for _, kind := range []sdk.Kind{sdk.Sandbox, sdk.Volume} {
				_ = w.put(&thing{place: w.placeOf(endpoint), Resource: sdk.Resource{Ref: sdk.Ref{Kind: kind, Name: oldName}, Created: time.Now().Add(-time.Hour)}})
			}
		}
	}, "sets the scene")
	// Waves overlap a little: where runs always do, everything is handed over and little removed.
	for range 3 {
		for range 2 + narrator.dice.IntN(2) {
			narrator.do(func() { w.hire("client", beClient(nil)) }, "hires")
			time.Sleep(time.Duration(narrator.dice.IntN(300)) * time.Millisecond)
		}
		for range 4 {
			time.Sleep(time.Duration(narrator.dice.IntN(1200)) * time.Millisecond)
			narrator.do(func() { pick(w.dice, w.mischief...)(w) }, "stirs")
		}
	}
	w.working.Wait()
	narrator.do(func() { w.calm = true }, "calms down")
	time.Sleep(3 * lease)

	plan, doubted := w.sweepNow(narrator, true)
	swept, _ := w.sweepNow(narrator, false)
	narrator.do(func() {
		// A plan writes no hand-over, so it may list what one run hands to its kin just before another reaps.
		if w.traits.keeps {
			plan = slices.DeleteFunc(plan, func(removal string) bool { return !slices.Contains(swept, removal) })
			// For the same reason, what it is in doubt about may be free by the sweep's second look.
			swept = slices.DeleteFunc(swept, func(removal string) bool { return doubted[removal] && !slices.Contains(plan, removal) })
		}
		// The sweep spares what has the label of a run that it has just forgotten, and a plan forgets none.
		for _, t := range w.existing(func(t *thing) bool { return w.everDisowned[t.name()] && t.Labels[sdk.LabelRun] != "" }) {
			plan = slices.DeleteFunc(plan, func(removal string) bool {
				return removal == fmt.Sprint(t.place, t.Ref) && !slices.Contains(swept, removal)
			})
		}
		// With no ids, a plan cannot tell that two endpoints show one resource.
		if !slices.Equal(plan, swept) && (w.traits.twin != alias || w.traits.ids) {
			w.breaks(plansAreTrue, "the plan was %q, and the sweep %q", plan, swept)
		}
		w.reached["planned removal"] += len(plan)
		for _, p := range w.lingering {
			p.exit()
		}
	}, "ends the lingering")
	time.Sleep(2 * time.Hour)
	for range 3 {
		w.sweepNow(narrator, false)
		time.Sleep(ledger.LongestLanding + time.Second)
	}
	narrator.do(w.checkEnd, "looks at what is left")
}

// hire is spawn for an actor that the story waits for.
func (w *world) hire(role string, script func(*process)) *process {
	w.working.Add(1)
	p := w.spawn(role, script)
	p.onExit = func() {
		if !slices.Contains(w.lingering, p) {
			w.working.Done()
		}
	}
	return p
}

// sweepNow returns what a sweep has removed, and what it was in doubt about.
func (w *world) sweepNow(narrator *process, dryRun bool) ([]string, map[string]bool) {
	removed, doubted := map[string]bool{}, map[string]bool{}
	narrator.do(func() {
		w.hire("sweeper", func(p *process) {
			defer p.open(core.ModeSweep)()
			report, _ := p.engine.Sweep(p.ctx, core.SweepOptions{DryRun: dryRun})
			for _, record := range report.Runs {
				for _, r := range record.Resources {
					if what := fmt.Sprint(w.placeOf(record.Endpoint), r.Ref); r.Outcome == core.Removed {
						removed[what] = true
					} else if r.Reason == ledger.InDoubt {
						doubted[what] = true
					}
				}
			}
		}).planning = dryRun
	}, "sweeps")
	w.working.Wait()
	return slices.Sorted(maps.Keys(removed)), doubted
}

var mischief = []func(*world){
	(*world).sweep, (*world).sweep, (*world).sweep, (*world).sweep, (*world).plan, (*world).endOne, (*world).reconcile,
	(*world).releaseInModeOff, (*world).spoilAnOwnerFile, (*world).squat, (*world).squat, (*world).intrude,
	(*world).refuseWrites, (*world).vanish, (*world).extend,
}

// command runs one call of an engine, in a process of its own.
func (w *world) command(name string, mode core.Mode, call func(*process) error) *process {
	return w.hire(name, func(p *process) {
		if closeEngine := p.open(mode); closeEngine != nil {
			defer closeEngine()
			_ = p.timed(name, func() error { return call(p) })
		}
	})
}

// sweep may be cancelled, and may have a rival.
func (w *world) sweep() {
	for range 1 + w.dice.IntN(2) {
		patience := pick(w.dice, time.Hour, time.Hour, w.upTo(300*time.Millisecond))
		w.command("Sweep", core.ModeSweep, func(p *process) error {
			ctx, cancel := context.WithTimeout(p.ctx, patience)
			defer cancel()
			return second(p.engine.Sweep(ctx, core.SweepOptions{}))
		})
	}
}

func (w *world) plan() {
	w.command("Plan", core.ModeSweep, func(p *process) error { return second(p.engine.Sweep(p.ctx, core.SweepOptions{DryRun: true})) }).planning = true
}

func (w *world) recentRun() *run {
	if len(w.runs) == 0 {
		return nil
	}
	return w.runs[len(w.runs)-1-w.dice.IntN(min(len(w.runs), 3))]
}

func (w *world) endOne() {
	if r := w.recentRun(); r != nil && !r.client.far && !r.client.hidden {
		r.called, w.keepsCut = true, true
		for _, other := range w.runs {
			other.called = other.called || other.keeps == r || r.keeps == other
		}
		w.command("End", core.ModeSweep, func(p *process) error { return second(p.engine.End(p.ctx, r.id, core.EndOptions{})) })
	}
}

func (w *world) reconcile() {
	w.command("Reconcile", core.ModeSweep, func(p *process) error {
		return second(p.engine.Reconcile(p.ctx, core.ReconcileOptions{
			Backend: "sim:" + east, Labels: sdk.Labels{"team": "t"}, Grace: core.NoGrace, AllowUnmatched: true,
			Bound: func(context.Context, []sdk.Resource) ([]string, error) { return nil, nil },
		}))
	})
}

// releaseInModeOff asks for what is not its own. It may take only what no run holds.
func (w *world) releaseInModeOff() {
	w.command("Off", core.ModeOff, func(p *process) error {
		run, err := p.engine.Join(p.ctx, "no-such-run")
		if err != nil {
			return err
		}
		_ = run.Track(p.ctx, core.Selection{Backend: "sim:" + east, Names: []string{"a"}})
		return second(run.Release(p.ctx, core.Selection{Backend: "sim:" + east, Names: []string{"a", "b", oldName}}))
	}).off = true
}

// spoilAnOwnerFile makes a run one that is refused, for a while.
func (w *world) spoilAnOwnerFile() {
	r := w.recentRun()
	if r == nil {
		return
	}
	path := filepath.Join(w.dir, "owners", string(r.id)+".json")
	if os.Chmod(path, 0o666) != nil {
		return
	}
	w.note("run %s is unreadable", r.id)
	w.reached["unreadable run"]++
	w.unreadable, w.wasUnreadable = w.unreadable+1, true
	w.after(w.upTo(4*time.Second), func() {
		w.note("run %s is readable", r.id)
		w.unreadable--
		_ = os.Chmod(path, 0o600) // An earlier spell may have ended, and the run been forgotten.
	})
}

// intrude starts a stranger's sandbox that needs something of a live run's.
func (w *world) intrude() {
	all := w.existing(func(t *thing) bool { return t.maker != nil && !t.maker.isOver() && t.place != local && !t.isPart })
	if len(all) > 0 {
		used := pick(w.dice, all...)
		used.shared = true
		must(0, w.put(&thing{place: used.place, uses: used, Resource: sdk.Resource{Ref: sdk.Ref{Kind: sdk.Sandbox, Name: w.unique("intruder")}}}))
	}
}

// squat gives a stranger a name that an ended run lists, too late for the run to have made it.
func (w *world) squat() {
	for _, r := range w.runs {
		mayHaveTrees := r.hasTree || r.parent != nil || r.hasChild
		if r.mark == nil || r.forgotten || mayHaveTrees || time.Since(r.mark.At) <= settle {
			continue
		}
		for _, n := range slices.SortedFunc(maps.Keys(r.names), func(a, b name) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) }) {
			if strings.HasPrefix(n.name, "unmade") && w.put(&thing{place: n.place, Resource: sdk.Resource{Ref: sdk.Ref{Kind: n.kind, Name: n.name}}}) == nil {
				w.reached["squatter"]++
			}
		}
	}
}
