package decide

import (
	"cmp"
	"time"

	"github.com/reaper/reaper/core/ledger"
	shell "github.com/reaper/reaper/internal/journal"
)

// JobFacts are what is known of a job whose run is open.
type JobFacts struct {
	Run ledger.Run
	// State and Exited are from a probe, or from its transcript.
	State  shell.State
	Exited bool
	Call   Call
}

// JobStep is what to do with a job.
type JobStep string

// The steps.
const (
	LeaveJob JobStep = "leave"
	// StuckJob is LeaveJob for one that should have gone by now.
	StuckJob JobStep = "stuck"
	// StopJob comes before SaveJob, and that before the run's mark.
	StopJob JobStep = "stop"
	SaveJob JobStep = "save"
)

// Job says what becomes of a job.
func Job(f JobFacts) JobStep {
	switch {
	case f.State == shell.Unknown && (f.Call != NoCall || f.Run.ReadAt.Sub(f.Run.Deadline) >= f.Run.Job.LostAfter):
		return StuckJob
	case f.State == shell.Unknown, f.State == shell.Producing && f.Call == NoCall:
		return LeaveJob
	case f.State == shell.Lost, f.Exited:
		return SaveJob
	}
	return StopJob
}

// MarkJob returns the ended mark of a job's run.
func MarkJob(run ledger.Run, state shell.State, now time.Time) *ledger.Ending {
	reasons := map[shell.State]ledger.Reason{shell.Finished: ledger.JobFinished, shell.Expired: ledger.JobExpired, shell.Lost: ledger.JobLost}
	// Only a job that has tracked something elsewhere can have a create in flight.
	return &ledger.Ending{At: now, Quiet: now, Reason: cmp.Or(reasons[state], ledger.EndedByCall), Clean: len(run.Records) == 1}
}
