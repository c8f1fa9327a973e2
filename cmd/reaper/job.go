package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
)

func jobCommand() command {
	return command{
		name:     "job",
		summary:  "Run detached jobs, whose output is saved before their sandbox is reaped.",
		examples: []string{`id=$(reaper job start -b docker --sandbox box --adopt --ttl 2h -- ./agent)`, `reaper job logs -f "$id"`},
		children: []command{jobStartCommand(), jobLsCommand(), jobLogsCommand(), jobPruneCommand()},
	}
}

// placeFlags declares where journals are, and returns the way to read it.
func placeFlags(flags *pflag.FlagSet) func() (core.JobPlace, error) {
	var place core.JobPlace
	backends := backendsFlag(flags, "the sandbox is on `NAME[:TARGET]`; with process, it is this machine")
	flags.StringVar(&place.Sandbox, "sandbox", "", "the `NAME` or id of a running sandbox")
	flags.StringVar(&place.Dir, "dir", "", "journals are in `DIR`/reaper-jobs (default /tmp; for process, they are in the cache folder)")
	return func() (_ core.JobPlace, err error) {
		place.Backend, err = backends.one()
		return place, err
	}
}

func jobStartCommand() command {
	return command{
		name: "start", operands: "-b BACKEND [--sandbox NAME] [--adopt] [--id ID] --ttl D -- CMD...",
		summary: "Start a command in a sandbox, print the job's id, and return.",
		details: "The job has a run of its own, which outlives the caller's. `reaper end RUN` stops it early.",
		examples: []string{
			"reaper job start -b docker --sandbox box --adopt --ttl 2h -- ./agent --task 12",
			"reaper job start -b process --id nightly --ttl 8h -- make soak",
		},
		takesCommand: true,
		define: func(flags *pflag.FlagSet) action {
			var options core.JobOptions
			readPlace := placeFlags(flags)
			flags.BoolVar(&options.Adopt, "adopt", false, "remove the sandbox once the job's output is saved")
			flags.StringVar(&options.ID, "id", "", "call the job `ID`, which is any text (default: its run's id)")
			durationVar(flags, &options.TTL, "ttl", 0, "stop the job after `D`")
			durationVar(flags, &options.LostAfter, "lost-after", core.DefaultLostAfter, "give the job up if it still cannot be probed `D` after its TTL")
			durationVar(flags, &options.Retain, "retain", core.DefaultRetention, "keep the saved transcript for `D`")
			return func(ctx context.Context, s *session, operands []string) (err error) {
				options.Command = operands
				switch options.JobPlace, err = readPlace(); {
				case err != nil:
					return err
				case options.TTL == 0:
					return usageError("give --ttl, such as --ttl 2h, or the job might never end")
				case options.LostAfter == 0 || options.Retain == 0:
					return usageError("--lost-after and --retain must be more than 0")
				case flags.Changed("id") && options.ID == "":
					return usageError("--id is empty; leave it out for a random one")
				}
				engine, err := s.open(ctx)
				if err != nil {
					return err
				}
				job, err := engine.StartJob(ctx, options)
				if err != nil {
					return err
				}
				return show(s, job, func(t *table) { t.row(job.ID) })
			}
		},
	}
}

func jobLsCommand() command {
	return command{
		name:     "ls",
		summary:  "List jobs, those at work and those that are saved.",
		examples: []string{"reaper job ls --json"},
		define:   func(*pflag.FlagSet) action { return listJobs },
	}
}

func listJobs(ctx context.Context, s *session, operands []string) error {
	if err := noOperands(operands); err != nil {
		return err
	}
	engine, err := s.open(ctx)
	if err != nil {
		return err
	}
	jobs, err := engine.Jobs(ctx)
	if jobs == nil {
		return err
	}
	return errors.Join(err, show(s, map[string][]core.JobStatus{"jobs": jobs}, func(t *table) {
		if len(jobs) == 0 {
			t.line("No jobs.")
			return
		}
		t.row("JOB", "RUN", "BACKEND", "SANDBOX", "AGE", "STATUS", "EXIT", "BYTES", "NOTE")
		for _, job := range jobs {
			exit := ""
			if job.ExitCode != nil {
				exit = strconv.Itoa(*job.ExitCode)
			}
			t.row(job.ID, string(job.Run), job.Backend, job.Sandbox, age(job.Began), string(job.State), exit, fmt.Sprint(job.StdoutBytes+job.StderrBytes), jobNote(job))
		}
	}))
}

