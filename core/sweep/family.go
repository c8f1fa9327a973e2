package sweep

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/contain"
)

// stages orders the first looks within a family: process trees, so that nothing is left that could
// create more, then children, then parents.
type stages struct {
	trees *sync.WaitGroup
	// killed is when the pass last saw one of the trees to its end.
	killed *atomic.Pointer[time.Time]
	// looked counts the first looks of one run and its descendants.
	looked map[*doomed]*sync.WaitGroup
}

// reapAll reaps each family by itself, so that a slow backend holds up no other run.
func (p *pass) reapAll(ctx context.Context, over []*doomed) {
	var families sync.WaitGroup
	for _, d := range over {
		p.firstLooks.Add(len(d.Records))
	}
	for _, d := range over {
		if d.parent == nil || d.parent.skip {
			order := stages{trees: &sync.WaitGroup{}, killed: &atomic.Pointer[time.Time]{}, looked: map[*doomed]*sync.WaitGroup{}}
			order.killed.Store(&time.Time{})
			order.count(d)
			families.Go(func() { p.reapFamily(ctx, d, order) })
		}
	}
	families.Wait()
}

func (s stages) count(d *doomed) {
	s.looked[d] = &sync.WaitGroup{}
	s.looked[d].Add(len(d.Records))
	for _, record := range d.Records {
		if record.Backend == contain.Backend {
			s.trees.Add(1)
		}
	}
	for _, child := range d.children {
		if !child.skip {
			s.count(child)
		}
	}
}

func (s stages) waitForChildren(d *doomed) {
	for _, child := range d.children {
		if !child.skip {
			s.looked[child].Wait()
			s.waitForChildren(child)
		}
	}
}

// reapFamily reports whether the run and all its descendants are forgotten.
func (p *pass) reapFamily(ctx context.Context, d *doomed, order stages) bool {
	var work sync.WaitGroup
	gone := make([]bool, len(d.children))
	for i, child := range d.children {
		work.Go(func() {
			if child.skip {
				_, err := p.Store.Get(ctx, child.ID)
				gone[i] = errors.Is(err, ledger.ErrNotFound)
				return
			}
			gone[i] = p.reapFamily(ctx, child, order)
		})
	}
	afterTrees := sync.OnceValue(func() *doomed { return p.markAgain(ctx, d, order) })
	results := make([]RecordResult, len(d.Records))
	for i, record := range d.Records {
		work.Go(func() {
			isTree := record.Backend == contain.Backend
			marked := d
			if !isTree {
				marked = afterTrees()
			}
			results[i] = p.reapRecord(ctx, marked, record, turn{
				wait: func() time.Time {
					if isTree {
						return time.Time{}
					}
					order.trees.Wait()
					order.waitForChildren(d)
					return *order.killed.Load()
				},
				removed: func() {
					if isTree {
						order.killed.Store(new(time.Now()))
					}
				},
				end: sync.OnceFunc(func() {
					if isTree {
						order.trees.Done()
					}
					order.looked[d].Done()
					p.firstLooks.Done()
				}),
			})
		})
	}
	work.Wait()
	return p.conclude(ctx, afterTrees(), results, !slices.Contains(gone, false), *order.killed.Load())
}

// markAgain returns a child as it stands once the family's trees have ended. Its owner is often in
// one of them, and the parent cannot be forgotten while that owner counts as alive.
func (p *pass) markAgain(ctx context.Context, d *doomed, order stages) *doomed {
	if d.parent == nil || p.DryRun || !d.Ended.Quiet.IsZero() {
		return d
	}
	order.trees.Wait()
	later := *d
	later.standing.Owner = p.judgeOwner(d.Run)
	err := p.write(func() (err error) {
		later.Run, err = p.Store.Update(ctx, d.ID, func(run *ledger.Run) error {
			run.Ended = new(ending(*run, later.standing, p.Force))
			return nil
		})
		return err
	})
	if errors.Is(err, ledger.ErrNotFound) { // Its owner has finished it.
		later.Run = d.Run
		later.Ended = new(*d.Ended)
		later.Ended.Quiet = time.Now().UTC()
	} else if err != nil {
		return d
	}
	return &later
}

// conclude forgets a run if nothing is left of it, and otherwise notes how far it has got.
func (p *pass) conclude(ctx context.Context, d *doomed, results []RecordResult, childrenGone bool, treeKilled time.Time) (forgotten bool) {
	done := finished(d.Records, results)
	var err error
	givenUp := slices.ContainsFunc(results, func(result RecordResult) bool { return result.Outcome == ledger.Cleaned })
	ownerLives := d.Ended.Quiet.IsZero() && !givenUp
	switch {
	case ownerLives:
	case len(done) == len(results) && childrenGone:
		err = p.write(func() error { return p.Store.Forget(ctx, d.Run) })
		forgotten = err == nil
	case d.Foreign == nil && treeKilled.After(d.Ended.Quiet), slices.ContainsFunc(done, func(i int) bool { return !d.Records[i].Done }):
		err = p.write(func() error { return p.markDone(ctx, d.ID, done, treeKilled) })
	}
	records := d.Records
	if len(results) == 0 {
		records, results = []ledger.Record{{}}, []RecordResult{{Outcome: ledger.Reaped, Reason: d.Ended.Reason}}
	}
	for i, result := range results {
		switch {
		case result.Outcome != ledger.Reaped:
		case err != nil:
			result.Outcome, result.Detail, result.Transient = ledger.Incomplete, err.Error(), true
		case ownerLives && !d.fresh && len(result.Resources) == 0:
			result.Outcome, result.Detail = ledger.Kept, "it has ended, but its owner can still create"
			result.Reason = p.Judge(ledger.Run{ID: d.ID, Host: d.Host, Owner: d.Owner}).Reason
		}
		p.reportRecord(d.ID, records[i], result)
	}
	return forgotten
}

// finished returns the records that need no further look. While a process tree stands, which can
// create more, there are none.
func finished(records []ledger.Record, results []RecordResult) (done []int) {
	for i, result := range results {
		if result.Outcome == ledger.Reaped || result.Outcome == ledger.Cleaned {
			done = append(done, i)
		} else if records[i].Backend == contain.Backend && result.Reason != ledger.WaitingElsewhere {
			return nil
		}
	}
	return done
}

// markDone also notes when a tree stopped creating, since a later pass counts the settle time from then.
func (p *pass) markDone(ctx context.Context, id ledger.RunID, records []int, treeKilled time.Time) error {
	_, err := p.Store.Update(ctx, id, func(run *ledger.Run) error {
		if run.Ended != nil && !run.Ended.Quiet.IsZero() && treeKilled.After(run.Ended.Quiet) {
			run.Ended.Quiet = treeKilled.UTC()
		}
		for _, i := range records {
			run.Records[i].Done = true
		}
		return nil
	})
	if errors.Is(err, ledger.ErrNotFound) {
		return nil
	}
	return err
}
