package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
)

func beginCommand() command {
	return command{
		name: "begin", operands: "[-b BACKEND]... (--owner-pid PID | --deadline D)",
		summary: "Begin a run for a script or a CI job, and print its id.",
		details: "The run lasts until `reaper end`, its deadline, or its owner's death.",
		examples: []string{
			"export REAPER_RUN=$(reaper begin -b docker --owner-pid $$)",
			`echo "REAPER_RUN=$(reaper begin -b docker --deadline 1h)" >>"$GITHUB_ENV"`,
		},
		define: func(flags *pflag.FlagSet) action {
			readOptions := beginFlags(flags)
			owner := flags.Int("owner-pid", 0, "end the run when process `PID` dies")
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
				if err := noOperands(operands); err != nil {
					return err
				}
				engine, err := s.open(ctx)
				if err != nil {
					return err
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
