package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/journal"
	"github.com/reaper/reaper/core/ledger"
)

const probesAtOnce = 8

// knownJobs holds each job once.
type knownJobs struct {
	open  []ledger.Run
	saved []journal.Transcript
	// unreadable is about the transcripts that are left out.
	unreadable error
}

func (js Jobs) known(ctx context.Context) (jobs knownJobs, err error) {
	// In this order: a job is saved before it leaves the ledger.
	runs, err := js.store.Runs(ctx, ledger.Query{})
	if err != nil {
		return jobs, err
	}
	jobs.saved, jobs.unreadable = js.transcripts.All()
	jobs.open = slices.DeleteFunc(runs, func(run ledger.Run) bool {
		return !run.HasOpenJob() || slices.ContainsFunc(jobs.saved, func(t journal.Transcript) bool { return t.Run == run.ID })
	})
	return jobs, nil
}

// List describes every job, oldest first. It probes those that are not saved, and changes nothing.
// If a transcript cannot be read, the error says so and the list holds the rest.
func (js Jobs) List(ctx context.Context) ([]journal.Status, error) {
	jobs, err := js.known(ctx)
	if err != nil {
		return nil, err
	}
	pool := dispatch.NewPassPool(js.catalog)
	defer pool.Close()
	statuses := make([]journal.Status, len(jobs.open))
	var probing errgroup.Group
	probing.SetLimit(probesAtOnce)
	for i, run := range jobs.open {
		probing.Go(func() error {
			statuses[i] = js.describe(ctx, pool, run)
			return nil
		})
	}
	_ = probing.Wait()
	for _, transcript := range jobs.saved {
		statuses = append(statuses, transcript.Status)
	}
	slices.SortFunc(statuses, func(a, b journal.Status) int { return cmp.Or(a.Began.Compare(b.Began), cmp.Compare(a.Run, b.Run)) })
	return statuses, cmp.Or(ctx.Err(), jobs.unreadable)
}

// Look finds a job as Logs does, and describes it without a probe.
func (js Jobs) Look(ctx context.Context, id string) (ledger.Run, journal.Status, error) {
	run, err := js.find(ctx, id)
	if err != nil {
		return run, journal.Status{}, err
	}
	switch saved, err := js.transcripts.Get(run.ID); {
	case saved != nil:
		return run, saved.Status, nil
	case run.Job == nil:
		return run, journal.Status{}, cmp.Or(err, fmt.Errorf("the transcript of job %q has just passed its retention", id))
	}
	return run, journal.Describe(run), nil
}

func (js Jobs) describe(ctx context.Context, pool *dispatch.Pool, run ledger.Run) journal.Status {
	status := journal.Describe(run)
	if j, err := js.openJournal(ctx, pool, run); err != nil {
		status.Detail = err.Error()
	} else {
		status = js.Probe(ctx, j, run)
	}
	// A sweep may have reaped it during the probe.
	if saved, _ := js.transcripts.Get(run.ID); saved != nil {
		return saved.Status
	}
	return status
}
