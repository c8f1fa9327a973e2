package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/journal"
	"github.com/reaper/reaper/core/ledger"
	shell "github.com/reaper/reaper/internal/journal"
	"github.com/reaper/reaper/sdk"
)

var errSaving = errors.New("another process is saving its transcript")

// endingJob is an open job in a pass: probe, stop, save, receipt, mark ended. Each step can be
// killed and run again.
type endingJob struct {
	*pass
	ledger.Run
	// called means that the job is to end now, whatever its TTL.
	called  bool
	conn    *dispatch.Conn
	journal shell.Journal
	// note says how it ended.
	note string
}

// SaveJob saves the transcript of a job that has finished, and leaves its reaping to a sweep.
func (s *Sweeper) SaveJob(ctx context.Context, conn *dispatch.Conn, run ledger.Run) error {
	j := &endingJob{pass: s.newPass(Options{}), Run: run, conn: conn, journal: JournalOf(conn, *run.Job)}
	if status := j.ProbeJob(ctx, j.journal, run); status.State != shell.Finished {
		return nil
	}
	return j.conclude(ctx, j.stopAndSave)
}

// end returns a zero result if the run is over.
func (j *endingJob) end(ctx context.Context) RecordResult {
	result := j.try(ctx)
	if !j.Force || result.Outcome == "" || result.Reason == ledger.Claimed || ctx.Err() != nil {
		return result
	}
	status := journal.Describe(j.Run)
	status.State, status.Detail = shell.Lost, "it was given up by force: "+result.Detail
	return j.resultOf(j.conclude(ctx, func(ctx context.Context) (journal.Status, error) { return j.save(ctx, status) }))
}

func (j *endingJob) try(ctx context.Context) RecordResult {
	if reason, detail := j.outOfReach(j.Run, j.Records[0]); reason != "" {
		return RecordResult{Outcome: ledger.Kept, Reason: reason, Detail: detail}
	}
	var err error
	if j.conn, err = j.connect(ctx, j.Run, j.Records[0]); errors.Is(err, errNotConfigured) {
		return RecordResult{Outcome: ledger.Kept, Reason: ledger.NotConfigured, Detail: err.Error()}
	} else if err != nil {
		return j.unknown(err.Error())
	}
	j.journal = JournalOf(j.conn, *j.Job)
	saved, err := j.Transcripts().Get(j.ID)
	if err != nil {
		return j.resultOf(err)
	}
	var status journal.Status
	if saved != nil {
		status = saved.Status
	} else {
		status = j.ProbeJob(ctx, j.journal, j.Run)
	}
	switch {
	case status.State == shell.Unknown:
		return j.unknown(status.Detail)
	case status.State == shell.Producing && !j.called:
		return RecordResult{Outcome: ledger.Kept, Reason: ledger.JobProducing, Detail: fmt.Sprintf("job %q has written %d bytes", j.Job.ID, status.StdoutBytes)}
	case j.DryRun:
		j.Ended, j.note = j.markFor(status), fmt.Sprintf("job %q is %s", j.Job.ID, status.State)
		return RecordResult{}
	}
	return j.resultOf(j.conclude(ctx, j.stopAndSave))
}

// unknown is a failure only where the job should have gone by now.
func (j *endingJob) unknown(why string) RecordResult {
	result := RecordResult{Outcome: ledger.Kept, Reason: ledger.JobUnknown, Detail: fmt.Sprintf("job %q cannot be probed: %s", j.Job.ID, why)}
	if j.called || j.ReadAt.Sub(j.Deadline) >= j.Job.LostAfter {
		result.Outcome = ledger.Incomplete
	}
	if result.Outcome == ledger.Incomplete && !j.Force {
		result.Detail += fmt.Sprintf("; to give up its transcript, run `reaper end --force %s`", j.ID)
	}
	return result
}

func (j *endingJob) resultOf(err error) RecordResult {
	if err == nil {
		return RecordResult{}
	}
	result := RecordResult{Outcome: ledger.Incomplete, Reason: ledger.JobUnsaved, Detail: fmt.Sprintf("job %q: %s", j.Job.ID, err), Transient: isTransient(err)}
	if errors.Is(err, errSaving) {
		if result.Reason = ledger.Claimed; !j.called {
			result.Outcome = ledger.Kept
		}
	}
	return result
}

// conclude calls save unless a transcript is saved already, and then marks the run as ended.
func (j *endingJob) conclude(ctx context.Context, save func(context.Context) (journal.Status, error)) error {
	unlock, err := j.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	switch run, err := j.Store.Get(ctx, j.ID); {
	case errors.Is(err, ledger.ErrNotFound): // A racing sweep has reaped it.
		j.Ended = j.markFor(journal.Status{})
		if saved, _ := j.Transcripts().Get(j.ID); saved != nil {
			j.Ended = j.markFor(saved.Status)
		}
		return nil
	case err != nil:
		return err
	case run.Flaw != nil:
		return errors.New(run.Flaw.Detail)
	default:
		if j.Run = run; !run.HasOpenJob() {
			return nil
		}
	}
	var status journal.Status
	if saved, getErr := j.Transcripts().Get(j.ID); saved != nil {
		status = saved.Status
	} else if err = getErr; err == nil {
		status, err = save(ctx)
	}
	if err != nil {
		return err
	}
	return j.mark(ctx, status)
}

