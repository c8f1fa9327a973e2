package core_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func TestCloseReapsNamesLabelsAndSelectorsAndNothingElse(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	run := p.begin(core.BeginOptions{}, "named", "never-made", "kept", "reused", "disowned")
	rig.Check(t, run.Track(t.Context(), core.Selection{Backend: p.target(), Labels: sdk.Labels{"team": "a", "env": "ci"}}))
	p.put("named", nil)
	p.put("labelled", run.Labels())
	p.put("selected", sdk.Labels{"team": "a", "env": "ci", "more": "x"})
	p.put("half-selected", sdk.Labels{"team": "a"})
	p.put("kept", sdk.Labels{sdk.LabelKeep: ""})
	p.put("reused", sdk.Labels{"dev.rightsize.reuse": "1f"})
	p.put("disowned", run.Labels())
	_, err := run.Disown(t.Context(), p.names("disowned"))
	rig.Check(t, err)

	p.close(run)
	p.expect("half-selected", "kept", "reused", "disowned")
	if files := p.ledgerFiles(); len(files) > 0 {
		t.Errorf("left %q", files)
	}
	if err := run.Track(t.Context(), p.names("late")); !errors.Is(err, core.ErrEnded) {
		t.Errorf("Track after Close gave %v", err)
	}
}

func TestReleaseRemovesOnlyWhatTheRunCovers(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	run := p.begin(core.BeginOptions{}, "ours", "later")
	for _, name := range []string{"ours", "later", "theirs"} {
		p.put(name, nil)
	}
	results, err := run.Release(t.Context(), p.names("ours", "theirs"))
	if err != nil || len(results) != 2 || results[0].Outcome != "removed" || results[1].Reason != "not-covered" {
		t.Fatalf("got %+v, %v", results, err)
	}
	p.expect("later", "theirs")
	p.put("ours", nil) // Someone else's now.
	p.close(run)
	p.expect("ours", "theirs")
}

func TestWhatIsOlderThanTheRunGoesOnlyIfAdopted(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	p.putAt("users-db", nil, time.Now().Add(-24*time.Hour))
	p.putAt("adopted", nil, time.Now().Add(-24*time.Hour))
	run := p.begin(core.BeginOptions{}, "users-db")
	rig.Check(t, run.Track(t.Context(), core.Selection{Backend: p.target(), Names: []string{"adopted"}, Adopt: true}))
	p.close(run)
	p.expect("users-db")
	p.awaitEmptyLedger()
}

func TestANamesakeMadeAfterTheEndOrARestartStays(t *testing.T) {
	t.Parallel()
	now := time.Now()
	for name, ending := range map[string]ledger.Ending{
		"the end":   {At: now.Add(-20 * time.Second), Reason: ledger.OwnerDead},
		"a restart": {At: now, Reason: ledger.OwnerDead, Rebooted: now.Add(-20 * time.Second)},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlace(t)
			run := p.begin(core.BeginOptions{}, "before", "after", "labelled")
			p.putAt("before", nil, now.Add(-21*time.Second))
			p.putAt("after", nil, now.Add(-10*time.Second))
			p.putAt("labelled", run.Labels(), now.Add(-10*time.Second))
			_, err := ledger.NewFiles(p.cache()).Update(t.Context(), run.ID(), func(stored *ledger.Run) error {
				stored.Ended = &ending
				return nil
			})
			rig.Check(t, err)
			p.close(run)
			p.expect("after")
		})
	}
}

func TestWhatIsLabelledAsAnotherHostsStays(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	run := p.begin(core.BeginOptions{}, "box")
	p.put("box", sdk.Labels{sdk.LabelRun: "0123", sdk.LabelHost: "elsewhere"})
	p.close(run)
	p.expect("box")
}

func TestTheLastRunToEndRemovesWhatIsShared(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	first := p.begin(core.BeginOptions{})
	p.putAt("shared", first.Labels(), time.Now().Add(-time.Hour))
	second := p.begin(core.BeginOptions{}, "shared")
	p.close(first)
	p.expect("shared")
	p.close(second)
	p.expect()
}

func TestRunsThatShareAResourceAndCloseAtOnceRemoveIt(t *testing.T) {
	t.Parallel()
	for range 20 {
		p := newPlace(t)
		runs := []*core.Run{p.begin(core.BeginOptions{}, "shared"), p.begin(core.BeginOptions{}, "shared")}
		p.put("shared", runs[0].Labels())
		var closing sync.WaitGroup
		for _, run := range runs {
			closing.Go(func() { _, _ = run.Close(t.Context()) })
		}
		closing.Wait()
		p.expect()
		p.awaitEmptyLedger()
	}
}

func TestAParentTakesItsDescendantsAndAChildTakesNothing(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	parent := p.begin(core.BeginOptions{}, "parent")
	child := p.begin(core.BeginOptions{Parent: parent.ID()}, "child")
	grandchild := p.begin(core.BeginOptions{Parent: child.ID()}, "grandchild")
	sibling := p.begin(core.BeginOptions{Parent: parent.ID()}, "sibling")
	p.begin(core.BeginOptions{Parent: "not-in-the-ledger"}, "orphan")
	for _, name := range []string{"parent", "child", "grandchild", "sibling", "orphan"} {
		p.put(name, nil)
	}
	p.close(sibling)
	p.expect("parent", "child", "grandchild", "orphan")
	p.close(parent)
	p.expect("orphan")

	if err := grandchild.Track(t.Context(), p.names("more")); !errors.Is(err, core.ErrEnded) {
		t.Errorf("Track under an ended parent gave %v", err)
	}
	if _, err := p.open(core.ModeSweep).Begin(t.Context(), core.BeginOptions{Parent: child.ID()}); !errors.Is(err, core.ErrEnded) {
		t.Errorf("Begin under an ended parent gave %v", err)
	}
}

