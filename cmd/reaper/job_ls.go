package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/story"
)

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
		t.header("JOB", "RUN", "BACKEND", "SANDBOX", "AGE", "STATUS", "EXIT", "BYTES", "NOTE")
		for _, job := range jobs {
			exit := ""
			if job.ExitCode != nil {
				exit = strconv.Itoa(*job.ExitCode)
			}
			t.row(job.ID, string(job.Run), job.Backend, job.Sandbox, story.Age(job.Began), string(job.State), exit, fmt.Sprint(job.StdoutBytes+job.StderrBytes), jobNote(job))
		}
	}))
}

func jobNote(job core.JobStatus) string {
	switch {
	case job.Detail != "":
		return job.Detail
	case !job.Saved.IsZero():
		return "saved " + story.When(job.Saved)
	case job.ExitCode == nil && time.Now().Before(job.Deadline):
		return "expires " + story.When(job.Deadline)
	}
	return "the next sweep saves it"
}
