package main

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
)

func releaseCommand() command {
	return command{
		name: "release", operands: "-b BACKEND [--kind K] [--keep] NAME...",
		summary:  "Remove some of a run's resources, and then forget them.",
		examples: []string{"reaper release -b docker db", "reaper release -b docker --keep db   # it outlives the run"},
		define: func(flags *pflag.FlagSet) action {
			join := selectionFlags(flags)
			keep := flags.Bool("keep", false, "disown them, and remove nothing")
			return func(ctx context.Context, s *session, names []string) error {
				if len(names) == 0 {
					return usageError("name what to release")
				}
				run, selection, err := join(ctx, s, names)
				if err != nil {
					return err
				}
				release := run.Release
				if *keep {
					release = run.Disown
				}
				results, err := release(ctx, selection)
				if err != nil && len(results) == 0 {
					return err
				}
				results = append([]core.ResourceResult{}, results...)
				return errors.Join(err, show(s, map[string][]core.ResourceResult{"resources": results}, func(t *table) { t.resources(selection.Backend.BackendName(), results, false) }))
			}
		},
	}
}
