package jobs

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

// Engine is what starting a job needs of the engine that starts it.
type Engine struct {
	AwaitRemovals func(context.Context, *dispatch.Conn, func(sdk.Resource) bool) error
	// Watch gives a run a watchdog of its own.
	Watch func(context.Context, ledger.RunID) error
	Reap  func(context.Context, ledger.Run) error
}

// Start stores a job's run, and then starts its command.
func (js Jobs) Start(ctx context.Context, engine Engine, conn *dispatch.Conn, run ledger.Run, command shell.Command) (journal.Status, error) {
	job, j := run.Job, JournalOf(conn, *run.Job)
	if err := js.checkUnused(ctx, j); err != nil {
		return journal.Status{}, err
	}
	if err := js.store.Create(ctx, run); err != nil {
		return journal.Status{}, fmt.Errorf("cannot begin a run: %w", err)
	}
	if err := js.guard(ctx, engine, conn, run); err != nil {
		return journal.Status{}, errors.Join(err, js.withdraw(ctx, engine, run))
	}
	if err := j.Start(ctx, command); errors.Is(err, shell.ErrRefused) {
		return journal.Status{}, errors.Join(fmt.Errorf("cannot start the job with its journal in %s: %w", job.Dir, err), js.withdraw(ctx, engine, run))
	} else if err != nil {
		return journal.Status{}, fmt.Errorf("job %q may have started, so run %s stays in the ledger: %w", job.ID, run.ID, err)
	}
	// Whoever ended the run meanwhile may have found no process to stop.
	if now, getErr := js.store.Get(ctx, run.ID); errors.Is(getErr, ledger.ErrNotFound) || now.Job != nil && (now.Ended != nil || now.Job.Stopping != "") {
		_ = j.Stop(ctx) // An adopted sandbox is gone by now.
	}
	status := journal.Describe(run)
	status.State = shell.Producing
	return status, nil
}

func (js Jobs) checkUnused(ctx context.Context, j shell.Journal) error {
	runs, err := js.store.Runs(ctx, ledger.Query{})
	if err != nil {
		return err
	}
	for _, run := range runs {
		if run.HasOpenJob() && run.Job.ID == j.ID {
			return fmt.Errorf("the id %q is taken by a job that is not saved yet, in run %s", j.ID, run.ID)
		}
	}
	switch _, err := j.Probe(ctx); {
	case err == nil:
		return fmt.Errorf("job %q has a journal in %s already; choose another id, or run `reaper job prune`", j.ID, j.Dir)
	case !errors.Is(err, shell.ErrMissing):
		return fmt.Errorf("a job needs a running sandbox with a POSIX sh: %w", err)
	}
	return nil
}

// guard lists the sandbox, adopted or not, so that any other run which covers it hands it over.
func (js Jobs) guard(ctx context.Context, engine Engine, conn *dispatch.Conn, run ledger.Run) error {
	if name := cmp.Or(run.Job.Sandbox.ID, run.Job.Sandbox.Name); name != "" {
		if err := js.store.Add(ctx, run.ID, run.Records[0], []ledger.Entry{{Kind: sdk.Sandbox, Name: name, Mark: ledger.Adopted}}); err != nil {
			return err
		}
		if err := engine.AwaitRemovals(ctx, conn, func(r sdk.Resource) bool { return r.Kind == sdk.Sandbox && r.Is(name) }); err != nil {
			return fmt.Errorf("no job was started: %w", err)
		}
	}
	return engine.Watch(ctx, run.ID)
}

// withdraw leaves the sandbox as it was, unless another run has handed it over meanwhile.
func (js Jobs) withdraw(ctx context.Context, engine Engine, run ledger.Run) error {
	ctx = context.WithoutCancel(ctx)
	run, err := js.store.Update(ctx, run.ID, func(run *ledger.Run) error {
		now := time.Now().UTC()
		run.Job.Adopt, run.Ended = false, &ledger.Ending{At: now, Quiet: now, Clean: true, Reason: ledger.JobNotStarted}
		return nil
	})
	if err != nil {
		return err
	}
	return engine.Reap(ctx, run)
}
