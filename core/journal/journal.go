// Package journal describes detached jobs, and keeps their transcripts in the cache folder.
//
// It is a part of package core, which is the one to import.
package journal

import (
	"time"

	"github.com/reaper/reaper/core/ledger"
	shell "github.com/reaper/reaper/internal/journal"
)

// Status describes a job.
type Status struct {
	ID       string       `json:"id"`
	Run      ledger.RunID `json:"run"`
	Backend  string       `json:"backend"`
	Endpoint string       `json:"endpoint,omitempty"`
	Sandbox  string       `json:"sandbox,omitempty"`
	State    shell.State  `json:"status"`
	Detail   string       `json:"detail,omitempty"`
	// ExitCode is 128+N after signal N, and nil until the command is known to have exited.
	ExitCode    *int      `json:"exitCode,omitempty"`
	StdoutBytes int64     `json:"stdoutBytes"`
	StderrBytes int64     `json:"stderrBytes"`
	Began       time.Time `json:"began"`
	Deadline    time.Time `json:"deadline"`
	// Saved is when the status and the transcript were stored. Until then it is zero.
	Saved time.Time `json:"saved,omitzero"`
}

// Describe returns the status of a job's run, as far as the ledger tells it.
func Describe(run ledger.Run) Status {
	return Status{
		ID: run.Job.ID, Run: run.ID, Backend: run.Records[0].Backend, Endpoint: run.Records[0].Endpoint, Sandbox: run.Job.Sandbox.Name,
		State: shell.Unknown, Began: run.Began, Deadline: run.Deadline,
	}
}
