package main

import (
	"context"
	"time"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/story"
)

// whyPatience is how long `why` waits on its second look, when its answer hangs on a backend that was not heard.
const whyPatience = 10 * time.Second

func whyCommand() command {
	return command{
		name: "why", operands: "NAME [-b BACKEND]...",
		summary:  "Say why a resource or a run is still here, or why it went, and what to do next.",
		details:  "NAME is a resource's name or id, a process's name or pid, or a run. The exit status is 1 if nothing is known of it.",
		examples: []string{"reaper why shop-db-1", "reaper why 7daac6d0", "reaper why -b docker old-db"},
		define: func(flags *pflag.FlagSet) action {
			backends := backendsFlag(flags, "also look for it among what no run owns on `NAME[:TARGET]`; repeatable")
			return func(ctx context.Context, s *session, operands []string) error {
				if len(operands) != 1 || operands[0] == "" {
					return usageError("name one resource or run")
				}
				engine, err := s.open(ctx)
				if err != nil {
					return err
				}
				answer, err := explain(ctx, engine, operands[0], *backends, surveyPatience)
				if err == nil && answer.HangsOnABackend() {
					answer, err = explain(ctx, engine, operands[0], *backends, whyPatience)
				}
				if err != nil {
					return err
				}
				err = show(s, answer, func(t *table) {
					for _, line := range answer.Lines {
						t.line("%s", line)
					}
				})
				if err == nil && !answer.Found {
					return exitError{status: statusFailure}
				}
				return err
			}
		},
	}
}

func explain(ctx context.Context, engine *core.Engine, word string, backends []core.Target, patience time.Duration) (answer story.Answer, err error) {
	known := story.Knowledge{Unowned: map[core.Target][]core.Group{}}
	if known.Runs, err = engine.Survey(ctx, patience); err != nil {
		return answer, err
	}
	for _, backend := range backends {
		if known.Unowned[backend], err = engine.Scan(ctx, core.ScanOptions{Backend: backend}); err != nil {
			return answer, err
		}
	}
	known.Receipts, err = engine.Receipts(ctx, core.ReceiptQuery{})
	return known.Why(word), err
}
