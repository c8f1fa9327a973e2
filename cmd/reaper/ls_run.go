package main

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/story"
	"github.com/reaper/reaper/sdk"
)

// inspect is `reaper ls RUN`.
func inspect(ctx context.Context, s *session, word string) error {
	id, err := s.engine.Find(ctx, word)
	if err != nil {
		return err
	}
	run, err := s.engine.Inspect(ctx, id)
	if err != nil {
		return err
	}
	return show(s, map[string][]core.RunStatus{"runs": {run}}, func(t *table) { t.run(run) })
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
	facts := [][2]string{
		{"name", run.Name}, {"job", run.Job}, {"command", run.Command}, {"folder", run.Folder}, {"user", run.User}, {"host", run.Host},
		{"parent", string(run.Parent)}, {"began", story.When(run.Began)}, {"deadline", story.When(run.Deadline)},
		{"ended", because(story.When(run.Ended), story.Ending(run.Brief()))},
	}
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
	t.header("KIND", "NAME", "STATE", "AGE")
	present := map[sdk.Ref]bool{}
	for _, r := range record.Resources {
		present[sdk.Ref{Kind: r.Kind, Name: r.Name}], present[sdk.Ref{Kind: r.Kind, Name: r.ID}] = true, true
		t.row(string(r.Kind), r.Name, cmp.Or(string(r.State), "present"), story.Age(r.Created))
	}
	for _, process := range record.Processes {
		t.row(string(process.Kind), story.Item{Ref: process}.Label(), string(sdk.Running))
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
