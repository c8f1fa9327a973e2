package decide

import (
	"testing"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

func TestForHowLongARunIsKept(t *testing.T) {
	onFailure, linger := ledger.Keep{OnFailure: time.Hour}, ledger.Keep{Linger: time.Minute}
	both := ledger.Keep{OnFailure: time.Hour, Linger: time.Minute}
	closed := func(failed bool) func(ledger.Run) *ledger.Ending {
		return func(run ledger.Run) *ledger.Ending {
			run.Exit.Failed = failed
			return Close(run, true, ended)
		}
	}
	found := func(reason ledger.Reason, call Call) func(ledger.Run) *ledger.Ending {
		return func(run ledger.Run) *ledger.Ending {
			run.Deadline, run.ReadAt = ended.Add(-10*time.Minute), ended
			return Mark(run, RunState{Phase: Over, Reason: reason}, call, ended)
		}
	}
	unseen := func(run ledger.Run) *ledger.Ending {
		return new(Backdate(*found(ledger.OwnerDead, NoCall)(run), run, ended.Add(-21*time.Minute)))
	}
	for _, c := range []struct {
		rule string
		keep ledger.Keep
		end  func(ledger.Run) *ledger.Ending
		want time.Duration
	}{
		{"a success is not kept on failure", onFailure, closed(false), 0},
		{"a failure is", onFailure, closed(true), time.Hour},
		{"so is a killed owner", onFailure, found(ledger.OwnerDead, NoCall), time.Hour},
		{"so is a run that its parent cuts short", onFailure, found(ledger.ParentEnded, NoCall), time.Hour},
		{"a deadline counts from itself", onFailure, found(ledger.PastDue, NoCall), 50 * time.Minute},
		{"a death that nobody saw counts from two pulses after the last", onFailure, unseen, 40 * time.Minute},
		{"a success lingers", both, closed(false), time.Minute},
		{"a failure gets the longer", both, closed(true), time.Hour},
		{"end never keeps", linger, found(ledger.EndedByCall, End), 0},
		{"nor for a run that was dead already", both, found(ledger.OwnerDead, End), 0},
		{"nothing is kept unasked", ledger.Keep{}, found(ledger.OwnerDead, NoCall), 0},
	} {
		until := c.end(ledger.Run{Keep: c.keep}).KeptUntil
		if c.want == 0 && !until.IsZero() || c.want != 0 && until.Sub(ended) != c.want {
			t.Errorf("%s: it is kept until %s", c.rule, until)
		}
	}
}

func TestOnlyARunThatIsNotOverGetsMoreTime(t *testing.T) {
	open := ledger.Run{Deadline: ended, ReadAt: ended.Add(-time.Second), Keeps: &ledger.Keeping{Linger: time.Hour}}
	if deadline, pinned := Pin(open); !pinned || !MayExtend(open) || deadline.Sub(open.ReadAt) != time.Hour {
		t.Errorf("an open keeper is pinned: %t, until %s", pinned, deadline)
	}
	if mark := Mark(open, RunState{Phase: Over, Reason: ledger.PastDue}, NoCall, ended); mark != nil {
		t.Errorf("a run that was extended since it was judged is marked %+v", mark)
	}
	pastDue, marked := open, open
	pastDue.ReadAt, marked.Ended = ended, &ledger.Ending{}
	for _, run := range []ledger.Run{pastDue, marked} {
		if _, pinned := Pin(run); pinned || MayExtend(run) {
			t.Errorf("%+v can get more time", run)
		}
	}
}

func TestWhichRunsOverlap(t *testing.T) {
	ended := time.Unix(1000, 0)
	lingering := func(id ledger.RunID, name string, sharesSince time.Time) ledger.Run {
		run := ledger.Run{ID: id, Keep: ledger.Keep{Linger: time.Minute, SharesSince: sharesSince}}
		run.About.Name = name
		return run
	}
	run := lingering("first", "shop", ended.Add(-time.Hour))
	run.Ended = &ledger.Ending{At: ended}
	for name, c := range map[string]struct {
		other ledger.Run
		want  bool
	}{
		"one that shared before the end": {lingering("second", "shop", ended.Add(-time.Second)), true},
		"one that came after it":         {lingering("second", "shop", ended.Add(time.Second)), false},
		"one that is still resuming":     {lingering("second", "shop", time.Time{}), false},
		"one of another name":            {lingering("second", "blog", ended.Add(-time.Second)), false},
		"the run itself":                 {run, false},
	} {
		if got := Overlaps(run, c.other, ledger.Record{}); got != c.want {
			t.Errorf("%s: %t", name, got)
		}
	}
}

func TestWhoGetsAReplacement(t *testing.T) {
	onlyHolds := func(h *Holder) { h.Run.ID, h.Names = "user", NamesOf(Held.On(db)) }
	for _, c := range []struct {
		rule   string
		givens []given
		want   int
	}{
		{"a run that inherited it from one that is forgotten", all(label(sdk.LabelRun, "gone"), coveredBy(inherited)), 1},
		{"and one that uses it", all(label(sdk.LabelRun, "gone"), coveredBy(inherited), coveredBy(onlyHolds)), 2},
		{"not the run whose label it will have", all(label(sdk.LabelRun, "theirs"), coveredBy()), 0},
		{"nobody, if no run would remove it", all(coveredBy(disownedIt), coveredBy(onlyHolds)), 0},
	} {
		if got := Successors(factsOf(c.givens...)); len(got) != c.want {
			t.Errorf("%s: %d get it", c.rule, len(got))
		}
	}
}
