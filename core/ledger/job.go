package ledger

import (
	"time"

	"github.com/reaper/reaper/sdk"
)

// Job is a detached command that works at the endpoint of its run's first record. That run is
// marked as ended only once the job's transcript is saved, so until then it protects the sandbox.
type Job struct {
	ID    string `json:"id"`
	Nonce string `json:"nonce"`
	// Sandbox may be zero where the backend runs commands on the host. Dir holds the journal there.
	Sandbox sdk.Ref `json:"sandbox,omitzero"`
	Dir     string  `json:"dir"`
	// Adopt means that the sandbox goes with the job.
	Adopt bool `json:"adopt,omitempty"`
	// LostAfter is how long past the run's deadline a job that cannot be probed is waited for.
	LostAfter time.Duration `json:"lostAfterNs"`
	// Retain is how long its transcript is kept.
	Retain time.Duration `json:"retainNs"`
	// Stopping is set before the job is signalled, so that its end is not taken for its own.
	Stopping Reason `json:"stopping,omitempty"`
}

// Why a job's run is over. Otherwise it is EndedByCall.
const (
	JobFinished   Reason = "job-finished"
	JobExpired    Reason = "job-expired"
	JobLost       Reason = "job-lost"
	JobNotStarted Reason = "job-not-started"
)

// Why a job's run is kept. JobUnsaved is all that the ledger can say without a probe.
const (
	JobProducing Reason = "job-producing"
	JobUnknown   Reason = "job-unknown"
	JobUnsaved   Reason = "job-unsaved"
)

// Borrowed is why a job spares a sandbox that it has not adopted.
const Borrowed Reason = "borrowed"

// Recorded is the outcome in the receipt that says how a job ended. It is no teardown.
const Recorded Outcome = "recorded"

// HasOpenJob reports whether the run is a job's whose transcript may not be saved yet.
func (r Run) HasOpenJob() bool { return r.Job != nil && r.Ended == nil }
