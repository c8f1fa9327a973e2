package core

import (
	"context"
	"os"
	"sync"

	"github.com/reaper/reaper/core/watchdog"
	"github.com/reaper/reaper/internal/contain"
)

// inits holds the options of each call of Init so far. A copy of this executable makes the same
// calls in the same order, so a watchdog is told by number which of them is to serve.
var inits struct {
	sync.Mutex
	calls []Options
}

var summoned = sync.OnceValues(watchdog.Summoned)

// Init lets this executable be its own watchdog, so that nothing has to be installed. Call it first
// in main or TestMain. In a copy that an Engine has started as a watchdog it never returns.
//
// Only Backends and OpenLedger are read: the rest comes from the Engine that starts the watchdog.
// A program and its libraries may each call it, with their own.
func Init(options Options) {
	contain.RunHelper()
	inits.Lock()
	call := len(inits.calls)
	inits.calls = append(inits.calls, options)
	inits.Unlock()
	config, err := summoned()
	if err == nil && (config == nil || config.InitCall != call) {
		return
	}
	if err == nil {
		err = serveWatchdog(options, *config)
	}
	if err != nil {
		watchdog.Fail(err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serveWatchdog(linked Options, config watchdog.Config) error {
	logger := watchdog.NewLogger(config.CacheDir)
	e, err := newEngine(context.Background(), Options{
		CacheDir: config.CacheDir, PluginDirs: config.PluginDirs, Ledger: config.Ledger, CallTimeout: config.CallTimeout,
		Backends: linked.Backends, OpenLedger: linked.OpenLedger, Mode: ModeOn, Logger: logger,
	}, false)
	if err != nil {
		logger.Error("cannot start", "error", err)
		return err
	}
	defer e.Close(context.Background())
	if config.Captures != nil {
		if err := e.captureFor(context.Background(), config.Run, *config.Captures); err != nil {
			return err
		}
	}
	watchdog.Serve(e.sweeper, config)
	return nil
}