func TestTheAmbientRunIsTheParentUnlessThatIsDeclined(t *testing.T) {
	p := newPlace(t)
	parent := p.begin(core.BeginOptions{})
	t.Setenv("REAPER_RUN", string(parent.ID()))
	p.begin(core.BeginOptions{}, "child")
	p.begin(core.BeginOptions{NoParent: true}, "apart")
	p.put("child", nil)
	p.put("apart", nil)
	p.close(parent)
	p.expect("apart")
}

func TestARunEndedFromOutsideStaysUntilItsOwnerCanCreateNoMore(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	run := p.begin(core.BeginOptions{}, "db")
	p.put("db", nil)
	_, err := p.open(core.ModeSweep).End(t.Context(), run.ID(), core.EndOptions{})
	rig.Check(t, err)
	p.expect()
	p.put("straggler", run.Labels())
	p.close(run)
	p.expect()
	p.awaitEmptyLedger()
}

func TestOneFailureStopsNothingElseAndStaysListed(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	run := p.begin(core.BeginOptions{}, "a", "stuck", "z")
	for _, name := range []string{"a", "stuck", "z"} {
		p.put(name, nil)
	}
	p.faults(filebackend.Faults{Stuck: map[string]bool{"stuck": true}, BusyFor: 2})
	if report, err := run.Close(t.Context()); err == nil || report.Runs[0].Outcome != "incomplete" {
		t.Fatalf("got %+v, %v", report, err)
	}
	p.expect("stuck")
	if busy := p.folder().Calls("remove", "a"); busy < 3 {
		t.Errorf("a busy removal was tried %d times", busy)
	}
	p.faults(filebackend.Faults{})
	_, err := p.open(core.ModeSweep).Sweep(t.Context(), core.SweepOptions{})
	rig.Check(t, err)
	p.expect()
	p.awaitEmptyLedger()
}

func TestCloseWithACancelledContextStillEndsTheRun(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	run, err := p.open(core.ModeOn).Begin(t.Context(), core.BeginOptions{})
	rig.Check(t, err)
	rig.Check(t, run.Track(t.Context(), p.names("db")))
	p.put("db", nil)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := run.Close(cancelled); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	p.awaitEmptyLedger()
	p.expect()
}

func TestNothingIsTouchedAtAnEndpointWhoseIdentityChanged(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	p.faults(filebackend.Faults{Identity: "first"})
	run := p.begin(core.BeginOptions{}, "db")
	p.faults(filebackend.Faults{Identity: "second"})
	p.put("db", nil)
	if _, err := run.Close(t.Context()); err == nil {
		t.Error("Close succeeded")
	}
	p.force(run)
	p.expect("db")
	p.awaitEmptyLedger()
}

func TestManyGoroutinesShareARun(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	run := p.begin(core.BeginOptions{})
	failures := make([]error, 24)
	var working sync.WaitGroup
	for i := range failures {
		working.Go(func() {
			name := fmt.Sprint("box-", i)
			if _, failures[i] = run.Create(t.Context(), p.target(), sdk.CreateRequest{Name: name}); i > 0 && failures[i] == nil {
				_, failures[i] = run.Release(t.Context(), p.names(name))
			}
		})
	}
	working.Wait()
	rig.Check(t, errors.Join(failures...))
	p.expect("box-0")
	p.close(run)
	p.expect()
}

func TestTheAmbientLeaseIsWrittenAsTheFlagIs(t *testing.T) {
	p := newPlace(t)
	t.Setenv("REAPER_LEASE", "2d")
	stored, err := ledger.NewFiles(p.cache()).Get(t.Context(), p.begin(core.BeginOptions{}).ID())
	if err != nil || stored.Lease != 48*time.Hour {
		t.Errorf("the lease is %s (%v)", stored.Lease, err)
	}
	t.Setenv("REAPER_LEASE", "90")
	if _, err := p.open(core.ModeSweep).Begin(t.Context(), core.BeginOptions{}); !errors.Is(err, core.ErrInvalid) {
		t.Errorf("a lease with no unit gave %v", err)
	}
}

func TestWrongCallsAreInvalid(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	run := p.begin(core.BeginOptions{})
	for name, selection := range map[string]core.Selection{
		"nothing":          {Backend: p.target()},
		"no backend":       {Names: []string{"db"}},
		"names and labels": {Backend: p.target(), Names: []string{"db"}, Labels: sdk.Labels{"a": "b"}},
		"two lines":        p.names("db\nother"),
		"an empty name":    p.names(""),
		"an unknown kind":  {Backend: p.target(), Kind: "volume", Names: []string{"db"}},
	} {
		if err := run.Track(t.Context(), selection); !errors.Is(err, core.ErrInvalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
