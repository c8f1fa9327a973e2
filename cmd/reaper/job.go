package main

import (
	"context"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
)

func jobCommand() command {
	return command{
		name:     "job",
		summary:  "Run detached jobs, whose output is saved before their sandbox is reaped.",
		examples: []string{`id=$(reaper job start -b docker --sandbox box --adopt --ttl 2h -- ./agent)`, `reaper job logs -f "$id"`},
		children: []command{jobStartCommand(), jobLsCommand(), jobLogsCommand(), jobWaitCommand(), jobStopCommand(), jobPruneCommand()},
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
		details: "The job has a run of its own, which outlives the caller's. `reaper job stop` stops it early.",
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
