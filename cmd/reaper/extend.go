package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/story"
	"github.com/reaper/reaper/internal/text"
)

func extendCommand() command {
	return command{
		name: "extend", operands: "RUN D",
		summary:  "Move a run's deadline to D from now, at its providers too.",
		details:  "It also moves the end of what --linger or --keep-on-failure has kept. A run that is over cannot be extended.",
		examples: []string{"reaper extend shop 2h"},
		define:   func(*pflag.FlagSet) action { return extend },
	}
}

type extension struct {
	ID       core.RunID `json:"id"`
	Deadline time.Time  `json:"deadline"`
}

func extend(ctx context.Context, s *session, operands []string) error {
	if len(operands) != 2 {
		return usageError("name a run and a duration, such as: reaper extend shop 2h")
	}
	period, err := text.ParseDuration(operands[1])
	if err != nil {
		return usageError(err.Error())
	}
	if period <= 0 {
		return usageError("the duration must be more than 0; to end a run now, use `reaper end`")
	}
	engine, err := s.open(ctx)
	if err != nil {
		return err
	}
	id, err := engine.Resolve(ctx, core.RunID(operands[0]))
	if err != nil {
		return err
	}
	result := extension{id, time.Now().Add(period).UTC()}
	if err := engine.Extend(ctx, id, result.Deadline); err != nil {
		return err
	}
	warnOfAncestors(ctx, engine, id, result.Deadline)
	return show(s, result, func(t *table) {
		t.line("Run %s now has its deadline at %s.", story.Short(id), story.Clock(result.Deadline))
	})
}

func warnOfAncestors(ctx context.Context, engine *core.Engine, id core.RunID, deadline time.Time) {
	for seen := map[core.RunID]bool{}; id != "" && !seen[id]; {
		run, _ := engine.Status(ctx, id) // One that is not there ends nothing.
		if len(seen) > 0 && !run.Deadline.IsZero() && run.Deadline.Before(deadline) {
			warn(fmt.Sprintf("its parent %s ends at %s, and it with it; extend that too", story.Short(id), story.Clock(run.Deadline)))
		}
		seen[id], id = true, run.Parent
	}
}
