package story

import (
	"strings"
	"testing"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

func TestWhyDeniesOnlyWhatItHasSeenToBeAbsent(t *testing.T) {
	handedOn := []core.Receipt{{Run: "earlier", Backend: "docker", Kind: sdk.Sandbox, Name: "db", Outcome: ledger.Spared, Reason: ledger.Lingering}}
	for name, c := range map[string]struct {
		record   core.RecordStatus
		receipts []core.Receipt
		want     string
	}{
		"heard":              {want: `No run has "db"`},
		"on another host":    {record: core.RecordStatus{WaitingFor: "far"}, want: "cannot tell whether"},
		"handed on, heard":   {receipts: handedOn, want: "no run has it now"},
		"handed on, far off": {record: core.RecordStatus{WaitingFor: "far"}, receipts: handedOn, want: "may still have it"},
		"handed on, unheard": {record: core.RecordStatus{Error: "it is down"}, receipts: handedOn, want: "may still have it"},
	} {
		known := Knowledge{Runs: []core.RunStatus{{ID: "later", Verdict: core.Alive, Records: []core.RecordStatus{c.record}}}, Receipts: c.receipts}
		if got := known.Why("db").Lines; !strings.Contains(got[0], c.want) {
			t.Errorf("%s: want %q, got %q", name, c.want, got)
		}
	}
}
