package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	shell "github.com/reaper/reaper/internal/journal"
	"github.com/reaper/reaper/internal/sleep"
)

// The pause between two looks at a job that is followed grows while the job is silent.
const (
	shortestLogPause = 100 * time.Millisecond
	longestLogPause  = time.Second
)

// LogRequest says which of a job's output to write.
type LogRequest struct {
	// ID is that of the job or of its run.
	ID     string
	Stream shell.Stream
	From   int64
	Follow bool
}

// Logs writes a job's output byte for byte, from its sandbox or its saved transcript.
func (js Jobs) Logs(ctx context.Context, pool *dispatch.Pool, w io.Writer, request LogRequest) error {
	id, stream, from := request.ID, request.Stream, request.From
	run, err := js.find(ctx, id)
	if err != nil {
		return err
	}
	var failure error
	for pause := shortestLogPause; ; pause = min(2*pause, longestLogPause) {
		// After a failure too, since the sandbox may just have been reaped.
		switch saved, err := js.transcripts.Get(run.ID); {
		case saved != nil && saved.State == shell.Lost:
			return fmt.Errorf("job %q is lost, and has no transcript: %s", saved.ID, saved.Detail)
		case saved != nil:
			return js.transcripts.Copy(w, run.ID, stream, from)
		case run.Job == nil:
			return cmp.Or(err, fmt.Errorf("the transcript of job %q has just passed its retention", id))
		case failure != nil:
			return fmt.Errorf("cannot read job %q from byte %d on: %w", id, from, failure)
		}
		reached, finished, err := js.copyNewOutput(ctx, pool, w, run, stream, from)
		if reached > from {
			from, pause = reached, shortestLogPause
		}
		if failure = err; failure != nil {
			continue
		}
		if finished || !request.Follow {
			return nil
		}
		if err := sleep.For(ctx, pause); err != nil {
			return err
		}
	}
}

// find returns a run with only its id for a job that is saved.
func (js Jobs) find(ctx context.Context, id string) (latest ledger.Run, err error) {
	jobs, err := js.known(ctx)
	if err != nil {
		return latest, err
	}
	consider := func(jobID string, run ledger.Run) {
		if (ledger.Brief{Job: jobID}).Answers(run.ID, id) && run.Began.After(latest.Began) {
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
		return latest, errors.Join(fmt.Errorf("job %q %w, and has no transcript here; `reaper job ls` lists the jobs", id, ledger.ErrNotFound), jobs.unreadable)
	}
	return latest, nil
}

func (js Jobs) copyNewOutput(ctx context.Context, pool *dispatch.Pool, w io.Writer, run ledger.Run, stream shell.Stream, from int64) (reached int64, finished bool, err error) {
	j, err := js.openJournal(ctx, pool, run)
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
