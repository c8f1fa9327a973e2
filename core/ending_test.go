package core_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
	"github.com/reaper/reaper/internal/flock"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// openWith opens an engine with no watchdog, and with some options changed.
func (p place) openWith(change func(*core.Options)) *core.Engine {
	p.Helper()
	options := p.options(core.ModeSweep)
	change(&options)
	engine, err := core.Open(p.Context(), options)
	rig.Check(p, err)
	p.Cleanup(func() { _ = engine.Close(context.Background()) })
	return engine
}

// withTrees has a second folder of the file-backed backend stand for process trees.
func withTrees(o *core.Options) {
	o.Backends = map[string]sdk.Opener{"files": filebackend.Open, "process": filebackend.Open}
}

// force ends a run that is stuck, and checks that it is given up.
func (p place) force(run *core.Run) {
	p.Helper()
	report, err := p.open(core.ModeSweep).End(p.Context(), run.ID(), core.EndOptions{Force: true})
	if err != nil || report.Runs[0].Outcome != "cleaned" {
		p.Errorf("got %+v, %v", report, err)
	}
}

// afterRemoving returns a Progress that makes a sandbox the moment that another has gone.
func (p place) afterRemoving(gone, made string, labels sdk.Labels) func(core.ResourceResult) {
	var once sync.Once
	return func(result core.ResourceResult) {
		if result.Name != gone {
			return
		}
		once.Do(func() {
			if _, err := p.folder().Put(sdk.Resource{Ref: sdk.Ref{Name: made}, Labels: labels}); err != nil {
				p.Error(err)
			}
		})
	}
}

// In another PID namespace, a free lock is proof of death.
func TestARunThatNobodyRefersToKeepsItsLock(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	o := p.startOwner(core.ModeSweep)
	o.do("begin", "track db", "drop")
	locks, err := filepath.Glob(filepath.Join(p.cache(), "owners", "*.lock"))
	if err != nil || len(locks) != 1 {
		t.Fatalf("got %q, %v", locks, err)
	}
	if held, _, err := flock.Probe(locks[0]); !held {
		t.Errorf("the lock of a live owner is free (%v)", err)
	}
}

// collectGarbage gives background work time to let go of what it refers to, and finalizers to run.
func collectGarbage() {
	for range 20 {
		finalized := make(chan struct{})
		runtime.SetFinalizer(new([64]byte), func(*[64]byte) { close(finalized) })
		runtime.GC()
		<-finalized
	}
}

func TestANameIsFreeOnceItsResourceIsRemoved(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	p.faults(filebackend.Faults{Settle: 2 * time.Second})
	engine := p.openWith(func(o *core.Options) { o.Progress = p.afterRemoving("db", "db", nil) })
	run, err := engine.Begin(t.Context(), core.BeginOptions{})
	rig.Check(t, err)
	rig.Check(t, run.Track(t.Context(), p.names("db")))
	p.put("db", nil)
	_, err = run.Abort(t.Context())
	rig.Check(t, err)
	p.expect("db")
	p.awaitEmptyLedger()
}

func TestWhatATreeCreatesUntilItIsKilledIsRemoved(t *testing.T) {
	t.Parallel()
	p, trees := newPlace(t), newPlace(t)
	p.faults(filebackend.Faults{Settle: 2 * time.Second})
	owner := p.openWith(withTrees)
	run, err := owner.Begin(t.Context(), core.BeginOptions{Backends: []core.Target{p.target(), core.Target("process:" + trees.folder())}})
	rig.Check(t, err)
	trees.put("tree", run.Labels())
	trees.faults(filebackend.Faults{Stuck: map[string]bool{"tree": true}})
	if _, err := run.Abort(t.Context()); err == nil {
		t.Fatal("Abort succeeded")
	}

	p.put("made-since", run.Labels())
	trees.faults(filebackend.Faults{})
	sweeper := p.openWith(func(o *core.Options) {
		withTrees(o)
		o.Progress = p.afterRemoving("made-since", "in-flight", run.Labels())
	})
	_, err = sweeper.Sweep(t.Context(), core.SweepOptions{})
	rig.Check(t, err)
	trees.expect()
	p.expect()
	p.awaitEmptyLedger()
}

