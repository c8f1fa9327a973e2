package core_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func nothing() {}

// nameless is a backend whose resources have no ids, like Docker's volumes.
type nameless struct {
	sdk.Backend
	sdk.Creator
	beforeRemove func()
}

func (n nameless) List(ctx context.Context, filter sdk.Filter) ([]sdk.Resource, error) {
	found, err := n.Backend.List(ctx, filter)
	for i := range found {
		found[i].ID = ""
	}
	return found, err
}

func (n nameless) RemoveByName(ctx context.Context, ref sdk.Ref) error {
	n.beforeRemove()
	return n.Backend.RemoveByName(ctx, ref)
}

func withNoIDs(beforeRemove func()) func(*core.Options) {
	return func(o *core.Options) {
		o.Backends = map[string]sdk.Opener{"files": func(ctx context.Context, request sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
			backend, description, err := filebackend.Open(ctx, request)
			creator, _ := backend.(sdk.Creator)
			return nameless{backend, creator, beforeRemove}, description, err
		}}
	}
}

// detached returns a run with no owner, whose engine has no start-up sweep.
func (p place) detached(change func(*core.Options), names ...string) *core.Run {
	p.Helper()
	beginner := p.open(core.ModeSweep)
	id, err := beginner.BeginDetached(p.Context(), 0, core.BeginOptions{Deadline: time.Now().Add(time.Hour), Backends: []core.Target{p.target()}})
	rig.Check(p, errors.Join(err, beginner.Close(p.Context())))
	run, err := p.openWith(change).Join(p.Context(), id)
	rig.Check(p, err)
	if len(names) > 0 {
		rig.Check(p, run.Track(p.Context(), p.names(names...)))
	}
	return run
}

func unchanged(*core.Options) {}

func TestAReleaseErasesNoHandOver(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	maker := p.begin(core.BeginOptions{})
	p.put("db", maker.Labels())
	releaser := p.detached(withHooks(hooked{beforeDrop: sync.OnceFunc(func() { p.close(maker) })}), "db")
	_, err := releaser.Release(t.Context(), p.names("db"))
	rig.Check(t, err)
	_, err = p.open(core.ModeSweep).End(t.Context(), releaser.ID(), core.EndOptions{})
	rig.Check(t, err)
	p.expect()
	p.awaitEmptyLedger()
}

func TestASlowRemoverTakesNoNewResourceOfThatName(t *testing.T) {
	t.Parallel()
	t.Run("made before it announces", func(t *testing.T) {
		p := newPlace(t)
		old, live := p.detached(unchanged), p.detached(unchanged)
		p.put("data", old.Labels())
		_, err := p.openWith(func(o *core.Options) {
			withNoIDs(nothing)(o)
			withHooks(hooked{beforeAnnounce: sync.OnceFunc(func() {
				p.land("data")
				p.put("data", live.Labels())
			})})(o)
		}).End(t.Context(), old.ID(), core.EndOptions{})
		rig.Check(t, err)
		p.expect("data")
	})
	t.Run("asked for after it announces", func(t *testing.T) {
		p := newPlace(t)
		old, live := p.detached(unchanged), p.detached(withNoIDs(nothing))
		p.put("data", old.Labels())
		_, err := p.openWith(withNoIDs(func() {
			p.land("data")
			brief, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			defer cancel()
			if _, err := live.Create(brief, p.target(), sdk.CreateRequest{Name: "data"}); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("during the removal, Create gave %v", err)
			}
		})).End(t.Context(), old.ID(), core.EndOptions{})
		rig.Check(t, err)
		_, err = live.Create(t.Context(), p.target(), sdk.CreateRequest{Name: "data"})
		rig.Check(t, err)
		p.expect("data")
	})
}

