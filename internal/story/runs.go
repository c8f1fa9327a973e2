package story

import (
	"iter"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
)

// State is a run's verdict in a word or so.
func State(run core.RunStatus) string {
	switch {
	case run.Verdict == core.Alive && run.KeptFor != "":
		return "kept until " + Clock(run.Deadline)
	case run.Verdict == core.Alive:
		return "running"
	case run.Verdict == core.Unknown:
		return "unknown"
	case run.Reason == ledger.OwnerDead:
		return "dead"
	}
	return "ended"
}

// AwaitsOwner is true of a surveyed run that ended before its owner did, and has nothing left.
func AwaitsOwner(run core.RunStatus) bool {
	return !run.Ended.IsZero() && run.OwnerPID != 0 && run.Reason != ledger.OwnerDead && len(Owned(run)) == 0
}

// Families gives each run once with its depth, and its children after it.
func Families(runs []core.RunStatus) iter.Seq2[int, core.RunStatus] {
	children, listed := map[ledger.RunID][]int{}, map[ledger.RunID]bool{}
	for i, run := range runs {
		children[run.Parent], listed[run.ID] = append(children[run.Parent], i), true
	}
	return func(yield func(int, core.RunStatus) bool) {
		given, more := make([]bool, len(runs)), true
		var give func(depth, i int)
		give = func(depth, i int) {
			if more && !given[i] {
				given[i], more = true, yield(depth, runs[i])
				for _, child := range children[runs[i].ID] {
					give(depth+1, child)
				}
			}
		}
		for i, run := range runs {
			if !listed[run.Parent] {
				give(0, i)
			}
		}
		for i := range runs { // Damaged files can make runs each other's parents.
			give(0, i)
		}
	}
}
