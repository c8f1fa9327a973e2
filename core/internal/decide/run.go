// Package decide holds every rule about whether a run is over and whether a resource goes. Facts go
// in and a decision comes out: it reads no clock, store or backend, and changes nothing.
package decide

import (
	"fmt"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
)

// unparseableGrace is rightsize's: a younger record may be one that is still being written.
const unparseableGrace = time.Hour

// Phase is how far a run has come.
type Phase string

// The phases.
const (
	Live    Phase = "live"    // Its owner lives, or it has none.
	Unknown Phase = "unknown" // Nothing proves it live or over.
	JobOpen Phase = "job-open"
	// Lapsed runs are due to be marked as ended, but can renew their lease until they are.
	Lapsed Phase = "lapsed"
	Over   Phase = "over"
)

// Call is what a caller has asked of a run.
type Call int

// A sweep makes no call.
const (
	NoCall Call = iota
	End
	ForceEnd
)

// RunFacts are what is known of a run.
type RunFacts struct {
	Run ledger.Run
	// Owner is the probe's verdict, if the run has an owner and can be read.
	Owner liveness.Verdict
	// Ours means that the owner is the process which asks.
	Ours bool
	// EndedAncestor is a run above it that is over, if there is one.
	EndedAncestor ledger.RunID
	Call          Call
}

// RunState says whether a run is over, and why or why not.
type RunState struct {
	Phase  Phase
	Reason ledger.Reason
	// Owner has the evidence.
	Owner liveness.Verdict
}

// IsDue reports whether the run is to be marked as ended, and reaped.
func (s RunState) IsDue() bool { return s.Phase == Over || s.Phase == Lapsed }

// JudgeRun is the one answer to "is it over?".
func JudgeRun(f RunFacts) RunState {
	s := judgeAlone(f)
	switch {
	case s.IsDue(), s.Reason == ledger.Refused, s.Reason == ledger.Unrecognised:
	case f.Run.Flaw != nil && f.Call == ForceEnd:
		s.Phase, s.Reason = Over, ledger.Forced
	case f.Call == ForceEnd, f.Call == End && s.Phase != Unknown:
		s.Phase, s.Reason = Over, ledger.EndedByCall
	case f.EndedAncestor != "" && f.Run.Flaw == nil:
		s.Phase, s.Reason, s.Owner.Evidence = Over, ledger.ParentEnded, fmt.Sprintf("run %s is over", f.EndedAncestor)
	}
	return s
}

func judgeAlone(f RunFacts) RunState {
	run, owner := f.Run, f.Owner
	if run.Flaw != nil {
		return judgeFlawed(run)
	}
	if !hasOwner(run) {
		owner = liveness.Verdict{State: liveness.Alive, Evidence: "it has no owner, and lasts until its end or deadline"}
	}
	switch {
	case run.Ended != nil:
		return RunState{Over, run.Ended.Reason, owner}
	case run.Job != nil:
		owner.Evidence = fmt.Sprintf("it lasts until the transcript of job %q is saved", run.Job.ID)
		return RunState{JobOpen, ledger.JobUnsaved, owner}
	case owner.Lapsed:
		return RunState{Lapsed, ledger.LeaseLapsed, owner}
	case owner.State == liveness.Dead:
		return RunState{Over, ledger.OwnerDead, owner}
	case isPastDue(run):
		return RunState{Over, ledger.PastDue, owner}
	case owner.State != liveness.Alive:
		return RunState{Unknown, ledger.OwnerUnknown, owner}
	case f.Ours:
		return RunState{Live, ledger.OwnRun, owner}
	}
	return RunState{Live, ledger.OwnerAlive, owner}
}

func judgeFlawed(run ledger.Run) RunState {
	s := RunState{Unknown, run.Flaw.Reason, liveness.Verdict{State: liveness.Unknown, Evidence: run.Flaw.Detail}}
	switch {
	case s.Reason != ledger.Unparseable:
	case run.ReadAt.Sub(run.Foreign.Modified) > unparseableGrace:
		s.Phase = Over
	default:
		s.Reason = ledger.UnparseableRecent
	}
	return s
}

func hasOwner(run ledger.Run) bool { return run.Owner != nil || run.Foreign != nil }

func isPastDue(run ledger.Run) bool {
	return !run.Deadline.IsZero() && !run.ReadAt.Before(run.Deadline)
}

// TreesGoUnmarked reports whether a run's process trees are ended although the ledger cannot be made
// to say that the run is over. That takes proof which no write could undo, as a renewal undoes a lapse.
func TreesGoUnmarked(run ledger.Run, s RunState) bool {
	return s.Phase == Over && run.Flaw == nil && run.Foreign == nil && !run.HasOpenJob() && (run.Ended != nil || s.Reason != ledger.ParentEnded)
}
