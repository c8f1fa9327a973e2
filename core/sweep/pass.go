package sweep

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
)

// ledgerWriters bounds the runs that are marked at once.
const ledgerWriters = 8

// pass is one go over some runs: judge them, mark those that are due, and reap their families.
type pass struct {
	sweeper *Sweeper
	options Options
	// store is the sweeper's, or in a dry run one that writes nothing.
	store ledger.Store
	reach reach
	tally *tally
	call  decide.Call
	// claims makes the pass leave to other sweepers what they are at work on.
	claims     bool
	justClosed ledger.RunID
	// files bounds the open files of a pass over very many runs.
	files chan struct{}

	// members holds the runs that are due, foreign ones aside. It is fixed before any removal.
	members         map[ledger.RunID]*member
	childrenUnknown bool
	// over holds the members that were marked, or needed no mark.
	over map[ledger.RunID]bool
	// keptUntil has that of their marks.
	keptUntil map[ledger.RunID]time.Time
	// patient means that a removal which waits for its users will get another turn.
	patient bool

	mu      sync.Mutex
	results []RecordResult
}

// member is a run that is due.
type member struct {
	run   ledger.Run
	state decide.RunState
	stage stage
	// fresh means that no earlier pass has found the run to be over.
	fresh bool
	// ledgerFailed means that its trees could not be announced, or their names read.
	ledgerFailed bool
	parent       *member
	children     []*member
}

type stage int

const (
	due stage = iota
	marked
	// left runs stay in the ledger, and are not, or no longer, this pass's to reap.
	left
	// reaped runs stay in the ledger too, after the pass has done what it can.
	reaped
	forgotten
)

func (s *Sweeper) newPass(options Options) *pass {
	p := &pass{
		sweeper: s, options: options, store: s.Store, tally: newTally(),
		reach:   reach{sweeper: s, pool: dispatch.NewPassPool(s.Catalog), targets: options.Targets},
		members: map[ledger.RunID]*member{}, files: make(chan struct{}, 8*ledgerWriters),
	}
	if options.DryRun {
		p.store = unwritten{Store: s.Store}
	}
	if options.Force {
		p.call = decide.ForceEnd
	}
	return p
}

func (p *pass) judge(run ledger.Run) decide.RunState {
	facts := p.sweeper.factsOf(run)
	facts.Call = p.call
	return decide.JudgeRun(facts)
}

// isOver is the verdict on a run that another's removal meets.
func (p *pass) isOver(run ledger.Run) bool {
	if p.over[run.ID] && run.Foreign == nil {
		return true
	}
	return run.Flaw == nil && decide.JudgeRun(p.sweeper.factsOf(run)).Phase == decide.Over
}

// reapRuns is the whole pass, for runs that have no open job.
func (p *pass) reapRuns(ctx context.Context, runs []ledger.Run) (Report, error) {
	var members []*member
	states := make([]decide.RunState, len(runs))
	for i, run := range runs {
		if ctx.Err() != nil {
			return Report{}, ctx.Err()
		}
		if states[i] = p.judge(run); states[i].IsDue() {
			members = append(members, p.admit(run, states[i]))
		}
	}
	release, err := p.claim(ctx)
	if err != nil {
		p.endStranded(ctx, runs)
		return Report{}, err
	}
	defer release()
	p.mu.Lock()
	p.results = slices.Grow(append([]RecordResult{}, p.results...), len(runs))
	p.mu.Unlock()
	members, err = p.markFamilies(ctx, members)
	for i, run := range runs {
		if !states[i].IsDue() && (p.members[run.ID] == nil || run.Foreign != nil) {
			p.reportKept(run, states[i])
		}
	}
	p.over = make(map[ledger.RunID]bool, len(p.members))
	p.keptUntil = map[ledger.RunID]time.Time{}
	for id, m := range p.members {
		if p.over[id] = m.stage != left; m.stage == marked && m.run.Keep.Longest() > 0 {
			p.keptUntil[id] = m.run.Ended.KeptUntil
		}
	}
	p.borrow(ctx)
	p.reapFamilies(ctx, members)
	if stranded := p.stranded(); len(stranded) > 0 {
		p.endStranded(ctx, stranded)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	slices.SortStableFunc(p.results, compareResults)
	return Report{Runs: p.results, DryRun: p.options.DryRun}, cmp.Or(ctx.Err(), err)
}

func (p *pass) admit(run ledger.Run, state decide.RunState) *member {
	m := &member{run: run, state: state, fresh: run.Ended == nil || run.ID == p.justClosed}
	if run.Foreign == nil {
		p.members[run.ID] = m
	}
	return m
}

func (p *pass) claim(ctx context.Context) (release func(), err error) {
	if !p.claims || len(p.members) == 0 {
		return func() {}, nil
	}
	claimed, release, err := p.store.Claim(ctx, slices.Sorted(maps.Keys(p.members)))
	if err != nil {
		return nil, err
	}
	for _, m := range p.members {
		m.stage = left
	}
	for _, id := range claimed {
		p.members[id].stage = due
	}
	return release, nil
}

func (p *pass) withFile(use func()) {
	p.files <- struct{}{}
	defer func() { <-p.files }()
	use()
}
