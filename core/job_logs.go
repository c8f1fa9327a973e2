package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/reaper/reaper/core/ledger"
	shell "github.com/reaper/reaper/internal/journal"
)

// The pause between two looks at a job that is followed grows while the job is silent.
const (
	shortestLogPause = 100 * time.Millisecond
	longestLogPause  = time.Second
)

// JobLogOptions say which of a job's output to write.
type JobLogOptions struct {
	// Stderr selects standard error in place of standard output.
	Stderr bool
	// From is the first byte. Offsets are the same in the sandbox and in the saved transcript.
	From int64
	// Follow goes on until the job ends.
	Follow bool
}

// JobLogs writes a job's output byte for byte, from its sandbox or its saved transcript. id is that
// of the job or of its run. Of several jobs with one id, the latest is meant.
func (e *Engine) JobLogs(ctx context.Context, id string, w io.Writer, options JobLogOptions) error {
	if options.From < 0 {
		return invalid("the first byte cannot be negative")
	}
	run, err := e.findJob(ctx, id)
	if err != nil {
		return err
	}
	stream, from := shell.Stdout, options.From
	if options.Stderr {
		stream = shell.Stderr
	}
	var failure error
	for pause := shortestLogPause; ; pause = min(2*pause, longestLogPause) {
		// After a failure too, since the sandbox may just have been reaped.
		switch saved, err := e.sweeper.Transcripts().Get(run.ID); {
		case saved != nil && saved.State == JobLost:
			return fmt.Errorf("job %q is lost, and has no transcript: %s", saved.ID, saved.Detail)
		case saved != nil:
			return e.sweeper.Transcripts().Copy(w, run.ID, stream, from)
		case run.Job == nil:
			return cmp.Or(err, fmt.Errorf("the transcript of job %q has just passed its retention", id))
		case failure != nil:
			return fmt.Errorf("cannot read job %q from byte %d on: %w", id, from, failure)
		}
		reached, finished, err := e.copyNewOutput(ctx, w, run, stream, from)
		if reached > from {
			from, pause = reached, shortestLogPause
		}
		if failure = err; failure != nil {
			continue
		}
		if finished || !options.Follow {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// findJob returns a run with only its id for a job that is saved.
func (e *Engine) findJob(ctx context.Context, id string) (latest ledger.Run, err error) {
	jobs, err := e.knownJobs(ctx)
	if err != nil {
		return latest, err
	}
	consider := func(jobID string, run ledger.Run) {
		if (id == jobID || id == string(run.ID)) && run.Began.After(latest.Began) {
			latest = run
		}
	}
	for _, run := range jobs.open {
		consider(run.Job.ID, run)
	}
	for _, transcript := range jobs.saved {
		consider(transcript.ID, ledger.Run{ID: transcript.Run, Began: transcript.Began})
	}
	if latest.ID == "" {
		return latest, errors.Join(fmt.Errorf("job %q %w, and has no transcript here; `reaper job ls` lists the jobs", id, ErrNotFound), jobs.unreadable)
	}
	return latest, nil
}

func (e *Engine) copyNewOutput(ctx context.Context, w io.Writer, run ledger.Run, stream shell.Stream, from int64) (reached int64, finished bool, err error) {
	j, err := e.sweeper.OpenJournal(ctx, e.pool, run)
	if err != nil {
		return from, false, err
	}
	tail, err := j.Probe(ctx)
	if err != nil {
		return from, false, err
	}
	reached, err = j.Copy(ctx, w, stream, from, tail.Size(stream))
	return reached, tail.Finished, err
}
