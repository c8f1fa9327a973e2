package sweep

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/internal/jobs"
	"github.com/reaper/reaper/core/journal"
	"github.com/reaper/reaper/core/ledger"
	shell "github.com/reaper/reaper/internal/journal"
)

// jobsAtOnce bounds the memory that saving takes.
const jobsAtOnce = 8

// run puts each open job's transcript before its reaping, and keeps no other run waiting for that.
func (p *pass) run(ctx context.Context, runs []ledger.Run) (report Report, err error) {
	if !slices.ContainsFunc(runs, ledger.Run.HasOpenJob) {
		return p.reapRuns(ctx, runs)
	}
	open := slices.DeleteFunc(slices.Clone(runs), func(run ledger.Run) bool { return !run.HasOpenJob() })
	first, later := slices.DeleteFunc(slices.Clone(runs), ledger.Run.HasOpenJob), []ledger.Run(nil)
	if p.options.DryRun {
		first, later = later, first // A plan marks nothing, so it must meet all the runs that are over at once.
	}
	ended := make(chan []jobs.Ending)
	go func() { ended <- p.endJobs(ctx, open) }()
	report, err = p.reapRuns(ctx, first)
	endings := <-ended
	if err != nil {
		return report, err
	}

	second := p.sweeper.newPass(p.options)
	second.reach, second.tally, second.call, second.claims = p.reach, p.tally, p.call, p.claims
	notes := map[ledger.RunID]string{}
	for _, e := range endings {
		if e.Outcome == "" {
			later, notes[e.Run.ID] = append(later, e.Run), e.Detail
		} else {
			second.report(e.Run, RecordResult{Outcome: e.Outcome, Reason: e.Reason, Detail: e.Detail, Transient: e.Transient})
		}
	}
	earlier := report.Runs
	report, err = second.reapRuns(ctx, later)
	for i, result := range report.Runs {
		if result.Outcome == ledger.Reaped && result.Detail == "" {
			report.Runs[i].Detail = notes[result.ID]
		}
	}
	// A job's child runs were kept at first.
	earlier = slices.DeleteFunc(earlier, func(r RecordResult) bool { return r.Outcome == ledger.Kept && second.members[r.ID] != nil })
	report.Runs = append(report.Runs, earlier...)
	slices.SortStableFunc(report.Runs, compareResults)
	return report, err
}

func (p *pass) endJobs(ctx context.Context, runs []ledger.Run) []jobs.Ending {
	endings := make([]jobs.Ending, len(runs))
	var ending errgroup.Group
	ending.SetLimit(jobsAtOnce)
	for i, run := range runs {
		ending.Go(func() error {
			conn, err := p.reach.open(ctx, run, run.Records[0])
			endings[i] = p.sweeper.jobs().End(ctx, jobs.EndRequest{Run: run, Conn: conn, Unreached: err, Call: p.call, DryRun: p.options.DryRun})
			return nil
		})
	}
	_ = ending.Wait()
	return endings
}

func (s *Sweeper) jobs() jobs.Jobs { return jobs.New(s.Store, s.Catalog, s.Probe.Host, s.OpenJournal) }

// OpenJournal reaches the journal of a job's run, by the rules of a sweep with no -b.
func (s *Sweeper) OpenJournal(ctx context.Context, pool *dispatch.Pool, run ledger.Run) (shell.Journal, error) {
	conn, err := reach{sweeper: s, pool: pool}.open(ctx, run, run.Records[0])
	if err != nil {
		return shell.Journal{}, err
	}
	return JournalOf(conn, *run.Job), nil
}

// Transcripts returns the saved jobs.
func (s *Sweeper) Transcripts() journal.Transcripts { return journal.Transcripts(s.Catalog.CacheDir) }

// JournalOf returns a job's journal at an opened backend.
func JournalOf(conn *dispatch.Conn, job ledger.Job) shell.Journal { return jobs.JournalOf(conn, job) }

// ProbeJob says how a job stands, and so what a sweep would do. It changes nothing.
func (s *Sweeper) ProbeJob(ctx context.Context, j shell.Journal, run ledger.Run) journal.Status {
	return s.jobs().Probe(ctx, j, run)
}

// SaveJob saves the transcript of a job that has finished, and leaves its reaping to a sweep.
func (s *Sweeper) SaveJob(ctx context.Context, conn *dispatch.Conn, run ledger.Run) error {
	return s.jobs().Save(ctx, conn, run)
}
