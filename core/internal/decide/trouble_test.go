package decide

import (
	"testing"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
	"github.com/reaper/reaper/sdk"
)

func TestWhoseTreesGoWithNoMark(t *testing.T) {
	owned := ledger.Run{Owner: &liveness.Owner{}, ReadAt: ended}
	closed, pastDue := owned, owned
	closed.Ended, pastDue.Deadline = &ledger.Ending{Reason: ledger.ParentEnded}, ended
	for _, c := range []struct {
		rule  string
		facts RunFacts
		want  bool
	}{
		{"a dead owner's", RunFacts{Run: owned, Owner: dead}, true},
		{"those of a run that was marked before", RunFacts{Run: closed, Owner: alive}, true},
		{"or is past its deadline", RunFacts{Run: pastDue, Owner: alive}, true},
		{"or that end names", RunFacts{Run: owned, Owner: alive, Call: End}, true},
		{"not a live owner's", RunFacts{Run: owned, Owner: alive}, false},
		{"nor an unknown one's", RunFacts{Run: owned, Owner: unknown}, false},
		{"a lapsed lease can be renewed until it is marked", RunFacts{Run: owned, Owner: lapsed}, false},
		{"and so can a parent's", RunFacts{Run: owned, Owner: alive, EndedAncestor: "p"}, false},
		{"a job's transcript comes first", RunFacts{Run: ledger.Run{Job: &ledger.Job{}}, Call: End}, false},
		{"a run that cannot be read has none", RunFacts{Run: ledger.Run{Flaw: &ledger.Flaw{}}, Call: ForceEnd}, false},
	} {
		if got := TreesGoUnmarked(c.facts.Run, JudgeRun(c.facts)); got != c.want {
			t.Errorf("%s: got %t", c.rule, got)
		}
	}
}

func TestWhatNeedsNoLookAtOtherRuns(t *testing.T) {
	tree := func(intent Intent, backend string, state sdk.State, label string) Facts {
		resource := sdk.Resource{State: state, Labels: sdk.Labels{sdk.LabelRun: label}}
		return Facts{Intent: intent, Place: ledger.Record{Backend: backend}, Own: Cover{Run: ledger.Run{ID: "r"}}, Sighting: Sighting{Resource: resource}}
	}
	for _, c := range []struct {
		rule  string
		facts Facts
		want  bool
	}{
		{"an empty tree, for its starter", tree(Spent, treeBackend, sdk.Stopped, "r"), true},
		{"not for anyone who releases it", tree(Release, treeBackend, sdk.Stopped, "r"), false},
		{"nor one that runs", tree(Spent, treeBackend, sdk.Running, "r"), false},
		{"nor another run's", tree(Spent, treeBackend, sdk.Stopped, "other"), false},
		{"nor a stopped container", tree(Spent, "docker", sdk.Stopped, "r"), false},
	} {
		if got := IsSpent(c.facts); got != c.want {
			t.Errorf("%s: got %t", c.rule, got)
		}
	}
}

func TestWhatAForgottenRunMayStillRemove(t *testing.T) {
	parts, remove := sdk.Ties{Parts: []sdk.Ref{{Kind: sdk.Volume, Name: "v"}}}, Decision{Action: Remove}
	for rule, c := range map[string]struct {
		got  Decision
		want Action
	}{
		"what has no parts":                           {WithNoRun(Reap, sdk.Ties{}, remove), Remove},
		"not what has, since nothing would list them": {WithNoRun(Reap, parts, remove), Spare},
		"but for what it has just made":               {WithNoRun(TakeBack, parts, remove), Remove},
	} {
		if c.got.Action != c.want {
			t.Errorf("%s: got %s", rule, c.got.Action)
		}
	}
}

func TestATreeThatEndedWithNoNoteCountsUntilItIsFoundGone(t *testing.T) {
	mark := ledger.Ending{At: noon, TreesEnded: noon.Add(time.Second)}
	for listed, want := range map[bool]time.Time{false: mark.TreesEnded, true: noon.Add(time.Minute / 2)} {
		trees := Trees{}.With(TreeLook{Run: mark, Listed: listed, At: noon.Add(time.Minute / 2)})
		if got := LastCreate(AfterTrees(mark, trees)); !got.Equal(want) {
			t.Errorf("listed %t: got %s, want %s", listed, got, want)
		}
	}
}
