package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/internal/jobs"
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

var errJobsOff = invalid("a job needs the ledger, and mode off writes none")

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
		return JobStatus{}, errJobsOff
	}
	if err := e.checkCacheDir(); err != nil {
		return JobStatus{}, err
	}
	conn, job, err := e.openPlace(ctx, options.JobPlace)
	if err != nil {
		return JobStatus{}, err
	}
	host, now := e.sweeper.Probe.Host, time.Now().UTC()
	run := ledger.Run{
		Version: ledger.FormatVersion, ID: ledger.NewRunID(), Began: now, Host: host, Deadline: now.Add(options.TTL),
		Records: []ledger.Record{conn.Record(host)}, Job: &job,
	}
	if run.About, err = about("", options.Command); err != nil {
		return JobStatus{}, err
	}
	job.ID, job.Nonce, job.Adopt = cmp.Or(options.ID, string(run.ID)), randomHex()+randomHex(), options.Adopt
	job.LostAfter, job.Retain = cmp.Or(options.LostAfter, DefaultLostAfter), cmp.Or(options.Retain, DefaultRetention)
	engine := jobs.Engine{AwaitRemovals: e.sweeper.AwaitRemovals, Watch: e.watchDetached, Reap: func(ctx context.Context, run ledger.Run) error {
		report, err := e.sweeper.Reap(ctx, []ledger.Run{run}, sweep.Options{})
		return errors.Join(err, report.Err())
	}}
	return e.jobs().Start(ctx, engine, conn, run, e.jobCommand(conn, run, options.Command))
}

func (e *Engine) jobs() jobs.Jobs {
	return jobs.New(e.sweeper.Store, e.sweeper.Catalog, e.sweeper.Probe.Host, e.sweeper.OpenJournal)
}

// Jobs describes every job, oldest first. It probes those that are not saved, and changes nothing.
// If a transcript cannot be read, the error says so and the list holds the rest.
func (e *Engine) Jobs(ctx context.Context) ([]JobStatus, error) { return e.jobs().List(ctx) }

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
	request := jobs.LogRequest{ID: id, Stream: shell.Stdout, From: options.From, Follow: options.Follow}
	if options.Stderr {
		request.Stream = shell.Stderr
	}
	return e.jobs().Logs(ctx, e.pool, w, request)
}

// Pruning says which journals were Deleted and which Kept, each with its ID, Files, Reason and
// Detail. Its AgeGate is "unavailable" if the ages of files could not be read.
type Pruning = shell.Pruning

// PruneOptions say where to prune.
type PruneOptions struct {
	JobPlace
	// OrphanTTL, or DefaultOrphanTTL, is how long a journal of no known job must lie unchanged.
	OrphanTTL *time.Duration
}

// PruneJobs deletes the journals of jobs that are over, and saves any that is not saved yet first.
func (e *Engine) PruneJobs(ctx context.Context, options PruneOptions) (Pruning, error) {
	orphanTTL := DefaultOrphanTTL
	if options.OrphanTTL != nil {
		orphanTTL = *options.OrphanTTL
	}
	if orphanTTL < 0 {
		return Pruning{}, invalid("the TTL of orphans cannot be negative")
	}
	if e.isOff() {
		return Pruning{}, ErrOff
	}
	conn, place, err := e.openPlace(ctx, options.JobPlace)
	if err != nil {
		return Pruning{}, err
	}
	return e.jobs().Prune(ctx, conn, place, orphanTTL)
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