func TestForceForgetsALiveOwnersRunOnlyIfItIsStuck(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	run, stuck := p.begin(core.BeginOptions{}, "db"), p.begin(core.BeginOptions{}, "stuck")
	p.put("db", nil)
	p.put("stuck", nil)
	p.faults(filebackend.Faults{Stuck: map[string]bool{"stuck": true}})
	engine := p.open(core.ModeSweep)
	for _, id := range []core.RunID{run.ID(), stuck.ID()} {
		_, err := engine.End(t.Context(), id, core.EndOptions{Force: true})
		rig.Check(t, err)
	}
	p.put("straggler", run.Labels())
	p.close(run)
	if runs, err := engine.Runs(t.Context()); err != nil || len(runs) > 0 {
		t.Errorf("the ledger has %+v, %v", runs, err)
	}
	p.close(stuck) // On Windows, a lock file stays until its holder lets go.
	p.expect("stuck")
	p.awaitEmptyLedger()
}

func TestAForeignRunEndedFromOutsideKeepsItsRecordWhileItsOwnerLives(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	o := p.startOwner(core.ModeOff)
	process, err := liveness.Identify(o.cmd.Process.Pid)
	rig.Check(t, err)
	stem := filepath.Join(p.cache(), "runs", "theirs")
	rig.Check(t, os.MkdirAll(filepath.Dir(stem), 0o700))
	record := fmt.Appendf(nil, `{"pid":%d,"startedIso":%q,"backend":"files"}`, process.PID, process.Started.Format(time.RFC3339Nano))
	rig.Check(t, os.WriteFile(stem+".json", record, 0o600))
	create := func(name string) {
		rig.Check(t, os.WriteFile(stem+".sandboxes", []byte(name+"\n"), 0o600))
		p.put(name, nil)
	}
	engine := p.openWith(func(o *core.Options) {
		o.Backends = map[string]sdk.Opener{"files": func(ctx context.Context, request sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
			request.Target = string(p.folder())
			return filebackend.Open(ctx, request)
		}}
	})
	create("first")
	_, err = engine.End(t.Context(), "theirs", core.EndOptions{})
	rig.Check(t, err)
	p.expect()

	create("second")
	o.kill()
	_, err = engine.Sweep(t.Context(), core.SweepOptions{})
	rig.Check(t, err)
	p.expect()
	p.awaitEmptyLedger()
}

func TestExtendTakesADeadlineThatHasOnlyJustPassed(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	id, engine := p.begin(core.BeginOptions{}, "db").ID(), p.open(core.ModeSweep)
	p.put("db", nil)
	sweep := func() {
		_, err := engine.Sweep(t.Context(), core.SweepOptions{})
		rig.Check(t, err)
	}
	for _, mistake := range []time.Time{{}, time.Now().Add(-time.Minute)} {
		if err := engine.Extend(t.Context(), id, mistake); !errors.Is(err, core.ErrInvalid) {
			t.Errorf("%s gave %v", mistake, err)
		}
	}
	sweep()
	p.expect("db")
	rig.Check(t, engine.Extend(t.Context(), id, time.Now()))
	sweep()
	p.expect()
}

func TestWhatIsDisownedStaysHoweverItsEndpointIsSpelled(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	p.faults(filebackend.Faults{Identity: "one"})
	run := p.begin(core.BeginOptions{}, "kept", "other")
	p.put("kept", nil)
	p.put("other", nil)
	_, err := run.Disown(t.Context(), core.Selection{Backend: p.target() + "/.", Names: []string{"kept"}})
	rig.Check(t, err)
	p.close(run)
	p.expect("kept")
}

func TestATreeThatGoesAtTheSecondLookCouldCreateUntilThen(t *testing.T) {
	t.Parallel()
	p, trees := newPlace(t), newPlace(t)
	trees.faults(filebackend.Faults{Settle: 10 * time.Millisecond, Stuck: map[string]bool{"tree": true}})
	var wentAt time.Time
	engine := p.openWith(func(o *core.Options) {
		withTrees(o)
		o.Progress = func(result core.ResourceResult) {
			if result.Outcome == core.Failed {
				trees.faults(filebackend.Faults{})
			} else if result.Name == "tree" {
				wentAt = time.Now()
			}
		}
	})
	id, err := engine.BeginDetached(t.Context(), 0, core.BeginOptions{
		Deadline: time.Now().Add(time.Hour), Backends: []core.Target{p.target(), core.Target("process:" + trees.folder())},
	})
	rig.Check(t, err)
	trees.put("tree", sdk.Labels{sdk.LabelRun: string(id)})
	// The end of this one is what calls for a second look.
	trees.put("other", sdk.Labels{sdk.LabelRun: string(id)})
	_, err = engine.End(t.Context(), id, core.EndOptions{})
	rig.Check(t, err)
	trees.expect()
	run, err := ledger.NewFiles(p.cache()).Get(t.Context(), id)
	if rig.Check(t, err); wentAt.IsZero() || run.Ended.TreesEnded.Before(wentAt) {
		t.Errorf("the tree went at %s, but the mark is %+v", wentAt, run.Ended)
	}
}
