package decide

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
	shell "github.com/reaper/reaper/internal/journal"
)

var (
	alive   = liveness.Verdict{State: liveness.Alive}
	dead    = liveness.Verdict{State: liveness.Dead}
	unknown = liveness.Verdict{State: liveness.Unknown}
	lapsed  = liveness.Verdict{State: liveness.Dead, Lapsed: true}
)

func TestWhenARunIsOver(t *testing.T) {
	owned := ledger.Run{Owner: &liveness.Owner{}, ReadAt: ended}
	closed, pastDue := owned, owned
	closed.Ended, pastDue.Deadline = &ledger.Ending{Reason: ledger.Closed}, ended
	job := ledger.Run{Job: &ledger.Job{}, Deadline: noon, ReadAt: ended}
	flawed := func(reason ledger.Reason, age time.Duration) ledger.Run {
		return ledger.Run{Flaw: &ledger.Flaw{Reason: reason}, Foreign: &ledger.Foreign{Modified: noon}, ReadAt: noon.Add(age)}
	}
	for _, c := range []struct {
		rule  string
		facts RunFacts
		want  string
	}{
		{"a live owner", RunFacts{Run: owned, Owner: alive}, "live owner-alive"},
		{"this very process", RunFacts{Run: owned, Owner: alive, Ours: true}, "live own-run"},
		{"no owner", RunFacts{}, "live owner-alive"},
		{"a dead owner", RunFacts{Run: owned, Owner: dead}, "over owner-dead"},
		{"an owner that cannot be checked", RunFacts{Run: owned, Owner: unknown}, "unknown owner-unknown"},
		{"a lapsed lease can yet be renewed", RunFacts{Run: owned, Owner: lapsed}, "lapsed lease-lapsed"},
		{"a mark, though the owner lives", RunFacts{Run: closed, Owner: alive}, "over closed"},
		{"a deadline, though the owner lives", RunFacts{Run: pastDue, Owner: alive}, "over deadline"},
		{"a parent's end, though the owner lives", RunFacts{Run: owned, Owner: alive, EndedAncestor: "p"}, "over parent-ended"},
		{"a job, even past its TTL", RunFacts{Run: job}, "job-open job-unsaved"},
		{"end takes a live run", RunFacts{Run: owned, Owner: alive, Call: End}, "over ended"},
		{"but not an unknown one", RunFacts{Run: owned, Owner: unknown, Call: End}, "unknown owner-unknown"},
		{"without force", RunFacts{Run: owned, Owner: unknown, Call: ForceEnd}, "over ended"},
		{"a newer format", RunFacts{Run: flawed(ledger.OwnerUnknown, 0), EndedAncestor: "p"}, "unknown owner-unknown"},
		{"force gives it up", RunFacts{Run: flawed(ledger.OwnerUnknown, 0), Call: ForceEnd}, "over forced"},
		{"but not a refused file", RunFacts{Run: flawed(ledger.Refused, 0), Call: ForceEnd}, "unknown refused"},
		{"a torn foreign record, for an hour", RunFacts{Run: flawed(ledger.Unparseable, time.Hour)}, "unknown unparseable-recent"},
		{"and after that", RunFacts{Run: flawed(ledger.Unparseable, time.Hour+1)}, "over unparseable"},
		{"lists with no record, for ever", RunFacts{Run: flawed(ledger.NoRecord, 1000*time.Hour)}, "unknown no-record"},
	} {
		if s := JudgeRun(c.facts); fmt.Sprint(s.Phase, " ", s.Reason) != c.want {
			t.Errorf("%s: got %s %s, want %s", c.rule, s.Phase, s.Reason, c.want)
		}
	}
}

func TestWhenAnOwnerCanCreateNoMore(t *testing.T) {
	owned := ledger.Run{Owner: &liveness.Owner{}}
	yesterdays := owned
	yesterdays.Ended = &ledger.Ending{At: ended.Add(-25 * time.Hour)}
	for _, c := range []struct {
		rule  string
		run   ledger.Run
		owner liveness.Verdict
		call  Call
		quiet time.Time
	}{
		{"a dead one, now", owned, dead, NoCall, ended},
		{"a live one, not even by force", owned, alive, ForceEnd, time.Time{}},
		{"an unknown one, not yet", owned, unknown, NoCall, time.Time{}},
		{"but by force", owned, unknown, ForceEnd, ended},
		{"or after a day", yesterdays, unknown, NoCall, ended},
		{"with none, now", ledger.Run{}, alive, End, ended},
		{"a foreign one, at its last write", ledger.Run{Foreign: &ledger.Foreign{Modified: noon}}, dead, NoCall, noon},
	} {
		if got := Mark(c.run, RunState{Phase: Over, Owner: c.owner}, c.call, ended); !got.Quiet.Equal(c.quiet) {
			t.Errorf("%s: got %+v", c.rule, got)
		}
	}
	if got := Mark(owned, RunState{Phase: Lapsed, Owner: lapsed}, NoCall, ended); got != nil {
		t.Errorf("a run that has renewed was marked: %+v", got)
	}
}

