package core_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// overtakenBySweep opens an engine that, whenever it ends a run, finds that a sweep has done the removing.
// If receipts lag, the sweep has yet to write them.
func (p place) overtakenBySweep(receiptsLag bool) *core.Engine {
	removed, mayTell := make(chan struct{}), make(chan struct{})
	hasRemoved, letTell := sync.OnceFunc(func() { close(removed) }), sync.OnceFunc(func() { close(mayTell) })
	sweeper := p.openWith(withHooks(hooked{beforeReceipts: func() { hasRemoved(); <-mayTell }}))
	var sweeping sync.WaitGroup
	p.Cleanup(func() { letTell(); sweeping.Wait() })
	sweep := func() {
		sweeping.Go(func() {
			defer hasRemoved()
			if _, err := sweeper.Sweep(context.Background(), core.SweepOptions{}); err != nil {
				p.Error(err)
			}
		})
		if <-removed; !receiptsLag {
			letTell()
			sweeping.Wait()
		}
	}
	var isMarked atomic.Bool
	return p.openWith(withHooks(hooked{
		afterUpdate: func(run ledger.Run) {
			if run.Ended != nil && !isMarked.Swap(true) {
				sweep()
			}
		},
		afterRemovals: func() {
			if isMarked.Load() {
				letTell()
			}
		},
	}))
}

func fatesIn(records []core.RecordResult) string {
	var fates []string
	for _, record := range records {
		for _, result := range record.Resources {
			if result.Outcome != core.AlreadyGone {
				fates = append(fates, result.Name+" "+string(result.Outcome))
			}
		}
	}
	return fmt.Sprint(fates)
}

func TestLeftoversAreWholeWhoeverRemovesThem(t *testing.T) {
	t.Parallel()
	for when, receiptsLag := range map[string]bool{"after the sweep": false, "before its receipts": true} {
		t.Run(when, func(t *testing.T) {
			t.Parallel()
			p := newPlace(t)
			run, err := p.overtakenBySweep(receiptsLag).Begin(t.Context(), core.BeginOptions{Backends: []core.Target{p.target()}})
			rig.Check(t, err)
			rig.Check(t, run.Track(t.Context(), p.names("tidied", "leaked")))
			p.put("tidied", nil)
			p.put("leaked", nil)
			p.put("bystander", nil)
			_, err = run.Release(t.Context(), p.names("tidied"))
			rig.Check(t, err)
			if own := fatesIn(p.close(run).Runs); own != "[]" {
				t.Errorf("the sweep left the owner %s", own)
			}
			if fates := fatesIn(run.Leftovers()); fates != "[leaked removed]" {
				t.Errorf("the leftovers are %s", fates)
			}
			p.expect("bystander")
		})
	}
}

func TestLeftoversOfAnEndAreWholeWhoeverRemovesThem(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	id := p.begin(core.BeginOptions{}).ID()
	p.put("leaked", sdk.Labels{sdk.LabelRun: string(id)})
	ender, called := p.overtakenBySweep(false), time.Now()
	report, err := ender.End(t.Context(), id, core.EndOptions{})
	rig.Check(t, err)
	if own, all := fatesIn(report.Runs), fatesIn(ender.Leftovers(t.Context(), id, called, report)); own != "[]" || all != "[leaked removed]" {
		t.Errorf("End did %s, and the leftovers are %s", own, all)
	}
	if again := fatesIn(ender.Leftovers(t.Context(), id, time.Now().Add(time.Second), core.Report{})); again != "[]" {
		t.Errorf("a later End would tell of %s", again)
	}
}

func TestLeftoversNameTheKeeperWhoeverAppointsIt(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	engine := p.overtakenBySweep(false)
	run, err := engine.Begin(t.Context(), core.BeginOptions{Backends: []core.Target{p.target()}, Linger: time.Hour})
	rig.Check(t, err)
	p.put("db", sdk.Labels{sdk.LabelRun: string(run.ID())})
	p.close(run)
	runs, err := ledger.NewFiles(p.cache()).Runs(t.Context(), ledger.Query{})
	if rig.Check(t, err); len(runs) != 1 || runs[0].Keeps == nil {
		t.Fatalf("the runs are %+v", runs)
	}
	leftovers := run.Leftovers()
	if fates := fatesIn(leftovers); fates != "[db spared]" {
		t.Errorf("the leftovers are %s", fates)
	}
	for _, record := range leftovers {
		if record.Keeper != runs[0].ID || !record.KeptUntil.Equal(runs[0].Deadline) {
			t.Errorf("%+v does not name the keeper, %s", record, runs[0].ID)
		}
	}
	p.expect("db")
}
