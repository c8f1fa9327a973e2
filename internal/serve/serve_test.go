package serve

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
)

func TestOrphansAreWhatASweepLeaves(t *testing.T) {
	ended, first, second := time.Unix(100, 0), time.Unix(200, 0), time.Unix(300, 0)
	report := core.Report{Runs: []core.RecordResult{
		{ID: "stuck", Outcome: ledger.Incomplete},
		{ID: "stuck", Outcome: ledger.Kept, Reason: ledger.WaitingElsewhere},
		{ID: "foreign", Outcome: ledger.Kept, Reason: ledger.NoPlugin},
		{ID: "ended-from-outside", Outcome: ledger.Kept, Reason: ledger.OwnerAlive},
		{ID: "since-reaped", Outcome: ledger.Kept, Reason: ledger.Claimed},
		{ID: "reaped", Outcome: ledger.Reaped},
	}}
	runs := []core.RunStatus{
		{ID: "stuck", Verdict: core.Over, Ended: ended},
		{ID: "foreign", Verdict: core.Over},
		{ID: "ended-from-outside", Verdict: core.Over, Ended: ended},
		{ID: "reaped", Verdict: core.Over, Ended: ended},
	}
	got := orphans{{"gone", here}: ended}.after(report, runs, first).after(report, runs, second)
	want := orphans{{"stuck", here}: ended, {"stuck", elsewhere}: ended, {"foreign", here}: first}
	if !maps.Equal(got, want) || !got.oldest(here).Equal(ended) {
		t.Errorf("got %v, want %v", got, want)
	}

	report.DryRun, want[orphan{"reaped", here}] = true, ended
	if got = got.after(report, runs, second); !maps.Equal(got, want) {
		t.Errorf("after a plan: got %v, want %v", got, want)
	}
}

func TestASweepThatNeverEndsIsUnhealthy(t *testing.T) {
	h := newHealth(time.Hour)
	if h.noted = time.Now().Add(-time.Hour); h.check() != nil {
		t.Errorf("between sweeps: %v", h.check())
	}
	if h.noted = h.noted.Add(-2 * longestSweep); h.check() == nil || !strings.Contains(h.check().Error(), "no sweep has ended") {
		t.Errorf("long after: %v", h.check())
	}
}
