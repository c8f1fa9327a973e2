package core

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/sweep"
)

// sweepUnwind bounds Close's wait for a cancelled start-up sweep, which stays only for the answers
// to removals that it has sent, and for their receipts.
const sweepUnwind = ledger.LongestLanding + time.Second

// startUp is the sweep that goes with an engine's first run.
type startUp struct {
	cleared, stalled, done chan struct{}
	cancel                 context.CancelFunc
	// cutShort is set before done is closed.
	cutShort bool
}

// startSweep begins the start-up sweep, once. It returns a wait for what could be in the run's way.
func (e *Engine) startSweep(run ledger.Run) (awaitClear func(context.Context)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed || e.rehearsing {
		return func(context.Context) {}
	}
	if e.startUp == nil {
		e.startUp = e.newStartUp(run)
	}
	return func(ctx context.Context) {
		select {
		case <-e.startUp.cleared:
		case <-ctx.Done():
		}
	}
}

func (e *Engine) newStartUp(run ledger.Run) *startUp {
	ctx, cancel := context.WithCancel(e.life)
	u := &startUp{cleared: make(chan struct{}), stalled: make(chan struct{}), done: make(chan struct{}), cancel: cancel}
	options := sweep.StartUp{Cleared: func() { close(u.cleared) }, Stalled: func() { close(u.stalled) }, Unhurried: e.options.Mode == ModeOn}
	for _, record := range run.Records {
		options.Backends = append(options.Backends, record.Backend)
	}
	// Other runs' troubles are not this host's output. They are in the receipts.
	quiet := *e.sweeper
	if quiet.Progress = nil; !quiet.Logger.IsDebug() {
		quiet.Logger, quiet.Catalog.Logger = hclog.NewNullLogger(), hclog.NewNullLogger()
	}
	go func() {
		defer close(u.done)
		err := quiet.StartUp(ctx, options)
		u.cutShort = err != nil && ctx.Err() != nil
		quiet.Logger.Debug("the start-up sweep has ended", "error", err)
	}()
	return u
}

// stopSweep reports whether it cut the start-up sweep short. With no watchdog to take that over, it
// waits for as long as the sweep gets anywhere.
func (e *Engine) stopSweep(ctx context.Context) bool {
	e.mu.Lock()
	u := e.startUp
	e.mu.Unlock()
	if u == nil {
		return false
	}
	if e.options.Mode == ModeSweep {
		select {
		case <-u.done:
		case <-u.stalled:
		case <-ctx.Done():
		}
	}
	u.cancel()
	select {
	case <-u.done:
		return u.cutShort
	case <-time.After(sweepUnwind):
		return true
	}
}
