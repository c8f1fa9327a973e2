package main

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/story"
)

// surveyPatience is how long `ls` waits for a backend by default, and `why` at first.
const surveyPatience = 2 * time.Second

func lsCommand() command {
	return command{
		name: "ls", operands: "[RUN]",
		summary:  "List runs, and what each owns.",
		details:  "Given a run, it shows all that is known of it, with the evidence that it is alive or over.",
		examples: []string{"reaper ls", "reaper ls shop", `reaper ls "$REAPER_RUN" --json`},
		define: func(flags *pflag.FlagSet) action {
			var patience time.Duration
			durationVar(flags, &patience, "wait", surveyPatience, "in the table of all runs, go on without a backend that has not answered in `D`")
			return func(ctx context.Context, s *session, operands []string) error {
				return list(ctx, s, operands, patience)
			}
		},
	}
}

func list(ctx context.Context, s *session, operands []string, patience time.Duration) error {
	if len(operands) > 1 {
		return usageError("name at most one run")
	}
	engine, err := s.open(ctx)
	if err != nil {
		return err
	}
	var runs []core.RunStatus
	began := time.Now()
	switch {
	case len(operands) == 1:
		return inspect(ctx, s, operands[0])
	case s.json: // A program gets the ledger alone, and starts no plugin.
		runs, err = engine.Runs(ctx)
	default:
		runs, err = engine.Survey(ctx, patience)
	}
	if err != nil {
		return err
	}
	return show(s, map[string][]core.RunStatus{"runs": runs}, func(t *table) {
		t.runs(runs, engine.Settings().Host)
		if patience < time.Minute && time.Since(began) >= patience && slices.ContainsFunc(runs, hasFailure) {
			t.line("`reaper ls --wait 1m` gives a slow backend more time.")
		}
	})
}

func (t *table) runs(runs []core.RunStatus, host string) {
	if len(runs) == 0 {
		t.line("No runs.")
		return
	}
	t.header("RUN", "NAME", "COMMAND", "FOLDER", "AGE", "STATE", "OWNS")
	t.least = []int{14, 10, 12, 10, 8, 23, 31}
	var notes []string
	for depth, run := range story.Families(runs) {
		id := story.Short(run.ID)
		if depth > 0 {
			id = strings.Repeat("  ", min(depth, 3)-1) + "└ " + id
		}
		owns := story.Tally(story.Owned(run))
		if run.Job != "" && run.Verdict != core.Over {
			owns = strings.TrimSuffix("1 job, "+owns, ", ")
		}
		if unheard := unheardAt(run); len(unheard) > 0 {
			owns, notes = strings.TrimSpace(owns+" ?"), append(notes, unheard...)
		}
		folder := story.Folder(run.Folder)
		if run.Host != host && run.Host != "" {
			folder = run.Host + ":" + run.Folder
		}
		t.row(id, cmp.Or(run.Name, run.Job), run.Command, folder, story.Age(run.Began), story.State(run), cmp.Or(owns, "nothing"))
		switch {
		case run.Verdict == core.Unknown:
			notes = append(notes, "`reaper why RUN` says what keeps a run unknown.")
		case run.Verdict == core.Over && run.Ended.IsZero():
			notes = append(notes, "`reaper sweep` reaps the runs that are over.")
		case story.AwaitsOwner(run):
			notes = append(notes, "A run that has ended stays listed until its owner has gone.")
		}
	}
	slices.Sort(notes)
	for _, note := range slices.Compact(notes) {
		t.line("%s", note)
	}
}

func hasFailure(run core.RunStatus) bool {
	return slices.ContainsFunc(run.Records, func(record core.RecordStatus) bool { return record.Error != "" })
}

// unheardAt says which of a run's backends could not be asked.
func unheardAt(run core.RunStatus) (notes []string) {
	for _, record := range run.Records {
		if record.WaitingFor != "" && run.Verdict == core.Over {
			notes = append(notes, "? "+record.Backend+": waiting for host "+record.WaitingFor)
		} else if record.WaitingFor != "" {
			notes = append(notes, "? Only host "+record.WaitingFor+" can list its own "+record.Backend+".")
		} else if record.Error != "" {
			notes = append(notes, "? "+because(record.Backend, record.Error))
		}
	}
	return notes
}
