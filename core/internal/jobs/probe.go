package jobs

import (
	"cmp"
	"context"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/journal"
	"github.com/reaper/reaper/core/ledger"
	shell "github.com/reaper/reaper/internal/journal"
	"github.com/reaper/reaper/sdk"
)

// JournalOf returns a job's journal at an opened backend.
func JournalOf(conn *dispatch.Conn, job ledger.Job) shell.Journal {
	folder := shell.Folder{Execer: conn, Dir: job.Dir}
	// A job on the host works on when the tree that it named has gone.
	if !conn.Capabilities.ExecOnHost {
		folder.Sandbox = job.Sandbox
	}
	return shell.Journal{Folder: folder, ID: job.ID, Nonce: job.Nonce}
}

// Probe says how a job stands, and so what a sweep would do. It changes nothing.
func (js Jobs) Probe(ctx context.Context, j shell.Journal, run ledger.Run) journal.Status {
	tail, err := j.Probe(ctx)
	status := withTail(journal.Describe(run), tail)
	status.State = shell.Judge(tail, err, shell.Clock{
		Overdue: run.ReadAt.Sub(run.Deadline), LostAfter: run.Job.LostAfter, Starting: run.ReadAt.Sub(run.Began) < js.catalog.CallTimeout,
	})
	stopped := map[ledger.Reason]shell.State{ledger.JobExpired: shell.Expired, ledger.EndedByCall: shell.Stopped}
	switch {
	case sdk.Classify(err).Class == sdk.Gone:
		status.Detail = "its sandbox is gone"
	case err != nil:
		status.Detail = err.Error()
	default:
		status.State = cmp.Or(stopped[run.Job.Stopping], status.State)
	}
	return status
}

func withTail(status journal.Status, tail shell.Tail) journal.Status {
	status.StdoutBytes, status.StderrBytes = tail.Stdout, tail.Stderr
	if tail.Finished {
		status.ExitCode = &tail.ExitCode
	}
	return status
}
