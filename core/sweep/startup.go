package sweep

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
	"github.com/reaper/reaper/internal/contain"
)

const (
	// courtesy is how long a new run waits for a crashed one at backends that it has not named.
	courtesy = 2 * time.Second
	// stall is how long a start-up sweep may get nowhere before nobody waits for it any more.
	stall = 15 * time.Second
	// putOffFactor is how much longer than it has cost a failing run is left out of start-up sweeps.
	putOffFactor = 10
	// restPerRun is the rest between two start-up sweeps of a crowded ledger, for each of its runs.
	restPerRun = time.Millisecond
)

// StartUp describes the sweep that goes with an engine's first run.
type StartUp struct {
	// Backends are those that the run has named.
	Backends []string
	// Cleared is called once, when what dead runs have left is no longer in the run's way.
	Cleared func()
	// Stalled is called if the sweep has stopped getting anywhere, and goes on all the same.
	Stalled func()
	// Unhurried means that nobody waits for the rest, which may so be left to a sweep that is yet to start.
	Unhurried bool
}

// StartUp sweeps, in turn with the other start-up sweeps of the cache folder.
func (s *Sweeper) StartUp(ctx context.Context, options StartUp) error {
	u := startUp{Sweeper: s, StartUp: options, turns: turnsIn(s.Catalog.CacheDir)}
	u.Cleared = sync.OnceFunc(orNothing(options.Cleared))
	u.Stalled = sync.OnceFunc(func() { u.Cleared(); orNothing(options.Stalled)() })
	defer u.Cleared()
	crowded := s.isCrowded()
	if !crowded || slices.ContainsFunc(options.Backends, func(backend string) bool { return backend != contain.Backend }) {
		runs, err := u.read(ctx)
		if err != nil {
			return err
		}
		if runs = slices.DeleteFunc(runs, func(run ledger.Run) bool { return !s.Judge(run).Over && !run.HasOpenJob() }); len(runs) == 0 {
			if u.Cleared(); !crowded {
				s.tidy(ctx)
			}
			return nil
		}
		if err := u.clearTheWay(ctx, runs); err != nil {
			return err
		}
	}
	u.Cleared()
	return u.sweep(ctx)
}

func (s *Sweeper) isCrowded() bool {
	files, ok := s.Store.(interface{ IsCrowded() bool })
	return ok && files.IsCrowded()
}

func orNothing(call func()) func() {
	if call == nil {
		return func() {}
	}
	return call
}

type startUp struct {
	*Sweeper
	StartUp
	turns turns
}

func (u *startUp) read(ctx context.Context) ([]ledger.Run, error) {
	runs, err := u.Read(ctx, ledger.Query{DueOn: u.Probe.Host})
	putOff := u.turns.read().PutOff
	return slices.DeleteFunc(runs, func(run ledger.Run) bool { return u.isOwn(run) || isAhead(putOff[run.ID]) }), err
}

// clearTheWay removes what could have the names, or the ports, that the new run wants.
func (u *startUp) clearTheWay(ctx context.Context, due []ledger.Run) error {
	isDead := func(run ledger.Run) bool { return u.Judge(run).Owner.State == liveness.Dead }
	isInTheWay := func(run ledger.Run) bool {
		return slices.ContainsFunc(run.Records, func(record ledger.Record) bool {
			return !record.Done && slices.Contains(u.Backends, record.Backend) && isDead(run) && (!decide.IsTrees(record) || u.lists(ctx, run, record))
		})
	}
	crashed := map[ledger.RunID]bool{}
	for _, run := range due {
		unnamed := slices.ContainsFunc(run.Records, func(r ledger.Record) bool { return !r.Done && !slices.Contains(u.Backends, r.Backend) })
		if unnamed && isDead(run) && (run.Ended == nil || time.Since(run.Ended.At) < courtesy) {
			crashed[run.ID] = true
		}
	}
	if slices.ContainsFunc(due, isInTheWay) {
		if err := u.clear(ctx, append([]string{contain.Backend}, u.Backends...), isInTheWay); err != nil {
			return err
		}
	}
	if len(crashed) == 0 {
		return nil
	}
	defer time.AfterFunc(courtesy, u.Cleared).Stop()
	return u.clear(ctx, nil, func(run ledger.Run) bool { return crashed[run.ID] })
}

