package core

import (
	"cmp"
	"context"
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

func (e *Engine) knownJobs(ctx context.Context) (jobs knownJobs, err error) {
	// In this order: a job is saved before it leaves the ledger.
	runs, err := e.sweeper.Store.Runs(ctx, ledger.Query{})
	if err != nil {
		return jobs, err
	}
	jobs.saved, jobs.unreadable = e.sweeper.Transcripts().All()
	jobs.open = slices.DeleteFunc(runs, func(run ledger.Run) bool {
		return !run.HasOpenJob() || slices.ContainsFunc(jobs.saved, func(t journal.Transcript) bool { return t.Run == run.ID })
	})
	return jobs, nil
}

// Jobs describes every job, oldest first. It probes those that are not saved, and changes nothing.
// If a transcript cannot be read, the error says so and the list holds the rest.
func (e *Engine) Jobs(ctx context.Context) ([]JobStatus, error) {
	jobs, err := e.knownJobs(ctx)
	if err != nil {
		return nil, err
	}
	pool := dispatch.NewPassPool(e.sweeper.Catalog)
	defer pool.Close()
	statuses := make([]JobStatus, len(jobs.open))
	var probing errgroup.Group
	probing.SetLimit(probesAtOnce)
	for i, run := range jobs.open {
		probing.Go(func() error {
			statuses[i] = e.probeJob(ctx, pool, run)
			return nil
		})
	}
	_ = probing.Wait()
	for _, transcript := range jobs.saved {
		statuses = append(statuses, transcript.Status)
	}
	slices.SortFunc(statuses, func(a, b JobStatus) int { return cmp.Or(a.Began.Compare(b.Began), cmp.Compare(a.Run, b.Run)) })
	return statuses, cmp.Or(ctx.Err(), jobs.unreadable)
}

func (e *Engine) probeJob(ctx context.Context, pool *dispatch.Pool, run ledger.Run) JobStatus {
	status := journal.Describe(run)
	if j, err := e.sweeper.OpenJournal(ctx, pool, run); err != nil {
		status.Detail = err.Error()
	} else {
		status = e.sweeper.ProbeJob(ctx, j, run)
	}
	// A sweep may have reaped it during the probe.
	if saved, _ := e.sweeper.Transcripts().Get(run.ID); saved != nil {
		return saved.Status
	}
	return status
}