// lock shuts out this machine's other savers, and those of a shared ledger.
func (j *endingJob) lock(ctx context.Context) (func(), error) {
	waiting, cancel := context.WithTimeout(ctx, j.Catalog.CallTimeout)
	defer cancel()
	unlock, err := j.Transcripts().Lock(waiting, j.ID)
	if err != nil {
		if waiting.Err() != nil && ctx.Err() == nil {
			err = errSaving
		}
		return nil, err
	}
	claimed, release, err := j.Store.Claim(ctx, []ledger.RunID{j.ID})
	if err != nil {
		unlock()
		return nil, err
	}
	both := func() { release(); unlock() }
	if _, err := j.Store.Get(ctx, j.ID); len(claimed) == 0 && !errors.Is(err, ledger.ErrNotFound) {
		both()
		return nil, errSaving
	}
	return both, nil
}

// stopAndSave probes anew, since another process may have stopped the job while this one waited.
func (j *endingJob) stopAndSave(ctx context.Context) (status journal.Status, err error) {
	switch status = j.ProbeJob(ctx, j.journal, j.Run); {
	case status.State == shell.Unknown, status.State == shell.Producing && !j.called:
		return status, sdk.Retry(fmt.Errorf("it is %s now, so it is left: %s", status.State, status.Detail), 0)
	case status.State == shell.Lost:
		// A backend that is down could remove nothing, and may come back with the journal.
		_, err = j.conn.List(ctx, sdk.Filter{Kind: sdk.Sandbox, Names: []string{cmp.Or(j.Job.Sandbox.ID, j.Job.Sandbox.Name, string(j.ID))}})
	case status.ExitCode == nil:
		status, err = j.stop(ctx, status)
	}
	if err != nil {
		return status, err
	}
	return j.save(ctx, status)
}

func (j *endingJob) stop(ctx context.Context, status journal.Status) (journal.Status, error) {
	if status.State == shell.Producing {
		status.State = shell.Stopped
	}
	_, err := j.Store.Update(ctx, j.ID, func(run *ledger.Run) error {
		run.Job.Stopping = j.markFor(status).Reason
		return nil
	})
	if err == nil {
		err = j.journal.Stop(ctx)
	}
	if err != nil {
		return status, fmt.Errorf("cannot stop it: %w", err)
	}
	tail, err := j.journal.Probe(ctx)
	return withTail(status, tail), err
}

func (j *endingJob) save(ctx context.Context, status journal.Status) (journal.Status, error) {
	if status.State == shell.Lost && j.journal.Execer != nil {
		_ = j.journal.Stop(ctx) // It may be running with no journal, or out of reach.
	}
	transcript := &journal.Transcript{Status: status, Job: *j.Job, Place: j.Records[0]}
	err := j.Transcripts().Save(ctx, transcript, j.journal)
	return transcript.Status, err
}

func (j *endingJob) mark(ctx context.Context, status journal.Status) (err error) {
	j.note = fmt.Sprintf("job %q %s", status.ID, status.State)
	if status.ExitCode != nil {
		j.note += fmt.Sprintf(" with exit code %d", *status.ExitCode)
	}
	if status.State == shell.Lost {
		j.note += ": " + status.Detail
	} else {
		j.note += fmt.Sprintf("; %d bytes saved", status.StdoutBytes+status.StderrBytes)
	}
	about := subject{run: j.ID, record: j.Records[0], reason: j.markFor(status).Reason}
	if err := j.receipts(ctx, about, []ResourceResult{{Outcome: ledger.Recorded, Detail: j.note}}); err != nil {
		return err
	}
	run, err := j.Store.Update(ctx, j.ID, func(run *ledger.Run) error {
		j.Records = run.Records
		run.Ended = cmp.Or(run.Ended, j.markFor(status))
		return nil
	})
	if err == nil {
		j.Run = run
	}
	return err
}

func (j *endingJob) markFor(status journal.Status) *ledger.Ending {
	reasons := map[shell.State]ledger.Reason{shell.Finished: ledger.JobFinished, shell.Expired: ledger.JobExpired, shell.Lost: ledger.JobLost}
	now := time.Now().UTC()
	// Only a job that has tracked something elsewhere can have a create in flight.
	return &ledger.Ending{At: now, Quiet: now, Reason: cmp.Or(reasons[status.State], ledger.EndedByCall), Clean: len(j.Records) == 1}
}