func (u *startUp) lists(ctx context.Context, run ledger.Run, record ledger.Record) bool {
	entries, _ := u.Store.Entries(ctx, run, record) // The sweep that follows meets the error.
	return len(entries) > 0
}

// clear takes a first look at some runs, and does not wait for them to settle.
func (u *startUp) clear(ctx context.Context, backends []string, wanted func(ledger.Run) bool) error {
	t, err := u.turns.await(ctx, stall)
	if err != nil {
		return ctx.Err()
	}
	defer t.end()
	runs, err := u.read(ctx)
	if err != nil {
		return err
	}
	p := u.newPass(Options{NoWait: true})
	p.reach.backends = backends
	_, err = u.work(ctx, t, p, slices.DeleteFunc(runs, func(run ledger.Run) bool { return !wanted(run) }))
	return err
}

func (u *startUp) sweep(ctx context.Context) error {
	var t *turn
	var err error
	if u.Unhurried {
		t, err = u.turns.queue(ctx)
	} else {
		t, err = u.turns.await(ctx, stall)
	}
	if t == nil {
		return err
	}
	defer t.end()
	runs, err := u.read(ctx)
	if err != nil {
		return err
	}
	report, err := u.work(ctx, t, u.newPass(Options{}), runs)
	if err != nil {
		return err
	}
	u.tidy(ctx)
	if u.isCrowded() {
		rest := min(time.Duration(len(runs))*restPerRun, time.Minute)
		t.note(func(n *notes) { n.RestUntil = time.Now().Add(rest) })
	}
	if err := report.Err(); err != nil {
		u.Logger.Debug("the start-up sweep has left work", "error", err)
	}
	return nil
}

// work runs a pass, and sees to it that a run which hangs or fails slowly costs others little.
func (u *startUp) work(ctx context.Context, t *turn, p *pass, runs []ledger.Run) (Report, error) {
	defer p.reach.pool.Close()
	p.claims = true
	began, finished := time.Now(), make(chan struct{})
	putOff := func() {
		until, done := time.Now().Add(putOffFactor*min(time.Since(began), stall)), map[ledger.RunID]bool{}
		p.mu.Lock()
		for _, result := range p.results {
			if wasDone, met := done[result.ID]; !met || wasDone {
				done[result.ID] = result.Outcome != ledger.Incomplete
			}
		}
		p.mu.Unlock()
		t.note(func(n *notes) {
			for _, run := range runs {
				if isDone, met := done[run.ID]; !isDone && (met || !run.HasOpenJob()) {
					n.PutOff[run.ID] = until
				}
			}
		})
	}
	var watching sync.WaitGroup
	watching.Go(func() {
		if p.stalls(finished) {
			putOff()
			t.end()
			u.Stalled()
		}
	})
	report, err := p.run(ctx, runs)
	close(finished)
	watching.Wait()
	if err == nil && report.Err() != nil && time.Since(began) > time.Second {
		putOff()
	}
	return report, err
}

// stalls returns true when the pass has got nowhere for too long, or false when it is finished.
func (p *pass) stalls(finished <-chan struct{}) bool {
	for progress, movedAt := 0, time.Now(); time.Since(movedAt) < stall; {
		select {
		case <-finished:
			return false
		case <-time.After(time.Second):
		}
		p.mu.Lock()
		reported := len(p.results)
		p.mu.Unlock()
		if now := reported + p.tally.size(); now != progress {
			progress, movedAt = now, time.Now()
		}
	}
	return true
}
