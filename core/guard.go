package core

import (
	"context"
	"time"

	"github.com/reaper/reaper/core/watchdog"
)

// The watchdog of the runs that this process owns.

// The pause before a watchdog is replaced doubles, so that one which cannot live costs little.
const (
	firstReplacement   = time.Second
	slowestReplacement = time.Minute
)

// guard sees to the watchdog, and returns its token.
func (e *Engine) guard(ctx context.Context) (token string, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return "", errClosed
	}
	if e.holdPrograms(); e.options.Mode != ModeOn {
		return "", nil
	}
	first := e.watchdog == nil
	if err := e.ensureWatchdog(ctx); err != nil {
		return "", err
	}
	if first {
		go e.keepWatchdog()
	}
	return e.token, nil
}

// ensureWatchdog starts one unless there is one. The caller holds mu.
func (e *Engine) ensureWatchdog(ctx context.Context) error {
	if e.watchdog != nil && e.watchdog.Alive() {
		return nil
	}
	handle, err := e.startWatchdog(ctx, watchdog.Config{Token: e.token})
	if err != nil {
		return err
	}
	old := e.watchdog
	if e.watchdog = handle; old == nil {
		return nil
	}
	old.Detach()
	if e.woken {
		handle.Wake() // For the deadlines that the old one was keeping.
	}
	return nil
}

func (e *Engine) keepWatchdog() {
	for pause := firstReplacement; ; pause = min(2*pause, slowestReplacement) {
		e.mu.Lock()
		exited, began := e.watchdog.Exited(), time.Now()
		e.mu.Unlock()
		select {
		case <-e.closing:
			return
		case <-exited:
		}
		if time.Since(began) > slowestReplacement {
			pause = firstReplacement
		}
		select {
		case <-e.closing:
			return
		case <-time.After(pause):
		}
		e.mu.Lock()
		if e.closed {
			e.mu.Unlock()
			return
		}
		err := e.ensureWatchdog(context.Background())
		e.mu.Unlock()
		if err != nil {
			e.options.Logger.Warn("the watchdog has died, so after a crash only a sweep would reap", "error", err)
		} else {
			e.options.Logger.Warn("the watchdog had died, and has been replaced")
		}
	}
}

func (e *Engine) wakeWatchdog() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.woken = true; e.watchdog != nil {
		e.watchdog.Wake()
	}
}

func (e *Engine) dismissWatchdog(unswept bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.watchdog == nil && !unswept || e.options.Mode != ModeOn {
		return
	}
	if unswept || e.leftOver {
		if err := e.ensureWatchdog(context.Background()); err != nil {
			e.options.Logger.Warn("there is work left, which only a sweep will do", "error", err)
			return
		}
	}
	if unswept {
		e.watchdog.Sweep()
	}
	if e.leftOver {
		e.watchdog.Detach()
	} else {
		e.watchdog.Quit()
	}
}
