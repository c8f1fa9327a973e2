package watchdog

import (
	"context"
	"slices"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/sleep"
)

// await returns when the ledger is worth reading again, or false when told to quit.
func (w *watch) await(ctx context.Context, watched []ledger.Run, retry bool) bool {
	waiting, wake := context.WithCancel(ctx)
	defer wake()
	if nap, bounded := w.nap(watched, retry); bounded {
		go func() {
			sleepByWallClock(waiting, nap)
			wake()
		}()
	}
	if retry {
		watched = slices.DeleteFunc(slices.Clone(w.known), w.hasDeadOwner)
	}
	// They all have one owner.
	if w.orders == nil && len(watched) > 0 && watched[0].Owner != nil {
		go func() {
			_ = w.AwaitDeath(waiting, watched[0])
			wake()
		}()
	}
	select {
	case o, open := <-w.orders:
		if !open {
			w.orders, w.retryIn = nil, 0
			w.bereaved()
		}
		if o == sweepOrder {
			w.sweep()
		}
		return o != quit
	case ids := <-w.finished:
		w.busy = slices.DeleteFunc(w.busy, func(id ledger.RunID) bool { return slices.Contains(ids, id) })
	case <-w.news:
	case <-waiting.Done():
	}
	return true
}

func (w *watch) nap(watched []ledger.Run, retry bool) (nap time.Duration, bounded bool) {
	nap, bounded = longestNap, retry || w.orders == nil
	if w.isTold {
		nap = longestRest
	}
	if retry {
		w.retryIn = min(max(2*w.retryIn, firstRetry), longestNap)
		nap = w.retryIn
	}
	for _, run := range watched {
		if left := run.Deadline.Sub(run.ReadAt); !run.Deadline.IsZero() && left > 0 {
			nap, bounded = min(nap, left), true
		}
		if run.Ended != nil && run.Owner == nil {
			nap = min(nap, ledgerPoll)
		}
	}
	return nap, bounded
}

// sleepByWallClock also counts the time in which the machine sleeps.
func sleepByWallClock(ctx context.Context, d time.Duration) {
	for until := time.Now().Add(d); d > 0; d = min(time.Until(until), time.Until(until.Round(0))) {
		if sleep.For(ctx, min(d, longestNap)) != nil {
			return
		}
	}
}
