package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// namesShown is how many names a line of the overview has room for.
const namesShown = 3

func lsCommand() command {
	return command{
		name: "ls", operands: "[ID]",
		summary:  "List runs, with the evidence that each is alive or over.",
		details:  "With an id, it also asks the run's backends what it covers, labelled resources included.",
		examples: []string{"reaper ls", `reaper ls "$REAPER_RUN" --json`},
		define:   func(*pflag.FlagSet) action { return list },
	}
}

func list(ctx context.Context, s *session, operands []string) error {
	if len(operands) > 1 {
		return usageError("name at most one run")
	}
	engine, err := s.open(ctx)
	if err != nil {
		return err
	}
	if len(operands) == 1 {
		run, err := engine.Inspect(ctx, core.RunID(operands[0]))
		if err != nil {
			return err
		}
		return show(s, map[string][]core.RunStatus{"runs": {run}}, func(t *table) { t.run(run) })
	}
	runs, err := engine.Runs(ctx)
	if err != nil {
		return err
	}
	return show(s, map[string][]core.RunStatus{"runs": runs}, func(t *table) {
		if len(runs) == 0 {
			t.line("No runs.")
			return
		}
		t.row("RUN", "HOST", "AGE", "VERDICT", "BACKEND", "COVERS", "EVIDENCE")
		for _, run := range runs {
			records := run.Records
			if len(records) == 0 {
				records = []core.RecordStatus{{}}
			}
			for _, record := range records {
				t.row(string(run.ID), run.Host, age(run.Began), string(run.Verdict), record.Backend, covers(record), evidence(run, record))
			}
		}
	})
}

func evidence(run core.RunStatus, record core.RecordStatus) string {
	said := because(run.Reason, run.Evidence)
	if record.WaitingFor != "" && run.Verdict == core.Over {
		said += "; waiting for host " + record.WaitingFor
	}
	if record.Error != "" {
		said += "; " + record.Error
	}
	return said
}

func covers(record core.RecordStatus) string {
	var parts []string
	for _, entry := range record.Names {
		if entry.Mark != ledger.Disowned {
			parts = append(parts, entry.Name)
		}
	}
	for _, selector := range record.Selectors {
		parts = append(parts, pairs(selector.Labels))
	}
	if len(parts) > namesShown {
		parts = append(parts[:namesShown], fmt.Sprintf("+%d", len(parts)-namesShown))
	}
	return strings.Join(parts, " ")
}

func pairs(labels sdk.Labels) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		parts = append(parts, key+"="+labels[key])
	}
	return strings.Join(parts, ",")
}

func (t *table) run(run core.RunStatus) {
	t.row("run", string(run.ID))
	t.row("verdict", string(run.Verdict)+" ("+because(run.Reason, run.Evidence)+")")
	facts := [][2]string{{"host", run.Host}, {"parent", string(run.Parent)}, {"began", when(run.Began)}, {"deadline", when(run.Deadline)}, {"ended", when(run.Ended)}}
	if run.OwnerPID != 0 {
		t.row("owner", "process "+strconv.Itoa(run.OwnerPID))
	}
	for _, fact := range facts {
		if fact[1] != "" {
			t.row(fact[:]...)
		}
	}
	for _, record := range run.Records {
		t.line("")
		t.line("%s", strings.TrimSpace(record.Backend+" "+record.Endpoint))
		t.record(record)
	}
}

func (t *table) record(record core.RecordStatus) {
	state := "absent"
	if unasked := cmp.Or(record.Error, record.WaitingFor); unasked != "" {
		state = "unknown"
		t.line("%s", cmp.Or(record.Error, "only host "+record.WaitingFor+" can reach it"))
	}
	t.row("KIND", "NAME", "STATE", "AGE")
	present := map[sdk.Ref]bool{}
	for _, r := range record.Resources {
		present[sdk.Ref{Kind: r.Kind, Name: r.Name}], present[sdk.Ref{Kind: r.Kind, Name: r.ID}] = true, true
		t.row(string(r.Kind), r.Name, cmp.Or(string(r.State), "present"), age(r.Created))
	}
	for _, entry := range record.Names {
		if entry.Mark == ledger.Disowned {
			t.row(string(entry.Kind), entry.Name, string(entry.Mark))
		} else if !present[sdk.Ref{Kind: entry.Kind, Name: entry.Name}] {
			t.row(string(entry.Kind), entry.Name, state)
		}
	}
	for _, selector := range record.Selectors {
		t.row(string(selector.Kind), pairs(selector.Labels), "selector")
	}
}

func when(t time.Time) string {
	switch left := time.Until(t); {
	case t.IsZero():
		return ""
	case left > 0:
		return "in " + span(left)
	}
	return age(t) + " ago"
}
