package main

import (
	"context"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
)

func jobWaitCommand() command {
	return command{
		name: "wait", operands: "ID",
		summary:    "Wait for a job to end, and exit as it did.",
		details:    "The exit status is 124 if the job passed its TTL, and 125 if it has none or reaper fails.",
		examples:   []string{"reaper job wait nightly && echo passed"},
		ownFailure: statusOwnFailure,
		define: onJob((*core.Engine).WaitJob, func(s *session, job core.JobStatus) error {
			if err := show(s, job, func(*table) {}); err != nil {
				return err
			}
			switch {
			case job.State == core.JobExpired:
				return exitError{statusTimedOut, fmt.Errorf("job %q passed its TTL", job.ID)}
			case job.ExitCode == nil:
				return fmt.Errorf("job %q is %s, and has no exit status", job.ID, because(job.State, job.Detail))
			case *job.ExitCode != 0:
				return exitError{status: *job.ExitCode}
			}
			return nil
		}),
	}
}

func jobStopCommand() command {
	return command{
		name: "stop", operands: "ID",
		summary:  "Stop a job, save its output, and reap its run.",
		details:  "A job that has ended already is no error.",
		examples: []string{"reaper job stop nightly"},
		define: onJob((*core.Engine).StopJob, func(s *session, job core.JobStatus) error {
			return show(s, job, func(t *table) { t.line("Job %q is %s.", job.ID, job.State) })
		}),
	}
}

// onJob defines a command that makes one call on one job.
func onJob(call func(*core.Engine, context.Context, string) (core.JobStatus, error), tell func(*session, core.JobStatus) error) func(*pflag.FlagSet) action {
	return func(*pflag.FlagSet) action {
		return func(ctx context.Context, s *session, operands []string) error {
			if len(operands) != 1 {
				return usageError("name one job; `reaper job ls` lists them")
			}
			engine, err := s.open(ctx)
			if err != nil {
				return err
			}
			job, err := call(engine, ctx, operands[0])
			if err != nil {
				return err
			}
			return tell(s, job)
		}
	}
}
