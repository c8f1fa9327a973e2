package core_test

import (
	"strings"
	"testing"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
)

func TestSummaryCountsEachRunAndResourceOnce(t *testing.T) {
	t.Parallel()
	type counts = core.Teardowns
	one, oneNot := counts{Confirmed: 1}, counts{Unconfirmed: 1}
	// Receipts are written RUN,NAME,ID,OUTCOME,REASON.
	for name, c := range map[string]struct {
		receipts string
		want     core.Summary
	}{
		"none":                   {"", core.Summary{}},
		"failed twice":           {"a,db,1,failed, a,,,incomplete, a,db,1,failed, a,,,incomplete,", core.Summary{Runs: oneNot, Resources: oneNot}},
		"failed, then absent":    {"a,db,1,failed, a,,,incomplete, a,db,,already-gone, a,,,reaped,", core.Summary{Runs: one, Resources: one}},
		"listed by its id":       {"a,db,1,failed, a,1,,already-gone,", core.Summary{Runs: one, Resources: one}},
		"failed, then unlisted":  {"a,db,1,failed, a,,,incomplete, a,,,reaped,", core.Summary{Runs: one, Resources: one}},
		"a racing failure":       {"a,db,1,removed, a,,,reaped, a,db,1,failed, a,,,incomplete,", core.Summary{Runs: one, Resources: one}},
		"reconcile got there":    {"a,db,1,failed, ,db,1,removed,unbound a,db,,already-gone,", core.Summary{Runs: one, Resources: one}},
		"no answer at all":       {"a,,,incomplete,", core.Summary{Runs: oneNot}},
		"forced out":             {"a,db,1,failed, a,db,,spared,forced a,,,cleaned,forced", core.Summary{Runs: oneNot, Resources: oneNot}},
		"kept":                   {"a,db,,spared,disowned a,db,1,spared,disowned", core.Summary{Runs: one, Spared: 1}},
		"handed over":            {"a,db,1,spared,handed-over b,db,1,removed,", core.Summary{Runs: counts{Confirmed: 2}, Resources: one}},
		"handed over, and stuck": {"a,db,1,spared,handed-over b,db,1,failed,", core.Summary{Runs: counts{1, 1}, Resources: oneNot}},
		"a name used again":      {"a,db,1,removed, a,db,2,failed,", core.Summary{Runs: oneNot, Resources: counts{1, 1}}},
		"namesakes with no ids":  {"a,db,,removed, b,db,,failed,", core.Summary{Runs: counts{1, 1}, Resources: counts{1, 1}}},
	} {
		var receipts []core.Receipt
		for line := range strings.FieldsSeq(c.receipts) {
			f := strings.Split(line, ",")
			receipts = append(receipts, core.Receipt{Run: core.RunID(f[0]), Name: f[1], ID: f[2], Outcome: ledger.Outcome(f[3]), Reason: ledger.Reason(f[4])})
		}
		if got := core.Summarize(receipts); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