func jobNote(job core.JobStatus) string {
	switch {
	case job.Detail != "":
		return job.Detail
	case !job.Saved.IsZero():
		return "saved " + when(job.Saved)
	case job.ExitCode == nil && time.Now().Before(job.Deadline):
		return "expires " + when(job.Deadline)
	}
	return "the next sweep saves it"
}

func jobLogsCommand() command {
	return command{
		name: "logs", operands: "ID [-f] [--stderr] [--from BYTE]",
		summary:  "Print a job's output, from its sandbox or its saved transcript.",
		details:  "The output is the command's own, byte for byte. ID may also be that of the job's run.",
		examples: []string{"reaper job logs -f nightly", `reaper job logs nightly --from "$(wc -c <seen)" >>seen`},
		define: func(flags *pflag.FlagSet) action {
			var options core.JobLogOptions
			flags.BoolVarP(&options.Follow, "follow", "f", false, "go on until the job ends")
			flags.BoolVar(&options.Stderr, "stderr", false, "print its standard error instead")
			from := flags.String("from", "0", "skip the output before offset `BYTE`")
			return func(ctx context.Context, s *session, operands []string) (err error) {
				if len(operands) != 1 {
					return usageError("name one job; `reaper job ls` lists them")
				}
				// BSD's wc pads its count.
				if options.From, err = strconv.ParseInt(strings.TrimSpace(*from), 10, 64); err != nil || options.From < 0 {
					return usageError("--from must be a whole number of bytes, 0 or more")
				}
				engine, err := s.open(ctx)
				if err != nil {
					return err
				}
				if err = engine.JobLogs(ctx, operands[0], os.Stdout, options); err != nil && ctx.Err() != nil {
					return exitError{status: statusFailure} // Interrupted, and the job works on.
				}
				return err
			}
		},
	}
}

func jobPruneCommand() command {
	return command{
		name: "prune", operands: "-b BACKEND [--sandbox NAME] [--orphan-ttl D]",
		summary:  "Delete the journals of finished jobs from a sandbox that lives on.",
		details:  "Their transcripts are saved first. The exit status is 1 if a deletion fails.",
		examples: []string{"reaper job prune -b docker --sandbox shared", "reaper job prune -b process --orphan-ttl 1h"},
		define: func(flags *pflag.FlagSet) action {
			options := core.PruneOptions{OrphanTTL: new(time.Duration)}
			readPlace := placeFlags(flags)
			durationVar(flags, options.OrphanTTL, "orphan-ttl", core.DefaultOrphanTTL, "also delete journals of no known job that are unchanged for `D`")
			return func(ctx context.Context, s *session, operands []string) (err error) {
				if options.JobPlace, err = readPlace(); err != nil {
					return err
				}
				if err := noOperands(operands); err != nil {
					return err
				}
				engine, err := s.open(ctx)
				if err != nil {
					return err
				}
				pruning, err := engine.PruneJobs(ctx, options)
				if pruning.AgeGate == "" {
					return err
				}
				return errors.Join(err, show(s, pruning, func(t *table) { t.pruning(pruning) }))
			}
		},
	}
}

func (t *table) pruning(p core.Pruning) {
	if len(p.Deleted)+len(p.Kept) > 0 {
		t.row("JOB", "FILES", "OUTCOME", "REASON")
	}
	for _, e := range p.Deleted {
		t.row(e.ID, strings.Join(e.Files, " "), "deleted", because(e.Reason, e.Detail))
	}
	for _, e := range p.Kept {
		t.row(e.ID, strings.Join(e.Files, " "), "kept", because(e.Reason, e.Detail))
	}
	t.line("%s deleted, %d kept.", count(len(p.Deleted), "journal"), len(p.Kept))
	if p.AgeGate == "unavailable" {
		t.line("The age gate is unavailable: stat or date does not work there, so no orphan was deleted.")
	}
}
