package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/story"
)

// showReport prints what a sweep or an end did, as far as it got, or else nothing, and passes its error on.
func showReport(s *session, report core.Report, err error, nothing string) error {
	if errors.Is(err, core.ErrOff) && s.json {
		report.Runs = []core.RecordResult{}
	}
	if report.Runs == nil {
		return err
	}
	report.DryRun = report.DryRun || errors.Is(err, core.ErrTooMany)
	return errors.Join(err, show(s, report, func(t *table) {
		if len(report.Runs) == 0 {
			if err == nil {
				t.line("%s", nothing)
			}
			return
		}
		var resources []core.ResourceResult
		t.header("RUN", "BACKEND", "RESOURCE", "OUTCOME", "REASON")
		for _, record := range report.Runs {
			t.row(string(record.ID), record.Backend, "", outcome(record.Outcome, report.DryRun), because(record.Reason, record.Detail))
			for _, r := range record.Resources {
				t.row(string(record.ID), record.Backend, story.Noun(record.Backend, r.Kind)+" "+r.Name, outcome(r.Outcome, report.DryRun), reason(r))
			}
			resources = append(resources, record.Resources...)
		}
		t.totals(resources, report.DryRun)
	}))
}

func outcome(o ledger.Outcome, dryRun bool) string {
	if would := map[ledger.Outcome]string{ledger.Removed: "would remove", ledger.Reaped: "would reap", ledger.Cleaned: "would clean"}[o]; dryRun && would != "" {
		return would
	}
	return string(o)
}

func reason(r core.ResourceResult) string {
	if r.Tree != nil && len(r.Tree.Killed) > 0 {
		return "it had " + story.Phrase(story.ItemsIn([]core.RecordResult{{Resources: []core.ResourceResult{r}}}))
	}
	return because(r.Reason, r.Detail)
}

// showReconciliation is showReport for what was done for no run.
func showReconciliation(s *session, result core.Reconciliation, err error) error {
	if result.Resources == nil {
		return err
	}
	return errors.Join(err, show(s, result, func(t *table) {
		t.resources(result.Backend, result.Resources, result.DryRun)
		t.totals(result.Resources, result.DryRun)
	}))
}

func (t *table) resources(backend string, results []core.ResourceResult, dryRun bool) {
	if len(results) > 0 {
		t.header("KIND", "NAME", "OUTCOME", "REASON")
	}
	for _, r := range results {
		t.row(story.Noun(backend, r.Kind), r.Name, outcome(r.Outcome, dryRun), reason(r))
	}
}

func (t *table) totals(results []core.ResourceResult, dryRun bool) {
	counts := map[ledger.Outcome]int{}
	for _, r := range results {
		counts[r.Outcome]++
	}
	parts := []string{story.Count(counts[ledger.Removed], "resource") + " removed"}
	if dryRun {
		parts[0] = "This is only the plan: " + story.Count(counts[ledger.Removed], "resource") + " to remove"
	}
	for _, outcome := range []ledger.Outcome{ledger.AlreadyGone, ledger.Spared, ledger.Failed, ledger.Unmatched} {
		if counts[outcome] > 0 {
			parts = append(parts, fmt.Sprint(counts[outcome], " ", strings.ReplaceAll(string(outcome), "-", " ")))
		}
	}
	t.line("%s.", strings.Join(parts, ", "))
}
