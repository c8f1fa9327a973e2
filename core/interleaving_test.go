package core_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// These tests put one step between two others, where chance seldom would.

func beforeTheFirstMark(happen func()) func(*core.Options) {
	return withHooks(hooked{beforeUpdate: sync.OnceFunc(happen)})
}

// listed is a backend at which something happens just after each of the first listings.
type listed struct {
	sdk.Backend
	after chan func()
}

func (l listed) List(ctx context.Context, filter sdk.Filter) ([]sdk.Resource, error) {
	select {
	case happen := <-l.after:
		defer happen()
	default:
	}
	return l.Backend.List(ctx, filter)
}

func afterListings(happenings ...func()) func(*core.Options) {
	after := make(chan func(), len(happenings))
	for _, happen := range happenings {
		after <- happen
	}
	return func(options *core.Options) {
		options.Backends = map[string]sdk.Opener{"files": func(ctx context.Context, request sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
			backend, description, err := filebackend.Open(ctx, request)
			return listed{backend, after}, description, err
		}}
	}
}

// land removes a sandbox as a request does that nobody waits for any more.
func (p place) land(name string) {
	p.faults(filebackend.Faults{})
	backend, _, err := filebackend.Open(p.Context(), sdk.OpenRequest{Target: string(p.folder())})
	rig.Check(p, err)
	rig.Check(p, backend.RemoveByName(p.Context(), sdk.Ref{Kind: sdk.Sandbox, Name: name}))
}

func (p place) awaitRemovalOfDB() {
	rig.Eventually(p, "the removal is under way", func() bool { return p.folder().Calls("remove", "db") > 0 })
}

// beginTracker also returns a way to start a Track of db, which returns once that waits for a removal.
func (p place) beginTracker() (*core.Run, func(context.Context) (result chan error)) {
	var looks atomic.Int32
	engine := p.openWith(withHooks(hooked{afterRemovals: func() { looks.Add(1) }}))
	run, err := engine.Begin(p.Context(), core.BeginOptions{})
	rig.Check(p, err)
	return run, func(ctx context.Context) chan error {
		before, result := looks.Load(), make(chan error, 1)
		go func() { result <- run.Track(ctx, p.names("db")) }()
		rig.Eventually(p, "Track has looked twice, or returned", func() bool { return looks.Load() > before+1 || len(result) > 0 })
		return result
	}
}

func TestATrackThatRacesWithARemovalIsTold(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	leaving := p.begin(core.BeginOptions{}, "db")
	_, startTrack := p.beginTracker()
	p.put("db", nil)
	p.faults(filebackend.Faults{Hold: true})
	var closing sync.WaitGroup
	defer closing.Wait()
	closing.Go(func() { _, _ = leaving.Close(t.Context()) })
	p.awaitRemovalOfDB()

	brief, cancel := context.WithCancel(t.Context())
	given := startTrack(brief)
	cancel()
	if err := <-given; !errors.Is(err, context.Canceled) {
		t.Errorf("while the removal lasts, Track gave %v", err)
	}
	told := startTrack(t.Context())
	p.faults(filebackend.Faults{})
	if err := <-told; !errors.Is(err, core.ErrGone) {
		t.Errorf("after the removal, Track gave %v", err)
	}
}

func TestATrackThatRacesWithItsOwnRunsReleaseStillCoversTheName(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	run, startTrack := p.beginTracker()
	rig.Check(t, run.Track(t.Context(), p.names("db")))
	p.put("db", nil)
	p.faults(filebackend.Faults{Hold: true})
	var releasing sync.WaitGroup
	releasing.Go(func() { _, _ = run.Release(t.Context(), p.names("db")) })
	p.awaitRemovalOfDB()
	told := startTrack(t.Context())
	p.faults(filebackend.Faults{})
	if err := <-told; !errors.Is(err, core.ErrGone) {
		t.Errorf("Track gave %v", err)
	}
	releasing.Wait()
	p.put("db", nil)
	p.close(run)
	p.expect()
}

