package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/flock"
	"github.com/reaper/reaper/internal/sleep"
	"github.com/reaper/reaper/sdk"
)

// Run is one claim on resources. Any number of goroutines may use it.
type Run struct {
	engine *Engine
	// stored is the run as it began, or was joined.
	stored ledger.Run
	// owned means that this process has written the run to the ledger, and holds its lock.
	owned, joined bool
	// standing means that its captures last as long as the run, though it was joined.
	standing bool
	// lock is replaced if the cache folder is wiped, until stopCopying is called.
	lock        *flock.Lock
	stopCopying func()
	unpin       func()
	stopLease   func()
	life        context.Context
	end         context.CancelCauseFunc

	mu sync.Mutex
	// stoppers end what could still create, last first, before the run is reaped.
	stoppers []*stopper
	closing  bool
	// unsettled counts the creates that may yet land.
	unsettled int
	// lagging holds the backends whose listings may not yet show what has the run's label.
	lagging  map[*dispatch.Conn]bool
	env      map[string]string
	deadline time.Time
	exit     ledger.Exit
	// leftovers were met while the run lasted, and reaped at its end.
	leftovers, reaped []RecordResult

	unrecorded unrecorded

	closeOnce sync.Once
	report    Report
	closeErr  error
}

func (e *Engine) newRun(stored ledger.Run) *Run {
	r := &Run{engine: e, stored: stored, deadline: stored.Deadline, stopLease: func() {}, env: map[string]string{}}
	r.life, r.end = context.WithCancelCause(context.Background())
	return r
}

// ID returns the run's id.
func (r *Run) ID() RunID { return r.stored.ID }

// Labels returns what to put on a resource to make it the run's, with no Track. The run must know
// the backend: see [BeginOptions.Backends].
func (r *Run) Labels() sdk.Labels {
	return sdk.Labels{sdk.LabelRun: string(r.ID()), sdk.LabelHost: r.stored.Host}.WithDeadline(lastMoment(r.limits()))
}

// Done is closed when this process learns that the run is over: at Close, at its deadline, or when
// its lease cannot be renewed because another has ended it.
func (r *Run) Done() <-chan struct{} { return r.life.Done() }

// Err is nil until Done is closed, and then says why. It wraps ErrEnded.
func (r *Run) Err() error { return context.Cause(r.life) }

// unsettle notes a create that may land at any time, until settle is called.
func (r *Run) unsettle() (settle func()) {
	add := func(n int) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.unsettled += n
	}
	add(1)
	return func() { add(-1) }
}

// checkOpen fails if the ledger says that the run is over, which this process may not know yet.
func (r *Run) checkOpen(ctx context.Context) error {
	if r.engine.isOff() {
		return nil
	}
	stored, err := r.engine.sweeper.Store.Get(ctx, r.ID())
	// Until a wipe has got further than the run's file, it looks like a reap.
	for until := time.Now().Add(wipePatience); errors.Is(err, ErrNotFound) && r.pastDue() == nil && time.Now().Before(until); {
		if sleep.For(ctx, wipePatience/20) != nil {
			break
		}
		stored, err = r.engine.sweeper.Store.Get(ctx, r.ID())
	}
	if errors.Is(err, ErrNotFound) || err == nil && stored.Ended != nil {
		return cmp.Or(r.pastDue(), stored.CheckOpen(), r.reapedErr())
	}
	return nil
}

func (r *Run) closedErr() error { return fmt.Errorf("run %s %w (%s)", r.ID(), ErrEnded, ledger.Closed) }

func (r *Run) reapedErr() error { return fmt.Errorf("run %s %w, and was reaped", r.ID(), ErrEnded) }

func (r *Run) pastDueErr() error { return fmt.Errorf("run %s %w", r.ID(), ErrPastDue) }
