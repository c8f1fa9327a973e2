package watchdog

import (
	"cmp"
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
	// ledgerPoll applies while a run that has ended is left to another.
	ledgerPoll = time.Second
	// longestNap bounds a wait for news that no bell brings, and each timer, since timers stand still
	// while a machine sleeps.
	longestNap = 10 * time.Second
	// longestRest is longestNap for files, each change to which the keeper of their copy tells of.
	longestRest = time.Minute
	// endersTurn is how long a run is left to the command that has ended it.
	endersTurn = 10 * time.Second
	// patience is how long failures are retried before they are left to the next sweep.
	patience = time.Minute
	// longestOutage is patience for a ledger that cannot be read or written.
	longestOutage = time.Hour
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
	// bereaved is called when that pipe closes, and before a dead owner's run is reaped, since a shared
	// ledger can tell of the death first.
	bereaved func()
	// news says that the ledger is worth reading again.
	news chan struct{}
	// isTold means that there is news of every change.
	isTold bool
	// doubtLimit is how long an outage is sat out with no sign that an owner lives, and retryIn the
	// wait before the next try.
	doubtLimit, retryIn time.Duration
	// known holds the runs that were still to be watched when the ledger last answered.
	known []ledger.Run

	// reached holds the stage for which each run has been reaped, and busy those under way.
	reached  map[ledger.RunID]stage
	busy     []ledger.RunID
	finished chan []ledger.RunID
}

func newWatch(sweeper *sweep.Sweeper, config Config) *watch {
	return &watch{
		Sweeper: sweeper, query: ledger.Query{ID: config.Run, Watchdog: config.Token}, doubtLimit: longestOutage,
		bereaved: func() {}, news: make(chan struct{}, 1),
		reached: map[ledger.RunID]stage{}, finished: make(chan []ledger.RunID),
	}
}

func (w *watch) run(ctx context.Context) {
	for sure, failing := time.Now(), false; ctx.Err() == nil; {
		runs, err := w.read(ctx)
		if err != nil && !failing {
			w.Logger.Warn("cannot read the ledger", "error", err)
		}
		failing = err != nil
		watched := w.dispatch(ctx, runs)
		doubts, limit := false, w.doubtLimit
		if err == nil {
			w.known, w.retryIn, limit = watched, 0, patience
			doubts = slices.ContainsFunc(watched, func(run ledger.Run) bool { return w.Judge(run).Owner.State == liveness.Unknown })
		} else {
			// The watchdog may be what renews a lease, so a live run keeps it through any outage.
			doubts = !slices.ContainsFunc(w.known, w.lives)
		}
		if !doubts || w.orders != nil {
			sure = time.Now()
		}
		idle := len(watched) == 0 && err == nil || time.Since(sure) > limit
		if idle && w.orders == nil && len(w.busy) == 0 || !w.await(ctx, watched, err != nil) {
			return
		}
	}
}

// read returns the runs that can be read. One that cannot is an outage like any other: it may pass.
func (w *watch) read(ctx context.Context) ([]ledger.Run, error) {
	runs, err := w.Read(ctx, w.query)
	for _, run := range runs {
		err = cmp.Or(err, run.CheckWhole())
	}
	return slices.DeleteFunc(runs, func(run ledger.Run) bool { return run.Flaw != nil }), err
}

func (w *watch) get(ctx context.Context, id ledger.RunID) (ledger.Run, error) {
	run, err := w.Store.Get(ctx, id)
	return run, cmp.Or(err, run.CheckWhole())
}

func (w *watch) lives(run ledger.Run) bool {
	run.ReadAt = time.Now()
	standing := w.Judge(run)
	return !standing.Over && standing.Owner.State == liveness.Alive && (run.Job == nil || run.ReadAt.Before(run.Deadline))
}

// follow watches a run that has no pipe, and renews its lease.
func (w *watch) follow(ctx context.Context, id ledger.RunID) {
	run, err := w.get(ctx, id)
	for began := time.Now(); err != nil; run, err = w.get(ctx, id) {
		if errors.Is(err, ledger.ErrNotFound) || time.Since(began) > w.doubtLimit || ctx.Err() != nil {
			return
		}
		if w.retryIn == 0 {
			w.Logger.Warn("cannot read the ledger", "error", err)
		}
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
	if slices.ContainsFunc(due, w.hasDeadOwner) {
		w.bereaved()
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
	case run.Foreign != nil, standing.Owner.State == liveness.Dead:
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

func (w *watch) hasDeadOwner(run ledger.Run) bool { return w.Judge(run).Owner.State == liveness.Dead }
