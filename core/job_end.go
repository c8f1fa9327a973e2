package core

import (
	"context"
	"errors"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/sweep"
	"github.com/reaper/reaper/internal/sleep"
)

// WaitJob returns when a job has ended and its output is saved. id is as in [Engine.JobLogs].
func (e *Engine) WaitJob(ctx context.Context, id string) (JobStatus, error) {
	if e.isOff() {
		return JobStatus{}, errJobsOff
	}
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		run, status, err := e.jobs().Look(ctx, id)
		if err != nil || !status.Saved.IsZero() {
			return status, err
		}
		// As its watchdog would, which looks less often, and which mode sweep lacks.
		report, err := e.sweeper.Reap(ctx, []ledger.Run{run}, sweep.Options{NoWait: true})
		for _, record := range report.Runs {
			if record.Outcome == Incomplete && !record.Transient && (record.Reason == ledger.JobUnsaved || record.Reason == ledger.JobUnknown) || record.Reason == ledger.NoPlugin {
				err = errors.New(record.Detail)
			}
		}
		if err != nil {
			return status, err
		}
		id = string(run.ID) // A later job may take its name.
		if _, status, err := e.jobs().Look(ctx, id); err != nil || !status.Saved.IsZero() {
			return status, err
		}
		if err := sleep.For(ctx, pause); err != nil {
			return status, err
		}
	}
}

// StopJob stops a job, saves its output and reaps its run. One that has ended already is no error.
func (e *Engine) StopJob(ctx context.Context, id string) (JobStatus, error) {
	if e.isOff() {
		return JobStatus{}, errJobsOff
	}
	run, status, err := e.jobs().Look(ctx, id)
	if err == nil {
		_, err = e.End(ctx, run.ID, EndOptions{})
	}
	if err == nil {
		_, status, err = e.jobs().Look(ctx, string(run.ID))
	}
	if err == nil && status.Saved.IsZero() {
		err = errors.New("the job cannot be stopped from here; `reaper why` says why")
	}
	return status, err
}
