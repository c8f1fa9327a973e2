package watchdog

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reaper/reaper/core/internal/lease"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
	"github.com/reaper/reaper/core/sweep"
	"github.com/reaper/reaper/internal/flock"
)

const (
	// ownerPoll and ledgerPoll apply only where no pipe tells of the owner's death.
	ownerPoll  = 50 * time.Millisecond
	ledgerPoll = time.Second
	// longestNap bounds a wait for a deadline, since timers stand still while a machine sleeps.
	longestNap = 10 * time.Second
	// endersTurn is how long a run is left to the command that has ended it.
	endersTurn = 10 * time.Second
	// patience is how long failures are retried before they are left to the next sweep.
	patience = time.Minute
)

// stage is how far a run has come, as its watchdog sees it.
type stage int

const (
	living stage = iota
	// overdue runs are past their deadline, but their owner can still create.
	overdue
	// abandoned runs have nobody left but the watchdog.
	abandoned
)

// watch follows the runs of one owner.
type watch struct {
	*sweep.Sweeper
	query ledger.Query
	// orders is nil once there is no pipe from an owner.
	orders <-chan order
	sweep  func()
	// doubtLimit is how long runs are watched with no sign that their owner lives.
	doubtLimit time.Duration
	// known holds the runs that were still to be watched when the ledger last answered.
	known []ledger.Run

	// reached holds the stage for which each run has been reaped, and busy those under way.
	reached  map[ledger.RunID]stage
	busy     []ledger.RunID
	finished chan []ledger.RunID
}

func newWatch(sweeper *sweep.Sweeper, config Config) *watch {
	return &watch{
		Sweeper: sweeper, query: ledger.Query{ID: config.Run, Watchdog: config.Token}, doubtLimit: patience,
		reached: map[ledger.RunID]stage{}, finished: make(chan []ledger.RunID),
	}
}

func (w *watch) run(ctx context.Context) {
	for sure := time.Now(); ctx.Err() == nil; {
		runs, err := w.Store.Runs(ctx, w.query)
		if err != nil {
			w.Logger.Warn("cannot read the ledger", "error", err)
		}
		watched := w.dispatch(ctx, runs)
		var doubts bool
		if err == nil {
			w.known = watched
			doubts = slices.ContainsFunc(watched, func(run ledger.Run) bool { return w.Judge(run).Owner.State == liveness.Unknown })
		} else {
			// The watchdog may be what renews a lease, so a live run keeps it through any outage.
			doubts = !slices.ContainsFunc(w.known, w.lives)
		}
		if !doubts || w.orders != nil {
			sure = time.Now()
		}
		idle := len(watched) == 0 && err == nil || time.Since(sure) > w.doubtLimit
		if idle && w.orders == nil && len(w.busy) == 0 || !w.await(ctx, watched, err != nil) {
			return
		}
	}
}

func (w *watch) lives(run ledger.Run) bool {
	run.ReadAt = time.Now()
	standing := w.Judge(run)
	return !standing.Over && standing.Owner.State == liveness.Alive && (run.Job == nil || run.ReadAt.Before(run.Deadline))
}

// follow watches a run that has no pipe, and renews its lease.
func (w *watch) follow(ctx context.Context, id ledger.RunID) {
	run, err := w.Store.Get(ctx, id)
	for began := time.Now(); err != nil; run, err = w.Store.Get(ctx, id) {
		if errors.Is(err, ledger.ErrNotFound) || time.Since(began) > w.doubtLimit || ctx.Err() != nil {
			return
		}
		w.Logger.Warn("cannot read the ledger", "error", err)
		w.await(ctx, nil, true)
	}
	defer lease.Keep(w.Sweeper, run, func(error) {})()
	if w.known = []ledger.Run{run}; w.followJob(ctx, run) {
		w.run(ctx)
	}
}

// dispatch starts reaping the runs that have reached a new stage, and returns those with one to come.
func (w *watch) dispatch(ctx context.Context, runs []ledger.Run) (watched []ledger.Run) {
	var due []ledger.Run
	var ids []ledger.RunID
	for _, run := range runs {
		if now := w.stageOf(run); now > w.reached[run.ID] && !slices.Contains(w.busy, run.ID) {
			w.reached[run.ID], due, ids = now, append(due, run), append(ids, run.ID)
		}
		if w.reached[run.ID] != abandoned && !slices.Contains(w.busy, run.ID) {
			watched = append(watched, run)
		}
	}
	if len(due) > 0 {
		w.busy = append(w.busy, ids...)
		go func() {
			w.reap(ctx, due)
			w.finished <- ids
		}()
	}
	return watched
}

func (w *watch) stageOf(run ledger.Run) stage {
	standing := w.Judge(run)
	switch {
	case run.Flaw != nil || run.Foreign != nil, standing.Owner.State == liveness.Dead:
		return abandoned
	case !standing.Over:
		return living
	case run.Owner == nil && standing.Reason != ledger.PastDue && time.Since(run.Ended.At) < endersTurn:
		return living
	case run.Owner == nil, run.Ended != nil && !run.Ended.Quiet.IsZero() && !w.isLocked(run):
		return abandoned
	case standing.Reason == ledger.PastDue:
		return overdue
	}
	return living
}

// isLocked is true of a closed run until its owner has done all that it can.
func (w *watch) isLocked(run ledger.Run) bool {
	held, _, _ := flock.Probe(w.Store.LockPath(run.ID))
	return held
}

// await returns when the ledger is worth reading again, or false when told to quit.
func (w *watch) await(ctx context.Context, watched []ledger.Run, retry bool) bool {
	var reread <-chan time.Time
	if nap, bounded := w.nap(watched, retry); bounded {
		reread = time.After(nap)
	}
	// A dying process closes its pipe a moment before it lets go of its lock.
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, ownerPoll) {
		var probe <-chan time.Time
		if w.orders == nil && len(watched) > 0 {
			probe = time.After(pause)
		}
		select {
		case <-probe:
			if !slices.ContainsFunc(watched, func(run ledger.Run) bool { return w.Judge(run).Owner.State == liveness.Dead }) {
				continue
			}
		case o, open := <-w.orders:
			if !open {
				w.orders = nil
			}
			if o == sweepOrder {
				w.sweep()
			}
			return o != quit
		case ids := <-w.finished:
			w.busy = slices.DeleteFunc(w.busy, func(id ledger.RunID) bool { return slices.Contains(ids, id) })
		case <-reread:
		case <-ctx.Done():
		}
		return true
	}
}

func (w *watch) nap(watched []ledger.Run, retry bool) (nap time.Duration, bounded bool) {
	nap = longestNap
	if retry || w.orders == nil {
		nap, bounded = ledgerPoll, true
	}
	for _, run := range watched {
		if left := run.Deadline.Sub(run.ReadAt); !run.Deadline.IsZero() && left > 0 {
			nap, bounded = min(nap, left), true
		}
	}
	return nap, bounded
}
