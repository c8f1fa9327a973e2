package sweep

import (
	"fmt"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
)

const (
	// unparseableGrace is rightsize's: a younger record may be one that is still being written.
	unparseableGrace = time.Hour
	// unknownOwnerGrace is how long an ended run waits for an owner that cannot be checked.
	unknownOwnerGrace = 24 * time.Hour
)

// Standing says whether a run is over, and why or why not.
type Standing struct {
	Over   bool
	Reason ledger.Reason
	Owner  liveness.Verdict
}

// Judge decides from the run alone. Its parent's ending is for the caller to add.
func (s *Sweeper) Judge(run ledger.Run) Standing {
	if run.Flaw != nil {
		return judgeFlawed(run)
	}
	standing := Standing{Over: true, Owner: s.judgeOwner(run)}
	switch {
	case run.Ended != nil:
		standing.Reason = run.Ended.Reason
	case run.Job != nil:
		standing.Over, standing.Reason, standing.Owner.Evidence = false, ledger.JobUnsaved, fmt.Sprintf("it lasts until the transcript of job %q is saved", run.Job.ID)
	case standing.Owner.Lapsed:
		standing.Reason = ledger.LeaseLapsed
	case standing.Owner.State == liveness.Dead:
		standing.Reason = ledger.OwnerDead
	case isPastDue(run):
		standing.Reason = ledger.PastDue
	case standing.Owner.State != liveness.Alive:
		standing.Over, standing.Reason = false, ledger.OwnerUnknown
	case run.Owner != nil && s.Probe.IsSelf(*run.Owner):
		standing.Over, standing.Reason = false, ledger.OwnRun
	default:
		standing.Over, standing.Reason = false, ledger.OwnerAlive
	}
	return standing
}

func isPastDue(run ledger.Run) bool {
	return !run.Deadline.IsZero() && !run.ReadAt.Before(run.Deadline)
}

func judgeFlawed(run ledger.Run) Standing {
	standing := Standing{Reason: run.Flaw.Reason, Owner: liveness.Verdict{State: liveness.Unknown, Evidence: run.Flaw.Detail}}
	if run.Flaw.Reason == ledger.Unparseable {
		if standing.Over = run.ReadAt.Sub(run.Foreign.Modified) > unparseableGrace; !standing.Over {
			standing.Reason = ledger.UnparseableRecent
		}
	}
	return standing
}

func (s *Sweeper) judgeOwner(run ledger.Run) liveness.Verdict {
	switch {
	case run.Foreign != nil:
		return s.Probe.JudgeForeign(run.Foreign.PID, run.Foreign.Started, run.Foreign.Modified)
	case run.Owner == nil:
		return liveness.Verdict{State: liveness.Alive, Evidence: "it has no owner, and lasts until its end or deadline"}
	}
	return s.Probe.Judge(liveness.Subject{
		Owner: *run.Owner, Host: run.Host, LockPath: s.Store.LockPath(run.ID),
		LeaseLapsed: run.Lapsed, SharedLedger: s.Store.Shared(),
	})
}

// ending returns the mark that a run which is over should have.
func ending(run ledger.Run, standing Standing, force bool) ledger.Ending {
	now := time.Now().UTC()
	mark := ledger.Ending{At: now, Reason: standing.Reason, Rebooted: standing.Owner.Rebooted}
	if run.Ended != nil {
		mark = *run.Ended
	}
	switch {
	case !mark.Quiet.IsZero():
	case standing.Owner.State == liveness.Alive && (run.Owner != nil || run.Foreign != nil):
	case run.Foreign != nil:
		// A create begins straight after its name is listed.
		if mark.Quiet = now; run.Foreign.Modified.Before(now) {
			mark.Quiet = run.Foreign.Modified
		}
	case force, run.Owner == nil, standing.Owner.State == liveness.Dead,
		standing.Owner.State == liveness.Unknown && now.Sub(mark.At) > unknownOwnerGrace:
		mark.Quiet = now
	}
	return mark
}
