package sweep

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/group"
)

// familiesAtOnce bounds the memory of a pass, for each set of endpoints.
const familiesAtOnce = 128

// family is a marked run and its marked descendants, on their way out.
type family struct {
	pass *pass
	head *member
	// makeRoom lets the next family start, when this one is done or only waits.
	makeRoom func()
	shape    decide.Family
	records  map[ledger.RunID][]*reaping

	// mu guards these, and the run and stage of each member.
	mu      sync.Mutex
	members map[ledger.RunID]*member
	trees   decide.Trees
	// noteErr is a failure to store when the trees ended.
	noteErr error
}

// reapFamilies reaps each family by itself, so that a slow backend holds up no other. One that has
// had to wait for what another removes is gone through again, for as long as anything moves.
func (p *pass) reapFamilies(ctx context.Context, members []*member) {
	var families []*family
	for _, m := range members {
		if m.stage == marked && (m.parent == nil || m.parent.stage != marked) {
			families = append(families, &family{pass: p, head: m})
		}
	}
	for p.patient = true; len(families) > 0; {
		before := p.tally.size()
		var all sync.WaitGroup
		for _, queue := range byPlaces(families) {
			all.Go(func() {
				room := make(chan struct{}, familiesAtOnce)
				for _, f := range queue {
					room <- struct{}{}
					f.makeRoom = sync.OnceFunc(func() { <-room })
					all.Go(func() { f.reap(ctx) })
				}
			})
		}
		all.Wait()
		families = slices.DeleteFunc(families, func(f *family) bool { return f.head.stage != marked })
		p.patient = p.tally.size() > before
	}
}

// byPlaces puts families that need the same endpoints in one queue.
func byPlaces(families []*family) [][]*family {
	var placesOf func(m *member) []string
	placesOf = func(m *member) (places []string) {
		for _, record := range m.run.Records {
			places = append(places, record.Backend+":"+record.Endpoint)
		}
		for _, child := range m.children {
			places = append(places, placesOf(child)...)
		}
		return places
	}
	return group.By(families, func(f *family) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(placesOf(f.head)))), "\n")
	})
}

func (f *family) reap(ctx context.Context) {
	defer f.makeRoom()
	if f.members == nil {
		f.members, f.records = map[ledger.RunID]*member{}, map[ledger.RunID][]*reaping{}
		f.shape = f.add(f.head)
	}
	runSteps(decide.Order(f.shape), func(step decide.Step) { f.do(ctx, step) })
	if f.head.stage != marked {
		f.members, f.records = nil, nil
	}
}

func (f *family) add(m *member) decide.Family {
	shape := decide.Family{Run: m.run.ID, Records: m.run.Records}
	f.members[m.run.ID] = m
	for _, record := range m.run.Records {
		f.records[m.run.ID] = append(f.records[m.run.ID], &reaping{family: f, member: m, record: record})
	}
	for _, child := range m.children {
		if child.stage == marked {
			shape.Children = append(shape.Children, f.add(child))
		}
	}
	return shape
}

func (f *family) do(ctx context.Context, step decide.Step) {
	switch step.Verb {
	case decide.Open:
		f.records[step.Run][step.Record].open(ctx)
	case decide.Look:
		f.records[step.Run][step.Record].firstLook(ctx)
	case decide.NoteTrees:
		f.noteTrees(ctx, f.members[step.Run])
	case decide.Settle:
		f.records[step.Run][step.Record].settle(ctx)
	case decide.Finish:
		f.finish(ctx, f.members[step.Run])
	case decide.Join:
	}
}

// see adds a look at trees to what the family knows, and returns a member's run in the light of it.
func (f *family) see(m *member, look decide.TreeLook) (ledger.Run, decide.Trees) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.trees = f.trees.With(look)
	run := m.run
	run.Ended = new(decide.AfterTrees(*run.Ended, f.trees))
	return run, f.trees
}

// noteLateKills is for a tree that outlasted the first look and went at a later one. The pass that
// finishes the run will find no trace of it.
func (f *family) noteLateKills(ctx context.Context, m *member) {
	for _, r := range f.records[m.run.ID] {
		if _, trees := f.see(m, decide.TreeLook{}); trees.Standing && decide.IsTrees(r.record) && r.seen.killedAt.After(trees.Ended) {
			f.see(m, decide.TreeLook{Killed: true, At: r.seen.killedAt})
			f.noteTrees(ctx, m)
		}
	}
}

// noteTrees stores when the trees ended, since a later pass counts from then. A child's owner is
// often in one of them, so it is judged again.
func (f *family) noteTrees(ctx context.Context, m *member) {
	p, stored := f.pass, m.run
	run, trees := f.see(m, decide.TreeLook{})
	state := m.state
	if m.parent != nil && run.Ended.Quiet.IsZero() {
		state = decide.JudgeRun(p.sweeper.factsOf(run))
	}
	revise := func(run *ledger.Run) {
		run.Ended = cmp.Or(run.Ended, m.run.Ended) // A dry run has stored none.
		run.Ended = new(decide.AfterTrees(*decide.Mark(*run, state, p.call, now()), trees))
	}
	revise(&run)
	var err error
	// Where there are only trees, nothing depends on when they ended.
	matters := len(f.members) > 1 || slices.ContainsFunc(run.Records, func(r ledger.Record) bool { return !decide.IsTrees(r) })
	if *run.Ended != *stored.Ended && matters && run.Foreign == nil && m.stage == marked {
		p.withFile(func() {
			stored, err = p.store.Update(ctx, run.ID, func(run *ledger.Run) error {
				revise(run)
				return nil
			})
		})
		if err == nil {
			run.Ended = stored.Ended
		} else if errors.Is(err, ledger.ErrNotFound) { // Its owner has finished it.
			run.Ended.Quiet, err = now(), nil
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	m.run.Ended, f.noteErr = run.Ended, errors.Join(f.noteErr, err)
}
