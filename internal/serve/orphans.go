package serve

import (
	"cmp"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
)

// reach says whose job an orphan is. A lost machine's own records wait for ever, and must not hide
// a removal that keeps failing.
type reach string

const (
	here      reach = "here"
	elsewhere reach = "elsewhere"
)

type orphan struct {
	run   core.RunID
	reach reach
}

// orphans holds since when each run that a sweep has left unreaped has been over.
type orphans map[orphan]time.Time

// after returns the orphans that a sweep has left. One that has no ended mark, being foreign or past
// --max-remove, counts from the sweep that first left it.
func (o orphans) after(report core.Report, runs []core.RunStatus, swept time.Time) orphans {
	ended := map[core.RunID]time.Time{}
	for _, run := range runs {
		if run.Verdict == core.Over {
			ended[run.ID] = run.Ended
		}
	}
	left := orphans{}
	for _, record := range report.Runs {
		at, isOver := ended[record.ID]
		if where, isLeft := reachOf(record, report.DryRun); isOver && isLeft {
			key := orphan{record.ID, where}
			left[key] = cmp.Or(at, o[key], swept)
		}
	}
	return left
}

func reachOf(record core.RecordResult, planned bool) (where reach, isLeft bool) {
	if record.Outcome != ledger.Kept {
		return here, record.Outcome == ledger.Incomplete || planned
	}
	switch record.Reason {
	case ledger.WaitingElsewhere, ledger.OtherBackend, ledger.Claimed:
		return elsewhere, true
	case ledger.NoPlugin, ledger.NotConfigured, ledger.Settling:
		return here, true
	default: // It is reaped, and stays only because its owner can still create.
		return here, false
	}
}

func (o orphans) oldest(where reach) (since time.Time) {
	for key, at := range o {
		if key.reach == where && (since.IsZero() || at.Before(since)) {
			since = at
		}
	}
	return since
}
