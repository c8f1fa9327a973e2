package core_test

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func TestWatchdogReapsEveryRunOfAKilledOwnerAndNoOther(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	doomed, survivor := p.startOwner(core.ModeOn), p.startOwner(core.ModeOn)
	doomed.do("begin", "track first", "begin", "track second")
	survivor.do("begin", "track live")
	for _, name := range []string{"first", "second", "live", "untracked"} {
		p.put(name, nil)
	}
	doomed.kill()
	rig.Eventually(t, "both are gone", func() bool { return !p.folder().Has("first") && !p.folder().Has("second") })
	p.expect("live", "untracked")
	survivor.kill()
	p.awaitEmptyLedger()
	p.expect("untracked")
}

func TestSweepTellsALiveOwnerFromAKilledOne(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	o, engine := p.startOwner(core.ModeSweep), p.open(core.ModeSweep)
	// The record's files go with its last name, and must come back with the next.
	o.do("begin", "track early", "release early", "track db")
	p.put("db", nil)
	for _, want := range []core.Verdict{core.Alive, core.Over} {
		runs, err := engine.Runs(t.Context())
		if err != nil || len(runs) != 1 || runs[0].Verdict != want {
			t.Fatalf("got %+v, %v; want one run that is %s", runs, err, want)
		}
		p.expect("db")
		_, err = engine.Sweep(t.Context(), core.SweepOptions{})
		rig.Check(t, err)
		o.kill()
	}
	p.expect()
	p.awaitEmptyLedger()
}

func TestWatchdogLooksAgainForACreateInFlight(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	p.faults(filebackend.Faults{Settle: 3 * time.Second})
	o := p.startOwner(core.ModeOn)
	o.do("begin", "track made", "track late")
	p.put("made", nil)
	asked := time.Now()
	o.kill()
	rig.Eventually(t, "the first reap is done", func() bool { return !p.folder().Has("made") })
	p.putAt("late", nil, asked)
	p.awaitEmptyLedger()
	p.expect()
}

func TestWatchdogRetriesWhatIsBusyForLongerThanOneCall(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	p.faults(filebackend.Faults{BusyFor: 7})
	o := p.startOwner(core.ModeOn)
	o.do("begin", "track db")
	p.put("db", nil)
	o.kill()
	p.awaitEmptyLedger()
	p.expect()
}

func TestWatchdogReapsAtADeadlineWhileTheOwnerLives(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	engine := p.open(core.ModeOn)
	lasting, err := engine.Begin(t.Context(), core.BeginOptions{})
	rig.Check(t, err)
	rig.Check(t, lasting.Track(t.Context(), p.names("lasting")))
	p.put("lasting", nil)

	p.faults(filebackend.Faults{Settle: time.Second})
	brief, err := engine.Begin(t.Context(), core.BeginOptions{Backends: []core.Target{p.target()}, Deadline: time.Now().Add(time.Second)})
	rig.Check(t, err)
	p.put("brief", brief.Labels())
	rig.Eventually(t, "the run is over and reaped", func() bool { return brief.Err() != nil && !p.folder().Has("brief") })
	if err := brief.Track(t.Context(), p.names("more")); !errors.Is(err, core.ErrEnded) || !errors.Is(brief.Err(), core.ErrPastDue) {
		t.Errorf("Track gave %v and Err %v", err, brief.Err())
	}
	p.expect("lasting")
	rig.Check(t, engine.Close(t.Context()))
	p.awaitEmptyLedger()
}

func TestWatchdogSettlesAnAbortedRunWhileTheOwnerGoesOn(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	p.faults(filebackend.Faults{Settle: 3 * time.Second})
	run, err := p.open(core.ModeOn).Begin(t.Context(), core.BeginOptions{Backends: []core.Target{p.target()}})
	rig.Check(t, err)
	report, err := run.Abort(t.Context())
	if err != nil || report.Runs[0].Reason != "settling" {
		t.Fatalf("got %+v, %v", report, err)
	}
	p.put("late", run.Labels())
	p.awaitEmptyLedger()
	p.expect()
}

func TestBeginNamesTheFixWhenNoWatchdogCanServe(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	options := p.options(core.ModeOn)
	options.Backends = map[string]sdk.Opener{"unheard-of": filebackend.Open}
	engine, err := core.Open(t.Context(), options)
	rig.Check(t, err)
	defer engine.Close(t.Context())
	if _, err := engine.Begin(t.Context(), core.BeginOptions{}); err == nil || !strings.Contains(err.Error(), "core.Init") {
		t.Errorf("got %v", err)
	}
	if files := p.ledgerFiles(); len(files) > 0 {
		t.Errorf("left %q", files)
	}
}

func TestTheFirstRunSweepsWhatEarlierOwnersLeft(t *testing.T) {
	t.Parallel()
	for _, mode := range []core.Mode{core.ModeOn, core.ModeSweep} {
		p := newPlace(t)
		o := p.startOwner(core.ModeSweep)
		o.do("begin", "track left")
		p.put("left", nil)
		o.kill()

		p.faults(filebackend.Faults{Hold: true})
		engine := p.open(mode)
		_, err := engine.Begin(t.Context(), core.BeginOptions{})
		rig.Check(t, err)
		rig.Eventually(t, "the sweep is under way", func() bool { return p.folder().Calls("remove", "left") > 0 })
		if mode == core.ModeOn {
			rig.Check(t, engine.Close(t.Context())) // It does not wait, and the watchdog takes over.
		}
		p.faults(filebackend.Faults{})
		rig.Eventually(t, "it is swept", func() bool { return !p.folder().Has("left") })
	}
}

func TestModeOffWritesNothing(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	engine := p.open("OFF")
	run, err := engine.Begin(t.Context(), core.BeginOptions{})
	rig.Check(t, err)
	rig.Check(t, run.Track(t.Context(), p.names("released", "left")))
	p.put("released", nil)
	p.put("left", nil)
	_, err = run.Release(t.Context(), p.names("released"))
	rig.Check(t, err)
	if _, err := engine.Sweep(t.Context(), core.SweepOptions{}); !errors.Is(err, core.ErrOff) {
		t.Errorf("Sweep gave %v", err)
	}
	rig.Check(t, engine.Close(t.Context()))
	p.expect("left")
	if _, err := os.Stat(p.cache()); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the cache folder: %v", err)
	}
}
