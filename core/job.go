package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/journal"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/sweep"
	"github.com/reaper/reaper/core/watchdog"
	shell "github.com/reaper/reaper/internal/journal"
	"github.com/reaper/reaper/sdk"
)

// The defaults of jobs.
const (
	DefaultLostAfter = time.Hour
	DefaultRetention = 7 * 24 * time.Hour
	DefaultOrphanTTL = 24 * time.Hour
)

// journalsFolder is reaper's own, so that a prune never meets a user's files.
const journalsFolder = "reaper-jobs"

// JobStatus describes a detached job.
type JobStatus = journal.Status

// JobState is how a job stands.
type JobState = shell.State

// A job is producing or unknown until it comes to one of the other states, which last.
const (
	JobProducing = shell.Producing
	// JobUnknown means that the probe failed.
	JobUnknown  = shell.Unknown
	JobFinished = shell.Finished
	// JobExpired means that it passed its TTL, and JobStopped that a call ended it.
	JobExpired = shell.Expired
	JobStopped = shell.Stopped
	// JobLost means that it has no transcript.
	JobLost = shell.Lost
)

// JobPlace is where jobs work and write their journals.
type JobPlace struct {
	Backend Target
	// Sandbox is the name or id of one that exists. The process backend needs none.
	Sandbox string
	// Dir gets the folder reaper-jobs, for the journals. It is /tmp in a sandbox. On the host, they
	// go to the cache folder unless it is set.
	Dir string
}

// JobOptions describe a detached job.
type JobOptions struct {
	JobPlace
	Command []string
	// TTL is how long the job may work.
	TTL time.Duration
	// ID is any text. By default it is the id of the job's run.
	ID string
	// Adopt removes the sandbox with the job.
	Adopt bool
	// LostAfter is how long past its TTL a job that cannot be probed is waited for: DefaultLostAfter.
	LostAfter time.Duration
	// Retain is how long its transcript is kept: DefaultRetention.
	Retain time.Duration
}

func (o JobOptions) check() error {
	switch {
	case len(o.Command) == 0 || o.Command[0] == "":
		return invalid("a job needs a command")
	case o.TTL <= 0:
		return invalid("a job needs a TTL, or it might never end")
	case o.LostAfter < 0 || o.Retain < 0:
		return invalid("a job's times cannot be negative")
	case o.Adopt && o.Sandbox == "":
		return invalid("name the sandbox to adopt")
	case o.ID != "" && shell.CheckID(o.ID) != nil:
		return invalidCall{shell.CheckID(o.ID)}
	}
	return nil
}

// StartJob starts a command that outlives this process, in a run of its own. When it finishes or
// passes its TTL, its output is saved, and only then is that run reaped.
func (e *Engine) StartJob(ctx context.Context, options JobOptions) (JobStatus, error) {
	if err := options.check(); err != nil {
		return JobStatus{}, err
	}
	if e.isOff() {
		return JobStatus{}, invalid("a job needs the ledger, and mode off writes none")
	}
	conn, job, err := e.openPlace(ctx, options.JobPlace)
	if err != nil {
		return JobStatus{}, err
	}
	host, now := e.sweeper.Probe.Host, time.Now().UTC()
	run := ledger.Run{
		Version: ledger.FormatVersion, ID: RunID(randomHex()), Began: now, Host: host, Deadline: now.Add(options.TTL),
		Records: []ledger.Record{conn.Record(host)}, Job: &job,
	}
	job.ID, job.Nonce, job.Adopt = cmp.Or(options.ID, string(run.ID)), randomHex()+randomHex(), options.Adopt
	job.LostAfter, job.Retain = cmp.Or(options.LostAfter, DefaultLostAfter), cmp.Or(options.Retain, DefaultRetention)
	j := sweep.JournalOf(conn, job)
	if err := e.checkUnused(ctx, j); err != nil {
		return JobStatus{}, err
	}
	if err := e.store(ctx, run); err != nil {
		return JobStatus{}, err
	}
	if err := e.guardJob(ctx, conn, run); err != nil {
		return JobStatus{}, errors.Join(err, e.withdrawJob(ctx, run))
	}
	if err := j.Start(ctx, e.jobCommand(conn, run, options.Command)); errors.Is(err, shell.ErrRefused) {
		return JobStatus{}, errors.Join(fmt.Errorf("cannot start the job with its journal in %s: %w", job.Dir, err), e.withdrawJob(ctx, run))
	} else if err != nil {
		return JobStatus{}, fmt.Errorf("job %q may have started, so run %s stays in the ledger: %w", job.ID, run.ID, err)
	}
	// Whoever ended the run meanwhile may have found no process to stop.
	if now, getErr := e.sweeper.Store.Get(ctx, run.ID); errors.Is(getErr, ErrNotFound) || now.Job != nil && (now.Ended != nil || now.Job.Stopping != "") {
		_ = j.Stop(ctx) // An adopted sandbox is gone by now.
	}
	status := journal.Describe(run)
	status.State = JobProducing
	return status, nil
}

