package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/story"
)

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
		t.header("JOB", "FILES", "OUTCOME", "REASON")
	}
	for _, e := range p.Deleted {
		t.row(e.ID, strings.Join(e.Files, " "), "deleted", because(e.Reason, e.Detail))
	}
	for _, e := range p.Kept {
		t.row(e.ID, strings.Join(e.Files, " "), "kept", because(e.Reason, e.Detail))
	}
	t.line("%s deleted, %d kept.", story.Count(len(p.Deleted), "journal"), len(p.Kept))
	if p.AgeGate == "unavailable" {
		t.line("The age gate is unavailable: stat or date does not work there, so no orphan was deleted.")
	}
}
