package watchdog

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/sweep"
	"github.com/reaper/reaper/internal/scratch"
	"github.com/reaper/reaper/internal/sleep"
)

const (
	firstRetry   = 250 * time.Millisecond
	longestRetry = 2 * time.Second
)

// reap goes over some runs until they have settled, and what fails has failed for long enough.
func (w *watch) reap(ctx context.Context, runs []ledger.Run) {
	defer scratch.Tidy() // A plugin that was killed with its host has left its sockets.
	var giveUp time.Time
	began, longest := time.Now(), longestRetry
	for pause := firstRetry; len(runs) > 0; pause = min(2*pause, longest) {
		report, err := w.Reap(ctx, runs, sweep.Options{Witnessed: true})
		outage := (err != nil || report.Err() != nil) && time.Since(began) < w.doubtLimit && w.refusesWrites(ctx, runs[0].ID)
		if outage && longest == longestRetry {
			w.Logger.Warn("cannot write the ledger, and will try again", "error", errors.Join(err, report.Err()))
			longest = longestNap
		}
		if giveUp.IsZero() || outage {
			giveUp = time.Now().Add(patience)
		}
		settling := slices.ContainsFunc(report.Runs, func(r sweep.RecordResult) bool { return r.Reason == ledger.Settling })
		mayPass := err != nil || outage || slices.ContainsFunc(report.Runs, func(r sweep.RecordResult) bool { return r.Transient || r.Reason == ledger.InDoubt })
		mayPass = mayPass || slices.ContainsFunc(w.reread(ctx, runs), awaitsChildren)
		if !settling && (!mayPass || time.Now().After(giveUp)) {
			w.log(report, err)
			return
		}
		if sleep.For(ctx, pause) != nil {
			return
		}
		runs = w.reread(ctx, runs)
	}
}

func (w *watch) refusesWrites(ctx context.Context, id ledger.RunID) bool {
	_, err := w.Store.Update(ctx, id, func(*ledger.Run) error { return nil })
	return err != nil && !errors.Is(err, ledger.ErrNotFound)
}

// awaitsChildren is true of a run that stays only for a child run, whose owner may have died in the
// run's own process tree a moment ago.
func awaitsChildren(run ledger.Run) bool {
	return run.Ended != nil && !run.Ended.Quiet.IsZero() && !slices.ContainsFunc(run.Records, func(r ledger.Record) bool { return !r.Done })
}

func (w *watch) reread(ctx context.Context, runs []ledger.Run) (left []ledger.Run) {
	for _, run := range runs {
		if now, err := w.get(ctx, run.ID); err == nil {
			left = append(left, now)
		} else if !errors.Is(err, ledger.ErrNotFound) {
			left = append(left, run)
		}
	}
	return left
}

// log leaves successes to the receipts.
func (w *watch) log(report sweep.Report, err error) {
	if err := errors.Join(err, report.Err()); err != nil {
		w.Logger.Error("left for the next sweep", "error", err)
	}
}
