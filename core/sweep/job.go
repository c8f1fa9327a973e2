package sweep

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/core/ledger"
)

// jobsAtOnce bounds the memory that saving takes.
const jobsAtOnce = 8

// run puts each open job's transcript before its reaping, and keeps no other run waiting for that.
func (p *pass) run(ctx context.Context, runs []ledger.Run, judge func(ledger.Run) Standing) (report Report, err error) {
	if !slices.ContainsFunc(runs, ledger.Run.HasOpenJob) {
		return p.reapRuns(ctx, runs, judge)
	}
	var jobs []*endingJob
	var others []ledger.Run
	for _, run := range runs {
		if run.HasOpenJob() {
			// Only a caller who ends such a run judges it to be over.
			jobs = append(jobs, &endingJob{pass: p, Run: run, called: judge(run).Over})
		} else {
			others = append(others, run)
		}
	}
	var meanwhile sync.WaitGroup
	var later []ledger.Run
	if p.DryRun {
		later = others // A plan marks nothing, so it must meet all the runs that are over at once.
	} else {
		meanwhile.Go(func() { report, err = p.reapRuns(ctx, others, judge) })
	}
	kept := endJobs(ctx, jobs)
	if meanwhile.Wait(); err != nil {
		return report, err
	}

	p.results, p.ours = nil, map[ledger.RunID]*doomed{}
	notes := map[ledger.RunID]string{}
	for i, job := range jobs {
		if kept[i].Outcome != "" {
			p.report(job.Run, kept[i])
		} else {
			later, notes[job.ID] = append(later, job.Run), job.note
		}
	}
	earlier := report.Runs
	report, err = p.reapRuns(ctx, later, judge)
	for i, result := range report.Runs {
		if result.Outcome == ledger.Reaped && result.Detail == "" {
			report.Runs[i].Detail = notes[result.ID]
		}
	}
	// A job's child runs were kept at first.
	earlier = slices.DeleteFunc(earlier, func(r RecordResult) bool { return r.Outcome == ledger.Kept && p.ours[r.ID] != nil })
	report.Runs = append(report.Runs, earlier...)
	slices.SortStableFunc(report.Runs, compareResults)
	return report, err
}

// endJobs returns a zero result for each job whose run is now over.
func endJobs(ctx context.Context, jobs []*endingJob) []RecordResult {
	results := make([]RecordResult, len(jobs))
	var ending errgroup.Group
	ending.SetLimit(jobsAtOnce)
	for i, job := range jobs {
		ending.Go(func() error {
			results[i] = job.end(ctx)
			return nil
		})
	}
	_ = ending.Wait()
	return results
}
