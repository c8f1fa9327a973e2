package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/journal"
	"github.com/reaper/reaper/core/ledger"
	shell "github.com/reaper/reaper/internal/journal"
	"github.com/reaper/reaper/sdk"
)

var errSaving = errors.New("another process is saving its transcript")

// EndRequest is an open job that a sweep has met.
type EndRequest struct {
	Run ledger.Run
	// Conn is its backend, unless Unreached says why that is not open.
	Conn      *dispatch.Conn
	Unreached error
	Call      decide.Call
	DryRun    bool
}

// Ending is what has become of a job. With no Outcome its run is over, and Detail says how it ended.
type Ending struct {
	Run       ledger.Run
	Outcome   ledger.Outcome
	Reason    ledger.Reason
	Detail    string
	Transient bool
}

// ending is a job on its way: probe, stop, save, receipt, mark ended. Each step can be killed and
// run again.
type ending struct {
	jobs    Jobs
	run     ledger.Run
	conn    *dispatch.Conn
	call    decide.Call
	journal shell.Journal
	note    string
}

// Save saves the transcript of a job that has finished, and leaves its reaping to a sweep.
func (js Jobs) Save(ctx context.Context, conn *dispatch.Conn, run ledger.Run) error {
	e := &ending{jobs: js, run: run, conn: conn, journal: JournalOf(conn, *run.Job)}
	if js.Probe(ctx, e.journal, run).State != shell.Finished {
		return nil
	}
	return e.conclude(ctx, e.stopAndSave)
}

// End marks a job's run as ended if the job is over, once its transcript is saved.
func (js Jobs) End(ctx context.Context, request EndRequest) Ending {
	e := &ending{jobs: js, run: request.Run, conn: request.Conn, call: request.Call}
	result := e.try(ctx, request)
	if e.call == decide.ForceEnd && result.Outcome != "" && result.Reason != ledger.Claimed && ctx.Err() == nil {
		status := journal.Describe(e.run)
		status.State, status.Detail = shell.Lost, "it was given up by force: "+result.Detail
		result = e.resultOf(e.conclude(ctx, func(ctx context.Context) (journal.Status, error) { return e.save(ctx, status) }))
	}
	result.Run = e.run
	return result
}

func (e *ending) try(ctx context.Context, request EndRequest) Ending {
	if unreached, ok := errors.AsType[dispatch.OutOfReach](request.Unreached); ok {
		return Ending{Outcome: ledger.Kept, Reason: unreached.Reason, Detail: unreached.Detail}
	}
	status, err := e.status(ctx, request.Unreached)
	if err != nil {
		return e.resultOf(err)
	}
	switch step, id := e.step(status), e.run.Job.ID; {
	case step == decide.StuckJob || step == decide.LeaveJob && status.State == shell.Unknown:
		result := Ending{Outcome: ledger.Kept, Reason: ledger.JobUnknown, Detail: fmt.Sprintf("job %q cannot be probed: %s", id, status.Detail)}
		if step == decide.StuckJob {
			result.Outcome = ledger.Incomplete
		}
		if step == decide.StuckJob && e.call != decide.ForceEnd {
			result.Detail += fmt.Sprintf("; to give up its transcript, run `reaper end --force %s`", e.run.ID)
		}
		return result
	case step == decide.LeaveJob:
		return Ending{Outcome: ledger.Kept, Reason: ledger.JobProducing, Detail: fmt.Sprintf("job %q has written %d bytes", id, status.StdoutBytes)}
	case request.DryRun:
		e.run.Ended = e.markFor(status)
		return Ending{Detail: fmt.Sprintf("job %q is %s", id, status.State)}
	}
	return e.resultOf(e.conclude(ctx, e.stopAndSave))
}

func (e *ending) status(ctx context.Context, unreached error) (journal.Status, error) {
	if unreached != nil {
		return journal.Status{State: shell.Unknown, Detail: unreached.Error()}, nil
	}
	e.journal = JournalOf(e.conn, *e.run.Job)
	switch saved, err := e.jobs.transcripts.Get(e.run.ID); {
	case err != nil:
		return journal.Status{}, err
	case saved != nil:
		return saved.Status, nil
	}
	return e.jobs.Probe(ctx, e.journal, e.run), nil
}

func (e *ending) step(status journal.Status) decide.JobStep {
	return decide.Job(decide.JobFacts{Run: e.run, State: status.State, Exited: status.ExitCode != nil, Call: e.call})
}

func (e *ending) resultOf(err error) Ending {
	if err == nil {
		return Ending{Detail: e.note}
	}
	result := Ending{Outcome: ledger.Incomplete, Reason: ledger.JobUnsaved, Detail: fmt.Sprintf("job %q: %s", e.run.Job.ID, err), Transient: sdk.Classify(err).Class == sdk.Transient}
	if errors.Is(err, errSaving) {
		if result.Reason = ledger.Claimed; e.call == decide.NoCall {
			result.Outcome = ledger.Kept
		}
	}
	return result
}

