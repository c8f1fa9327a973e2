package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
)

func trackCommand() command {
	return command{
		name: "track", operands: "-b BACKEND [--kind K] [--adopt] (NAME... | --label K=V...)",
		summary: "Make a run cover resources, before they are created.",
		details: "If it fails, create nothing. Put -- before a name that starts with a dash.",
		examples: []string{
			"reaper track -b docker db && docker run -d --name db postgres",
			"reaper track -b docker --kind network --label com.docker.compose.project=ci-42",
		},
		define: func(flags *pflag.FlagSet) action {
			join := selectionFlags(flags)
			labels := labelsFlag(flags, "cover whatever carries every `KEY=VALUE` given; repeatable")
			adopt := flags.Bool("adopt", false, "own resources that are older than the run too")
			return func(ctx context.Context, s *session, names []string) error {
				if (len(names) == 0) == (len(labels) == 0) {
					return usageError("give either names or --label")
				}
				run, selection, err := join(ctx, s, names)
				if err != nil {
					return err
				}
				selection.Labels, selection.Adopt = labels, *adopt
				return run.Track(ctx, selection)
			}
		},
	}
}

// selectionFlags declares the flags that pick resources in a run, and returns the way to join it.
func selectionFlags(flags *pflag.FlagSet) func(context.Context, *session, []string) (*core.Run, core.Selection, error) {
	backends := backendsFlag(flags, "the resources are on `NAME[:TARGET]`")
	kind := kindFlag(flags)
	id := runFlag(flags, "work in `RUN` (REAPER_RUN)")
	return func(ctx context.Context, s *session, names []string) (*core.Run, core.Selection, error) {
		backend, err := backends.one()
		if err != nil {
			return nil, core.Selection{}, err
		}
		engine, err := s.open(ctx)
		if err != nil {
			return nil, core.Selection{}, err
		}
		run, err := engine.Join(ctx, *id)
		return run, core.Selection{Backend: backend, Kind: *kind, Names: names}, err
	}
}
