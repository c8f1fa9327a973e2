package main

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/sleep"
	"github.com/reaper/reaper/internal/story"
)

const followEvery = 500 * time.Millisecond

// logRequest is what the flags of `reaper log` ask for.
type logRequest struct {
	run   *core.RunID
	query core.ReceiptQuery
	last  limit
	// told holds the runs that were chosen, whose children are then chosen too.
	told map[core.RunID]bool
	// headline is the last that was printed.
	headline string
}

func logCommand() command {
	return command{
		name: "log", operands: "[--run RUN] [--name N] [--since D] [-n N] [-f] [--summary]",
		summary:  "Tell how each run ended, and what was removed or spared.",
		examples: []string{"reaper log -n 5 -f", "reaper log --run shop", "reaper log --since 1d --summary"},
		define: func(flags *pflag.FlagSet) action {
			var since time.Duration
			r := logRequest{run: runFlag(flags, "only `RUN` and its children; a name means every run that had it"), told: map[core.RunID]bool{}}
			flags.StringVar(&r.query.Name, "name", "", "only the resource with this `NAME` or id")
			durationVar(flags, &since, "since", 0, "only the last `D`")
			flags.VarP(&r.last, "last", "n", "only the last `N` runs")
			follow := flags.BoolP("follow", "f", false, "go on, and tell of each run as it is reaped")
			summary := flags.Bool("summary", false, "count confirmed and unconfirmed teardowns, each run and resource once")
			return func(ctx context.Context, s *session, operands []string) error {
				if *follow && *summary {
					return usageError("--summary cannot go with --follow")
				}
				if err := noOperands(operands); err != nil {
					return err
				}
				engine, err := s.open(ctx)
				if err != nil {
					return err
				}
				if flags.Changed("since") {
					r.query.Since = time.Now().Add(-since)
				}
				feed := story.NewFeed(engine, r.query)
				receipts, err := feed.Next(ctx)
				if err != nil {
					return err
				}
				if receipts = r.choose(receipts, !s.json); *summary {
					return showSummary(s, core.Summarize(receipts))
				}
				if len(receipts) > 0 || !*follow {
					err = r.show(s, receipts)
				}
				if err == nil && *follow {
					err = r.follow(ctx, s, feed)
				}
				return err
			}
		},
	}
}

// choose applies --run and -n.
func (r *logRequest) choose(receipts []core.Receipt, withChildren bool) []core.Receipt {
	if *r.run != "" {
		for _, root := range story.Of(receipts) {
			for _, s := range root.Family() {
				r.told[s.Run] = r.told[s.Run] || s.Answers(s.Run, string(*r.run)) || withChildren && (r.told[s.Parent] || s.Parent == *r.run)
			}
		}
		receipts = slices.DeleteFunc(receipts, func(receipt core.Receipt) bool { return !r.told[receipt.Run] })
	}
	if r.last.most == nil {
		return receipts
	}
	stories := story.Of(receipts)
	receipts = nil
	for _, root := range stories[max(0, len(stories)-*r.last.most):] {
		for _, s := range root.Family() {
			receipts = append(receipts, s.Receipts...)
		}
	}
	slices.SortStableFunc(receipts, func(a, b core.Receipt) int { return a.Time.Compare(b.Time) })
	return receipts
}

func (r *logRequest) follow(ctx context.Context, s *session, feed *story.Feed) error {
	for r.last.most = nil; ; {
		if sleep.For(ctx, followEvery) != nil {
			return nil
		}
		receipts, err := feed.Next(ctx)
		if receipts = r.choose(receipts, !s.json); len(receipts) > 0 {
			err = r.show(s, receipts)
		}
		if err != nil && !errors.Is(err, context.Canceled) {
			return err
		}
	}
}

func (r *logRequest) show(s *session, receipts []core.Receipt) error {
	return show(s, map[string][]core.Receipt{"receipts": append([]core.Receipt{}, receipts...)}, func(t *table) {
		if len(receipts) == 0 {
			t.line("No receipts.")
		}
		for _, root := range story.Of(receipts) {
			r.tell(t, root, "", s.engine.Settings().Host)
		}
	})
}

func (r *logRequest) tell(t *table, s *story.Story, indent, host string) {
	headline := s.Headline()
	if s.Host != host {
		headline += " (reaped on " + s.Host + ")"
	}
	if headline != r.headline || s.Run == "" {
		t.title("%s  %s%s", s.Time.Local().Format(time.Stamp), indent, headline)
	}
	r.headline, indent = headline, indent+"  "
	for _, line := range s.Lines() {
		t.line("%s  %s%s", strings.Repeat(" ", len(time.Stamp)), indent, line)
	}
	for _, child := range s.Children {
		r.tell(t, child, indent, host)
	}
}

func showSummary(s *session, summary core.Summary) error {
	return show(s, summary, func(t *table) {
		t.header("TEARDOWNS", "CONFIRMED", "UNCONFIRMED", "SPARED")
		t.row("runs", strconv.Itoa(summary.Runs.Confirmed), strconv.Itoa(summary.Runs.Unconfirmed), "-")
		t.row("resources", strconv.Itoa(summary.Resources.Confirmed), strconv.Itoa(summary.Resources.Unconfirmed), strconv.Itoa(summary.Spared))
	})
}
