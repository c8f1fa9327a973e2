package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
)

func endCommand() command {
	return command{
		name: "end", operands: "ID [--force]",
		summary:  "Reap a run and its children now.",
		details:  "An id that is not in the ledger is no error, so the command is safe to repeat.",
		examples: []string{`reaper end "$REAPER_RUN"`},
		define: func(flags *pflag.FlagSet) action {
			force := flags.Bool("force", false, "end a run whose owner is unknown too, and forget what cannot be removed")
			return func(ctx context.Context, s *session, operands []string) error {
				if len(operands) != 1 {
					return usageError("name one run to end; `reaper ls` lists them")
				}
				engine, err := s.openWithProgress(ctx)
				if err != nil {
					return err
				}
				report, err := engine.End(ctx, core.RunID(operands[0]), core.EndOptions{Force: *force})
				return showReport(s, report, err)
			}
		},
	}
}