// conclude calls save unless a transcript is saved already, and then marks the run as ended.
func (e *ending) conclude(ctx context.Context, save func(context.Context) (journal.Status, error)) error {
	unlock, err := e.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	switch run, err := e.jobs.store.Get(ctx, e.run.ID); {
	case errors.Is(err, ledger.ErrNotFound): // A racing sweep has reaped it.
		e.run.Ended = e.markFor(journal.Status{})
		if saved, _ := e.jobs.transcripts.Get(e.run.ID); saved != nil {
			e.run.Ended = e.markFor(saved.Status)
		}
		return nil
	case err != nil:
		return err
	case run.Flaw != nil:
		return run.CheckWhole()
	default:
		if e.run = run; !run.HasOpenJob() {
			return nil
		}
	}
	var status journal.Status
	if saved, getErr := e.jobs.transcripts.Get(e.run.ID); saved != nil {
		status = saved.Status
	} else if err = getErr; err == nil {
		status, err = save(ctx)
	}
	if err != nil {
		return err
	}
	return e.mark(ctx, status)
}

// lock shuts out this machine's other savers, and those of a shared ledger.
func (e *ending) lock(ctx context.Context) (func(), error) {
	waiting, cancel := context.WithTimeout(ctx, e.jobs.catalog.CallTimeout)
	defer cancel()
	unlock, err := e.jobs.transcripts.Lock(waiting, e.run.ID)
	if err != nil {
		if waiting.Err() != nil && ctx.Err() == nil {
			err = errSaving
		}
		return nil, err
	}
	claimed, release, err := e.jobs.store.Claim(ctx, []ledger.RunID{e.run.ID})
	if err != nil {
		unlock()
		return nil, err
	}
	both := func() { release(); unlock() }
	if _, err := e.jobs.store.Get(ctx, e.run.ID); len(claimed) == 0 && !errors.Is(err, ledger.ErrNotFound) {
		both()
		return nil, errSaving
	}
	return both, nil
}

// stopAndSave probes anew, since another process may have stopped the job while this one waited.
func (e *ending) stopAndSave(ctx context.Context) (status journal.Status, err error) {
	status = e.jobs.Probe(ctx, e.journal, e.run)
	switch step := e.step(status); {
	case step == decide.LeaveJob || step == decide.StuckJob:
		return status, sdk.Retry(fmt.Errorf("it is %s now, so it is left: %s", status.State, status.Detail), 0)
	case status.State == shell.Lost:
		// A backend that is down could remove nothing, and may come back with the journal.
		_, err = e.conn.List(ctx, sdk.Filter{Kind: sdk.Sandbox, Names: []string{cmp.Or(e.run.Job.Sandbox.ID, e.run.Job.Sandbox.Name, string(e.run.ID))}})
	case step == decide.StopJob:
		status, err = e.stop(ctx, status)
	}
	if err != nil {
		return status, err
	}
	return e.save(ctx, status)
}

func (e *ending) stop(ctx context.Context, status journal.Status) (journal.Status, error) {
	if status.State == shell.Producing {
		status.State = shell.Stopped
	}
	_, err := e.jobs.store.Update(ctx, e.run.ID, func(run *ledger.Run) error {
		run.Job.Stopping = e.markFor(status).Reason
		return nil
	})
	if err == nil {
		err = e.journal.Stop(ctx)
	}
	if err != nil {
		return status, fmt.Errorf("cannot stop it: %w", err)
	}
	tail, err := e.journal.Probe(ctx)
	return withTail(status, tail), err
}

func (e *ending) save(ctx context.Context, status journal.Status) (journal.Status, error) {
	if status.State == shell.Lost && e.journal.Execer != nil {
		_ = e.journal.Stop(ctx) // It may be running with no journal, or out of reach.
	}
	transcript := &journal.Transcript{Status: status, Job: *e.run.Job, Place: e.run.Records[0]}
	err := e.jobs.transcripts.Save(ctx, transcript, e.journal)
	return transcript.Status, err
}

func (e *ending) mark(ctx context.Context, status journal.Status) (err error) {
	e.note = fmt.Sprintf("job %q %s", status.ID, status.State)
	if status.ExitCode != nil {
		e.note += fmt.Sprintf(" with exit code %d", *status.ExitCode)
	}
	if status.State == shell.Lost {
		e.note += ": " + status.Detail
	} else {
		e.note += fmt.Sprintf("; %d bytes saved", status.StdoutBytes+status.StderrBytes)
	}
	receipt := ledger.Receipt{
		Time: time.Now().UTC(), Host: e.jobs.host, Run: e.run.ID, Backend: e.run.Records[0].Backend, Endpoint: e.run.Records[0].Endpoint,
		Outcome: ledger.Recorded, Reason: e.markFor(status).Reason, Detail: e.note,
	}
	if err := e.jobs.store.WriteReceipts(ctx, []ledger.Receipt{receipt}); err != nil {
		return err
	}
	run, err := e.jobs.store.Update(ctx, e.run.ID, func(run *ledger.Run) error {
		e.run.Records = run.Records
		run.Ended = cmp.Or(run.Ended, e.markFor(status))
		return nil
	})
	if err == nil {
		e.run = run
	}
	return err
}

func (e *ending) markFor(status journal.Status) *ledger.Ending {
	return decide.MarkJob(e.run, status.State, time.Now().UTC())
}