// Each of these sends a removal of db, and does not stay for the answer.
var waysToLeaveARemoval = map[string]func(place){
	"timed out": func(p place) {
		run, err := p.openWith(func(o *core.Options) { o.CallTimeout = time.Second }).Begin(p.Context(), core.BeginOptions{})
		rig.Check(p, err)
		rig.Check(p, run.Track(p.Context(), p.names("db")))
		if _, err := run.Release(p.Context(), p.names("db")); err == nil {
			p.Fatal("Release succeeded")
		}
	},
	"cancelled": func(p place) {
		run := p.begin(core.BeginOptions{}, "db")
		ctx, cancel := context.WithCancel(p.Context())
		var releasing sync.WaitGroup
		releasing.Go(func() { _, _ = run.Release(ctx, p.names("db")) })
		p.awaitRemovalOfDB()
		cancel()
		releasing.Wait()
	},
	"killed": func(p place) {
		o := p.startOwner(core.ModeSweep)
		o.do("begin", "track db")
		fmt.Fprintln(o.orders, "release db")
		p.awaitRemovalOfDB()
		o.kill()
	},
}

func TestATrackIsToldOfARemovalThatLandsAfterItsSenderHasLeft(t *testing.T) {
	t.Parallel()
	for way, leave := range waysToLeaveARemoval {
		for when, want := range map[string]error{"before the Track": nil, "during the Track": core.ErrGone} {
			t.Run(way+", "+when, func(t *testing.T) {
				t.Parallel()
				p := newPlace(t)
				p.put("db", nil)
				p.faults(filebackend.Faults{Hold: true, Settle: 5 * time.Second})
				// A joined run has no start-up sweep, which would finish the removal.
				beginner := p.open(core.ModeSweep)
				id, err := beginner.BeginDetached(t.Context(), 0, core.BeginOptions{Deadline: time.Now().Add(time.Hour)})
				rig.Check(t, errors.Join(err, beginner.Close(t.Context())))
				land := sync.OnceFunc(func() { p.land("db") })
				arriving, err := p.openWith(afterListings(land)).Join(t.Context(), id)
				rig.Check(t, err)

				if leave(p); want == nil {
					land()
				}
				if err := arriving.Track(t.Context(), p.names("db")); !errors.Is(err, want) {
					t.Errorf("Track gave %v, want %v", err, want)
				}
				p.expect()
			})
		}
	}
}

func TestATrackWaitsAnewForASecondRemovalThatGotNoAnswer(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	p.put("db", nil)
	store, id := ledger.NewFiles(p.cache()), p.begin(core.BeginOptions{}).ID()
	abandon := func(remover string) {
		run, err := store.Get(t.Context(), id)
		rig.Check(t, err)
		removal := ledger.Removal{Remover: remover, Place: run.Records[0], Resources: []sdk.Resource{{Ref: sdk.Ref{Kind: sdk.Sandbox, Name: "db"}}}}
		rig.Check(t, store.Abandon(t.Context(), removal, time.Minute))
	}
	abandon("first")
	arriving, err := p.openWith(afterListings(func() { abandon("second") }, func() { p.land("db") })).Join(t.Context(), id)
	rig.Check(t, err)
	if err := arriving.Track(t.Context(), p.names("db")); !errors.Is(err, core.ErrGone) {
		t.Errorf("Track gave %v", err)
	}
}

func TestAChildThatBeginsAsItsParentEndsIsMarkedBeforeAnythingGoes(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	parent := p.begin(core.BeginOptions{}, "parent")
	p.put("parent", nil)
	var child *core.Run
	var order []string
	ender := p.openWith(func(options *core.Options) {
		beforeTheFirstMark(func() {
			child = p.begin(core.BeginOptions{Parent: parent.ID()}, "child")
			p.put("child", nil)
		})(options)
		options.Progress = func(result core.ResourceResult) { order = append(order, result.Name) }
	})
	_, err := ender.End(t.Context(), parent.ID(), core.EndOptions{})
	rig.Check(t, err)
	p.expect()
	if err := child.Track(t.Context(), p.names("more")); !errors.Is(err, core.ErrEnded) || fmt.Sprint(order) != "[child parent]" {
		t.Errorf("removed %q, and then the child's Track gave %v", order, err)
	}
}

