package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
)

func sweepCommand() command {
	return command{
		name: "sweep", operands: "[--dry-run] [-b BACKEND]... [--max-remove N]",
		summary: "Judge every run, and reap those that are over.",
		details: "Each record is reaped at the endpoint that it names. The exit status is 1 if one is incomplete.",
		examples: []string{
			"reaper sweep --dry-run",
			"reaper sweep --plugins-dir ./bin -b docker --max-remove 50",
		},
		define: func(flags *pflag.FlagSet) action {
			dryRun := flags.Bool("dry-run", false, "print the plan, and change nothing")
			backends := backendsFlag(flags, "reap only `NAME[:TARGET]`; repeatable; never overrides a recorded endpoint")
			limit := maxRemoveFlag(flags)
			return func(ctx context.Context, s *session, operands []string) error {
				if err := noOperands(operands); err != nil {
					return err
				}
				engine, err := s.openWithProgress(ctx)
				if err != nil {
					return err
				}
				report, err := engine.Sweep(ctx, core.SweepOptions{Backends: *backends, DryRun: *dryRun, MaxRemove: limit.most})
				return showReport(s, report, err, "Nothing to reap. `reaper scan -b BACKEND` lists what no run owns.")
			}
		},
	}
}