// openPlace returns the part of a job that says where it is.
func (e *Engine) openPlace(ctx context.Context, place JobPlace) (conn *dispatch.Conn, job ledger.Job, err error) {
	if conn, err = e.open(ctx, place.Backend, sdk.Sandbox); err != nil {
		return nil, job, err
	}
	switch job.Dir = path.Join(cmp.Or(place.Dir, "/tmp"), journalsFolder); {
	case !conn.Capabilities.Exec:
		err = invalid("backend %s cannot run commands, so it has no jobs", conn.Name)
	case conn.Capabilities.ExecOnHost && place.Dir == "":
		job.Dir = e.sweeper.Transcripts().HostDir()
	case conn.Capabilities.ExecOnHost:
		job.Dir, err = filepath.Abs(job.Dir)
	case place.Sandbox == "":
		err = invalid("name a sandbox on %s", conn.Name)
	case !path.IsAbs(job.Dir):
		err = invalid("the folder for journals in a sandbox must be an absolute path, and %q is not", place.Dir)
	}
	if err != nil || place.Sandbox == "" {
		return conn, job, err
	}
	found, err := conn.List(ctx, sdk.Filter{Kind: sdk.Sandbox, Names: []string{place.Sandbox}})
	switch {
	case err != nil:
		return nil, job, err
	case len(found) == 0:
		return nil, job, fmt.Errorf("%s has no sandbox %q", conn.Name, place.Sandbox)
	case len(found) > 1:
		return nil, job, fmt.Errorf("%s has %d sandboxes called %q; give the id of one", conn.Name, len(found), place.Sandbox)
	}
	job.Sandbox = found[0].Ref
	return conn, job, nil
}

func (e *Engine) checkUnused(ctx context.Context, j shell.Journal) error {
	runs, err := e.sweeper.Store.Runs(ctx, ledger.Query{})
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

// guardJob lists the sandbox, adopted or not, so that any other run which covers it hands it over.
func (e *Engine) guardJob(ctx context.Context, conn *dispatch.Conn, run ledger.Run) error {
	if name := cmp.Or(run.Job.Sandbox.ID, run.Job.Sandbox.Name); name != "" {
		if err := e.sweeper.Store.Add(ctx, run.ID, run.Records[0], []ledger.Entry{{Kind: sdk.Sandbox, Name: name, Mark: ledger.Adopted}}); err != nil {
			return err
		}
		if err := e.sweeper.AwaitRemovals(ctx, conn, func(r sdk.Resource) bool { return r.Kind == sdk.Sandbox && r.Is(name) }); err != nil {
			return fmt.Errorf("no job was started: %w", err)
		}
	}
	return e.watchDetached(ctx, run.ID)
}

// withdrawJob leaves the sandbox as it was, unless another run has handed it over meanwhile.
func (e *Engine) withdrawJob(ctx context.Context, run ledger.Run) error {
	ctx = context.WithoutCancel(ctx)
	run, err := e.sweeper.Store.Update(ctx, run.ID, func(run *ledger.Run) error {
		now := time.Now().UTC()
		run.Job.Adopt, run.Ended = false, &ledger.Ending{At: now, Quiet: now, Clean: true, Reason: ledger.JobNotStarted}
		return nil
	})
	if err != nil {
		return err
	}
	report, err := e.sweeper.Reap(ctx, []ledger.Run{run}, sweep.Options{})
	return errors.Join(err, report.Err())
}

// jobCommand takes a job on the host out of its caller's run and CI job, and into its own run.
func (e *Engine) jobCommand(conn *dispatch.Conn, run ledger.Run, args []string) shell.Command {
	command := shell.Command{Args: args}
	if conn.Capabilities.ExecOnHost {
		command.Unset = watchdog.Withheld()
		for _, pair := range e.newRun(run).Environ(nil) {
			// It may hold a password, which a list of processes would show.
			if !strings.HasPrefix(pair, ledgerVariable+"=") {
				command.Env = append(command.Env, pair)
			}
		}
	}
	return command
}