func TestATrackThatASweepOvertakesAtTheDeadlineIsPastDue(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	sweeper, files := p.open(core.ModeSweep), ledger.NewFiles(p.cache())
	awaitMark := func(id ledger.RunID) {
		rig.Eventually(t, "a sweep has ended the run", func() bool {
			_, sweepErr := sweeper.Sweep(t.Context(), core.SweepOptions{})
			run, err := files.Get(t.Context(), id)
			rig.Check(t, errors.Join(sweepErr, err))
			return run.Ended != nil
		})
	}
	engine := p.openWith(withHooks(hooked{beforeAdd: awaitMark}))
	run, err := engine.Begin(t.Context(), core.BeginOptions{Backends: []core.Target{p.target()}, Deadline: time.Now().Add(time.Second)})
	if err == nil {
		err = run.Track(t.Context(), p.names("db"))
	}
	if !errors.Is(err, core.ErrPastDue) {
		t.Errorf("got %v", err)
	}
}

func TestALapsedRunThatRenewsBeforeItIsMarkedStays(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	// The run has the owner of a real one, as another machine would show it.
	store := ledger.NewFiles(p.cache())
	live := p.begin(core.BeginOptions{})
	far, err := store.Get(t.Context(), live.ID())
	rig.Check(t, err)
	p.close(live)
	far.ID, far.Host, far.Owner.Boot, far.Lease, far.Records = "far", "elsewhere", "another", time.Hour, nil
	rig.Check(t, store.Create(t.Context(), far))
	lapse := func() {
		_, err := store.Update(t.Context(), far.ID, func(run *ledger.Run) error {
			run.Renewed = time.Now().Add(-2 * time.Hour)
			return nil
		})
		rig.Check(t, err)
	}
	sweeper := p.openWith(beforeTheFirstMark(func() { _ = store.Renew(t.Context(), far.ID) }))
	for _, want := range []ledger.Outcome{core.Kept, core.Reaped} {
		lapse()
		if report, err := sweeper.Sweep(t.Context(), core.SweepOptions{}); err != nil || len(report.Runs) != 1 || report.Runs[0].Outcome != want {
			t.Fatalf("got %+v, %v; want %s", report, err, want)
		}
	}
}

func TestEverySweepCountsTheSettleTimeFromTheEndOfTheTree(t *testing.T) {
	t.Parallel()
	for name, goneAlready := range map[string]bool{"this sweep ends it": false, "a killed sweep has ended it": true} {
		t.Run(name, func(t *testing.T) {
			p, trees := newPlace(t), newPlace(t)
			p.faults(filebackend.Faults{Settle: time.Hour})
			beginner := p.openWith(withTrees)
			id, err := beginner.BeginDetached(t.Context(), 0, core.BeginOptions{
				Deadline: time.Now().Add(time.Hour), Backends: []core.Target{p.target(), core.Target("process:" + trees.folder())},
			})
			rig.Check(t, errors.Join(err, beginner.Close(t.Context())))
			if !goneAlready {
				trees.put("tree", sdk.Labels{sdk.LabelRun: string(id)})
			}
			_, err = ledger.NewFiles(p.cache()).Update(t.Context(), id, func(run *ledger.Run) error {
				yesterday := time.Now().Add(-24 * time.Hour)
				run.Ended = &ledger.Ending{At: yesterday, Quiet: yesterday, Reason: ledger.OwnerDead}
				return nil
			})
			rig.Check(t, err)

			sweeper := p.openWith(withTrees)
			for range 3 {
				_, err := sweeper.Sweep(t.Context(), core.SweepOptions{})
				rig.Check(t, err)
				p.expect()
				p.put("late", sdk.Labels{sdk.LabelRun: string(id)})
			}
			trees.expect()
		})
	}
}
