package main

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
)

func logCommand() command {
	return command{
		name: "log", operands: "[--run ID] [--name N] [--since D] [--summary]",
		summary:  "Show the receipts: what was removed or spared, and why.",
		examples: []string{"reaper log --name db   # where did db go?", "reaper log --since 1d --summary"},
		define: func(flags *pflag.FlagSet) action {
			var since time.Duration
			id := runFlag(flags, "only the receipts of run `ID`")
			name := flags.String("name", "", "only those of the resource with this `NAME` or id")
			durationVar(flags, &since, "since", 0, "only those of the last `D`")
			summary := flags.Bool("summary", false, "count confirmed and unconfirmed teardowns, each run and resource once")
			return func(ctx context.Context, s *session, operands []string) error {
				if err := noOperands(operands); err != nil {
					return err
				}
				engine, err := s.open(ctx)
				if err != nil {
					return err
				}
				query := core.ReceiptQuery{Run: *id, Name: *name}
				if flags.Changed("since") {
					query.Since = time.Now().Add(-since)
				}
				receipts, err := engine.Receipts(ctx, query)
				if err != nil {
					return err
				}
				if *summary {
					return showSummary(s, core.Summarize(receipts))
				}
				return showReceipts(s, append([]core.Receipt{}, receipts...))
			}
		},
	}
}

func showReceipts(s *session, receipts []core.Receipt) error {
	return show(s, map[string][]core.Receipt{"receipts": receipts}, func(t *table) {
		if len(receipts) == 0 {
			t.line("No receipts.")
			return
		}
		t.row("AGE", "HOST", "RUN", "BACKEND", "RESOURCE", "OUTCOME", "REASON")
		for _, r := range receipts {
			t.row(age(r.Time), r.Host, string(r.Run), r.Backend, strings.TrimSpace(string(r.Kind)+" "+r.Name), string(r.Outcome), because(r.Reason, r.Detail))
		}
	})
}

func showSummary(s *session, summary core.Summary) error {
	return show(s, summary, func(t *table) {
		t.row("TEARDOWNS", "CONFIRMED", "UNCONFIRMED", "SPARED")
		t.row("runs", strconv.Itoa(summary.Runs.Confirmed), strconv.Itoa(summary.Runs.Unconfirmed), "-")
		t.row("resources", strconv.Itoa(summary.Resources.Confirmed), strconv.Itoa(summary.Resources.Unconfirmed), strconv.Itoa(summary.Spared))
	})
}
