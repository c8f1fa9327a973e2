package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
)

// showReport prints what a sweep or an end did, as far as it got, and passes its error on.
func showReport(s *session, report core.Report, err error) error {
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
				t.line("Nothing to reap.")
			}
			return
		}
		var resources []core.ResourceResult
		t.row("RUN", "BACKEND", "RESOURCE", "OUTCOME", "REASON")
		for _, record := range report.Runs {
			t.row(string(record.ID), record.Backend, "", string(record.Outcome), because(record.Reason, record.Detail))
			for _, r := range record.Resources {
				t.row(string(record.ID), record.Backend, string(r.Kind)+" "+r.Name, string(r.Outcome), because(r.Reason, r.Detail))
			}
			resources = append(resources, record.Resources...)
		}
		t.totals(resources, report.DryRun)
	}))
}

func (t *table) resources(results []core.ResourceResult) {
	if len(results) > 0 {
		t.row("KIND", "NAME", "OUTCOME", "REASON")
	}
	for _, r := range results {
		t.row(string(r.Kind), r.Name, string(r.Outcome), because(r.Reason, r.Detail))
	}
}

func (t *table) totals(results []core.ResourceResult, dryRun bool) {
	counts := map[ledger.Outcome]int{}
	for _, r := range results {
		counts[r.Outcome]++
	}
	parts := []string{count(counts[ledger.Removed], "resource") + " removed"}
	if dryRun {
		parts[0] = "This is only the plan: " + count(counts[ledger.Removed], "resource") + " to remove"
	}
	for _, outcome := range []ledger.Outcome{ledger.AlreadyGone, ledger.Spared, ledger.Failed} {
		if counts[outcome] > 0 {
			parts = append(parts, fmt.Sprint(counts[outcome], " ", strings.ReplaceAll(string(outcome), "-", " ")))
		}
	}
	t.line("%s.", strings.Join(parts, ", "))
}
