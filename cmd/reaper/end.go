package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
)

func endCommand() command {
	return command{
		name: "end", operands: "RUN [--force]",
		summary:  "Reap a run and its children now.",
		details:  "A run that is not in the ledger is no error, so the command is safe to repeat.",
		examples: []string{"reaper end shop", `reaper end "$REAPER_RUN" --fail-on-leak --annotate github`},
		define: func(flags *pflag.FlagSet) action {
			force := flags.Bool("force", false, "end a run whose owner is unknown too, and forget what cannot be removed")
			closing := closingFlags(flags)
			return func(ctx context.Context, s *session, operands []string) error {
				if len(operands) != 1 {
					return usageError("name one run to end; `reaper ls` lists them")
				}
				engine, err := s.openWithProgress(ctx)
				if err != nil {
					return err
				}
				id, err := engine.Resolve(ctx, core.RunID(operands[0]))
				if err == nil {
					err = closing.prepare()
				}
				if err != nil {
					return err
				}
				var brief ledger.Brief
				if run, err := engine.Status(ctx, id); err == nil {
					brief = run.Brief()
				}
				called := time.Now()
				report, err := engine.End(ctx, id, core.EndOptions{Force: *force})
				if !closing.quiet || s.json {
					err = showReport(s, report, err, fmt.Sprintf("No run matches %q. It may have been reaped already.", operands[0]))
				}
				if closing.quiet = true; closing.isSilent() { // The table has said it.
					return err
				}
				return closing.tell(newLeakReport(id, brief, engine.Leftovers(ctx, id, called, report), 0), "that the run left", err)
			}
		},
	}
}