func TestTidyLeavesAKilledRemoversAnnouncementUntilItCanLandNoMore(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	p.put("db", nil)
	p.faults(filebackend.Faults{Hold: true, Settle: 5 * time.Second})
	arriving := p.detached(afterListings(func() { p.land("db") }))
	waysToLeaveARemoval["killed"](p)
	store := ledger.NewFiles(p.cache())
	store.Tidy(t.Context())
	if err := arriving.Track(t.Context(), p.names("db")); !errors.Is(err, core.ErrGone) {
		t.Errorf("Track gave %v", err)
	}
	rig.Eventually(t, "nothing is announced", func() bool {
		store.Tidy(t.Context())
		removals, err := store.Removals(t.Context())
		return err == nil && len(removals) == 0
	})
}

func TestATrackBehindAStuckRemoverGivesUpAndNamesIt(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	leaving := p.begin(core.BeginOptions{}, "db")
	arriving := p.detached(func(o *core.Options) { o.CallTimeout = 300 * time.Millisecond })
	p.put("db", nil)
	p.faults(filebackend.Faults{Hold: true})
	var closing sync.WaitGroup
	defer closing.Wait()
	defer p.faults(filebackend.Faults{})
	closing.Go(func() { _, _ = leaving.Close(context.WithoutCancel(t.Context())) })
	p.awaitRemovalOfDB()

	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience/2)
	defer cancel()
	err := arriving.Track(ctx, p.names("db"))
	if message := fmt.Sprint(err); ctx.Err() != nil || !strings.Contains(message, string(leaving.ID())) || !strings.Contains(message, fmt.Sprint("process ", os.Getpid())) {
		t.Errorf("Track gave %v", err)
	}
}

func (p place) hasReceipt(name string, outcome ledger.Outcome, detail string) bool {
	receipts, err := ledger.NewFiles(p.cache()).Receipts(p.Context(), core.ReceiptQuery{Name: name})
	rig.Check(p, err)
	return slices.ContainsFunc(receipts, func(r core.Receipt) bool { return r.Outcome == outcome && strings.Contains(r.Detail, detail) })
}

func TestARemovalThatWasSentHasATrueReceiptThoughItsSweepIsCutShort(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		faults  filebackend.Faults
		outcome ledger.Outcome
		detail  string
	}{
		"answered":   {filebackend.Faults{Delay: time.Second, Settle: 5 * time.Second}, core.Removed, ""},
		"unanswered": {filebackend.Faults{Hold: true}, core.Failed, "was sent"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPlace(t)
			o := p.startOwner(core.ModeSweep)
			o.do("begin", "track db")
			p.put("db", nil)
			o.kill()
			p.faults(c.faults)
			engine := p.open(core.ModeSweep)
			ctx, cancel := context.WithCancel(t.Context())
			var sweeping sync.WaitGroup
			sweeping.Go(func() { _, _ = engine.Sweep(ctx, core.SweepOptions{}) })
			p.awaitRemovalOfDB()
			cancel()
			if sweeping.Wait(); !p.hasReceipt("db", c.outcome, c.detail) {
				t.Errorf("no receipt says %s", c.outcome)
			}
		})
	}
}

func TestCloseStaysForTheReceiptOfItsStartUpSweep(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	o := p.startOwner(core.ModeSweep)
	o.do("begin", "track db")
	p.put("db", nil)
	o.kill()
	p.faults(filebackend.Faults{Delay: time.Second, Settle: 5 * time.Second})
	engine := p.open(core.ModeOn)
	_, err := engine.Begin(t.Context(), core.BeginOptions{})
	rig.Check(t, err)
	p.awaitRemovalOfDB()
	if rig.Check(t, engine.Close(t.Context())); !p.hasReceipt("db", core.Removed, "") {
		t.Error("Close returned, and no receipt says that db was removed")
	}
	p.awaitEmptyLedger()
}

// The race detector is what would object.
func TestCloseMayRaceWithTheFirstBegin(t *testing.T) {
	t.Parallel()
	for range 50 {
		engine := newPlace(t).open(core.ModeSweep)
		var beginning sync.WaitGroup
		beginning.Go(func() {
			_, _ = engine.BeginDetached(t.Context(), 0, core.BeginOptions{Deadline: time.Now().Add(time.Hour)})
		})
		rig.Check(t, engine.Close(t.Context()))
		beginning.Wait()
	}
}
