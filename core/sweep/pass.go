package sweep

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
)

// ledgerWriters bounds the runs that are marked or forgotten at once.
const ledgerWriters = 8

// pass is one go over some runs: judge, mark ended, plan, remove, receipt, forget.
type pass struct {
	*Sweeper
	Options
	pool       *dispatch.Pool
	claims     bool
	justClosed ledger.RunID

	// ours holds the runs that are over, foreign ones aside. It is fixed before any removal.
	ours  map[ledger.RunID]*doomed
	tally tally
	// firstLooks ends when every record of the pass has been gone through once.
	firstLooks sync.WaitGroup
	// writing bounds the open files of a pass over very many runs.
	writing chan struct{}

	mu      sync.Mutex
	results []RecordResult
}

// doomed is a run that is over.
type doomed struct {
	ledger.Run
	standing Standing
	// fresh means that no earlier pass has found the run to be over.
	fresh bool
	// skip means that the run is not, or no longer, this pass's to reap.
	skip bool
	// judged means that the pass has marked the run, or found that it must not.
	judged   bool
	parent   *doomed
	children []*doomed
}

func (d *doomed) isResumed() bool { return !d.fresh && !d.Ended.Quiet.IsZero() }

func (s *Sweeper) newPass(options Options) *pass {
	return &pass{
		Sweeper: s, Options: options, pool: dispatch.NewPassPool(s.Catalog),
		ours: map[ledger.RunID]*doomed{}, writing: make(chan struct{}, 8*ledgerWriters),
	}
}

func (p *pass) reapRuns(ctx context.Context, runs []ledger.Run, judge func(ledger.Run) Standing) (Report, error) {
	var over []*doomed
	p.results = slices.Grow(p.results, len(runs))
	standings := make([]Standing, len(runs))
	for i, run := range runs {
		if standings[i] = judge(run); standings[i].Over {
			over = append(over, p.doom(run, standings[i]))
		}
	}
	release, err := p.claim(ctx)
	if err != nil {
		return Report{}, err
	}
	defer release()
	children, err := p.findChildren(ctx, p.ids())
	if err != nil {
		return Report{}, err
	}
	for i, run := range runs {
		if !standings[i].Over && (p.ours[run.ID] == nil || run.Foreign != nil) {
			p.report(run, RecordResult{Outcome: ledger.Kept, Reason: standings[i].Reason, Detail: standings[i].Owner.Evidence})
		}
	}
	over, err = p.markFamilies(ctx, append(over, children...))
	p.reapAll(ctx, over)

	slices.SortStableFunc(p.results, compareResults)
	if p.results == nil {
		p.results = []RecordResult{}
	}
	return Report{Runs: p.results, DryRun: p.DryRun}, cmp.Or(ctx.Err(), err)
}

func compareResults(a, b RecordResult) int {
	return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Backend, b.Backend), cmp.Compare(a.Endpoint, b.Endpoint))
}

func (p *pass) doom(run ledger.Run, standing Standing) *doomed {
	d := &doomed{Run: run, standing: standing, fresh: run.Ended == nil || run.ID == p.justClosed}
	if run.Foreign == nil {
		p.ours[run.ID] = d
	}
	return d
}

func (p *pass) ids() []ledger.RunID {
	var ids []ledger.RunID
	for id, d := range p.ours {
		if !d.skip {
			ids = append(ids, id)
		}
	}
	return ids
}

func (p *pass) claim(ctx context.Context) (release func(), err error) {
	if !p.claims || p.DryRun || len(p.ours) == 0 {
		return func() {}, nil
	}
	claimed, release, err := p.Store.Claim(ctx, p.ids())
	if err != nil {
		return nil, err
	}
	for _, d := range p.ours {
		d.skip = true
	}
	for _, id := range claimed {
		p.ours[id].skip = false
	}
	for _, d := range p.ours {
		if d.skip {
			p.report(d.Run, RecordResult{Outcome: ledger.Kept, Reason: ledger.Claimed, Detail: "another sweeper is reaping it"})
		}
	}
	return release, nil
}

// markAll marks parents before their children, since a parent may yet turn out to be alive.
func (p *pass) markAll(ctx context.Context, over []*doomed) {
	generation := slices.DeleteFunc(slices.Clone(over), func(d *doomed) bool { return d.parent != nil && !d.parent.judged })
	for len(generation) > 0 {
		var next []*doomed
		var writers errgroup.Group
		writers.SetLimit(ledgerWriters)
		for _, d := range generation {
			next, d.judged = append(next, d.children...), true
			if !d.skip {
				writers.Go(func() error {
					d.skip = !p.mark(ctx, d)
					return nil
				})
			}
		}
		_ = writers.Wait()
		generation = next
	}
}

var errRenewed = errors.New("it has renewed its lease")

// mark ends a run durably, and reports whether there is anything left to reap.
func (p *pass) mark(ctx context.Context, d *doomed) bool {
	if d.standing.Reason == ledger.ParentEnded && d.Ended == nil && d.parent != nil && d.parent.Ended == nil {
		standing := p.Judge(d.Run)
		p.report(d.Run, RecordResult{Outcome: ledger.Kept, Reason: standing.Reason, Detail: standing.Owner.Evidence})
		return false
	}
	if d.Flaw != nil {
		p.clean(ctx, d)
		return false
	}
	mark := ending(d.Run, d.standing, p.Force)
	if p.forgetIfEmpty(ctx, d, mark) {
		return false
	}
	if p.DryRun || d.Foreign != nil || d.Ended != nil && d.Ended.Quiet.Equal(mark.Quiet) {
		d.Ended = &mark
		return true
	}
	run, err := p.Store.Update(ctx, d.ID, func(run *ledger.Run) error {
		if run.Ended == nil && d.standing.Reason == ledger.LeaseLapsed && !run.Lapsed {
			return errRenewed
		}
		run.Ended = new(ending(*run, d.standing, p.Force))
		return nil
	})
	switch {
	case err == nil:
		d.Run = run
	case errors.Is(err, errRenewed):
		p.report(d.Run, RecordResult{Outcome: ledger.Kept, Reason: ledger.OwnerUnknown, Detail: err.Error()})
	case errors.Is(err, ledger.ErrNotFound): // A racing sweep has finished it.
		d.Ended = &mark
	default:
		p.report(d.Run, RecordResult{Outcome: ledger.Incomplete, Reason: d.standing.Reason, Detail: err.Error(), Transient: true})
	}
	return err == nil
}

// report gives every record of a run the same result.
func (p *pass) report(run ledger.Run, result RecordResult) {
	if len(run.Records) == 0 {
		p.reportRecord(run.ID, ledger.Record{}, result)
	}
	for _, record := range run.Records {
		p.reportRecord(run.ID, record, result)
	}
}

func (p *pass) reportRecord(id ledger.RunID, record ledger.Record, result RecordResult) {
	result.ID, result.Backend, result.Endpoint = id, record.Backend, record.Endpoint
	if result.Resources == nil {
		result.Resources = []ResourceResult{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.results = append(p.results, result)
}

// write runs a change to the ledger, unless this is a dry run.
func (p *pass) write(change func() error) error {
	if p.DryRun {
		return nil
	}
	p.writing <- struct{}{}
	defer func() { <-p.writing }()
	return change()
}
