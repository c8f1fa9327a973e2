package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/sdk"
)

func beginCommand() command {
	return command{
		name: "begin", operands: "[-b BACKEND]... (--owner-pid PID | --deadline D) [--env]",
		summary: "Begin a run for a script or a CI job, and print its id.",
		details: "The run lasts until `reaper end`, its deadline, or its owner's death.\n" +
			"With --env it captures its backends for that long, for every command that has the variables.",
		examples: []string{
			"export REAPER_RUN=$(reaper begin -b docker --owner-pid $$)",
			`reaper begin -b docker --deadline 1h --env >>"$GITHUB_ENV"`,
		},
		define: func(flags *pflag.FlagSet) action {
			readOptions := beginFlags(flags)
			owner := flags.Int("owner-pid", 0, "end the run when process `PID` dies")
			env := flags.Bool("env", false, "capture the backends, and print KEY=value lines in place of the id")
			readKinds := captureFlag(flags)
			return func(ctx context.Context, s *session, operands []string) error {
				options, err := readOptions()
				if err != nil {
					return err
				}
				if flags.Changed("owner-pid") && *owner <= 0 {
					return usageError("--owner-pid must be a process id, which is more than 0")
				}
				if *owner == 0 && options.Deadline.IsZero() {
					return usageError("give --owner-pid or --deadline, or the run would never end")
				}
				kinds, err := readKinds()
				if len(kinds) > 0 && !*env {
					return usageError("--capture needs --env")
				}
				if err = errors.Join(err, noOperands(operands)); err != nil {
					return err
				}
				s.options.Resumed = sayResumed
				engine, err := s.open(ctx)
				if err != nil {
					return err
				}
				if *env {
					return beginCaptured(ctx, s, *owner, options, kinds)
				}
				id, err := engine.BeginDetached(ctx, *owner, options)
				if err != nil {
					return err
				}
				return show(s, map[string]core.RunID{"id": id}, func(t *table) { t.row(string(id)) })
			}
		},
	}
}

func beginCaptured(ctx context.Context, s *session, owner int, options core.BeginOptions, kinds []sdk.Kind) error {
	id, env, err := s.engine.BeginCaptured(ctx, owner, options, kinds...)
	if err != nil {
		return err
	}
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(env)) {
		// What followed a line break would be read as another variable.
		if strings.ContainsAny(env[name], "\r\n") && !s.json {
			_, err := s.engine.End(ctx, id, core.EndOptions{})
			return errors.Join(fmt.Errorf("%s has a line break, so it needs --json", name), err)
		}
		fmt.Fprintf(&lines, "%s=%s\n", name, env[name])
	}
	return show(s, env, func(t *table) { fmt.Fprint(t.out, lines.String()) })
}