func TestWhenARunCouldLastCreate(t *testing.T) {
	mark, later := ledger.Ending{At: noon, Quiet: noon}, func(d time.Duration) time.Time { return noon.Add(d) }
	noted := ledger.Ending{At: noon, Quiet: later(5 * time.Second), TreesEnded: later(5 * time.Second)}
	for _, c := range []struct {
		rule             string
		mark             ledger.Ending
		look             TreeLook
		last, settleFrom time.Time
	}{
		{"at its mark", mark, TreeLook{}, noon, noon},
		{"or when its tree was killed", mark, TreeLook{Killed: true, At: ended}, ended, ended},
		{"or as an earlier pass has noted", noted, TreeLook{Run: noted, At: ended}, later(5 * time.Second), later(5 * time.Second)},
		{"a tree found gone ended within a minute, for namesakes", mark, TreeLook{At: ended}, later(time.Minute), ended},
		{"an owner that outlives the run counts only for its label", ledger.Ending{At: noon, Quiet: ended}, TreeLook{}, noon, ended},
	} {
		got := AfterTrees(c.mark, Trees{}.With(c.look))
		if !LastCreate(got).Equal(c.last) || !SettlesAt(got, settle).Equal(c.settleFrom.Add(settle)) {
			t.Errorf("%s: got %+v", c.rule, got)
		}
	}
	if clean := Close(ledger.Run{}, true, noon); !SettlesAt(AfterTrees(*clean, Trees{}.With(TreeLook{Run: *clean, At: ended})), settle).IsZero() {
		t.Error("a clean Close has to settle")
	}
}

func TestWhenARunIsForgotten(t *testing.T) {
	quiet, reaped := ledger.Ending{Quiet: noon}, []ledger.Outcome{ledger.Reaped}
	for _, c := range []struct {
		rule    string
		remains Remains
		done    int
		forget  bool
	}{
		{"when all is reaped", Remains{Mark: quiet, Outcomes: reaped}, 1, true},
		{"not while a record is kept", Remains{Mark: quiet, Outcomes: []ledger.Outcome{ledger.Reaped, ledger.Kept}}, 1, false},
		{"nor while a child is left", Remains{Mark: quiet, Outcomes: reaped, ChildrenLeft: true}, 1, false},
		{"nor while a tree stands", Remains{Mark: quiet, Outcomes: reaped, Trees: Trees{Standing: true}}, 0, false},
		{"nor while its owner lives", Remains{Outcomes: reaped}, 0, false},
		{"unless it was given up", Remains{Outcomes: []ledger.Outcome{ledger.Cleaned}}, 1, true},
	} {
		if done, forget := Conclude(c.remains); len(done) != c.done || forget != c.forget {
			t.Errorf("%s: got %v, %t", c.rule, done, forget)
		}
	}
}

func TestWhatBecomesOfAJob(t *testing.T) {
	run := ledger.Run{Job: &ledger.Job{LostAfter: time.Hour}, Deadline: noon, ReadAt: noon}
	overdue := run
	overdue.ReadAt = ended
	for _, c := range []struct {
		rule  string
		facts JobFacts
		want  JobStep
	}{
		{"one at work is left", JobFacts{Run: run, State: shell.Producing}, LeaveJob},
		{"unless it is ended", JobFacts{Run: run, State: shell.Producing, Call: End}, StopJob},
		{"or past its TTL", JobFacts{Run: run, State: shell.Expired}, StopJob},
		{"one that has exited is saved", JobFacts{Run: run, State: shell.Finished, Exited: true}, SaveJob},
		{"as is the status of one that is lost", JobFacts{Run: run, State: shell.Lost}, SaveJob},
		{"one that cannot be probed is waited for", JobFacts{Run: run, State: shell.Unknown}, LeaveJob},
		{"for a time", JobFacts{Run: overdue, State: shell.Unknown}, StuckJob},
		{"and never stopped blindly", JobFacts{Run: run, State: shell.Unknown, Call: End}, StuckJob},
	} {
		if got := Job(c.facts); got != c.want {
			t.Errorf("%s: got %s", c.rule, got)
		}
	}
}

func TestTreesGoFirstThenChildrenThenParents(t *testing.T) {
	records := []ledger.Record{here, {Backend: treeBackend}}
	steps := Order(Family{Run: "parent", Records: records, Children: []Family{
		{Run: "child", Records: records, Children: []Family{{Run: "grandchild", Records: records}}}, {Run: "sibling", Records: records},
	}})
	find := func(name string) int {
		return slices.IndexFunc(steps, func(s Step) bool { return fmt.Sprint(s.Verb, " ", s.Run, "/", s.Record) == name })
	}
	var waits func(step, earlier int) bool
	waits = func(step, earlier int) bool {
		return slices.ContainsFunc(steps[step].After, func(i int) bool { return i == earlier || waits(i, earlier) })
	}
	for _, c := range []struct {
		step, earlier string
		want          bool
	}{
		{"look grandchild/0", "look parent/1", true},
		{"look parent/0", "look grandchild/1", true},
		{"look parent/0", "look grandchild/0", true},
		{"finish parent/0", "finish grandchild/0", true},
		{"finish grandchild/0", "note-trees parent/0", true},
		{"settle child/0", "note-trees child/0", true},
		{"look parent/1", "look child/1", false},
		{"look sibling/0", "look child/0", false},
		{"open parent/0", "look parent/1", false},
		{"look parent/0", "settle child/0", false},
	} {
		if got := waits(find(c.step), find(c.earlier)); got != c.want {
			t.Errorf("%s waits for %s: %t", c.step, c.earlier, got)
		}
	}
}
