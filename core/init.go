package core

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/reaper/reaper/core/watchdog"
	"github.com/reaper/reaper/internal/contain"
)

// asWatchdog is what this executable can serve when it is started as a watchdog, if Init has run.
var asWatchdog atomic.Pointer[Options]

// Init lets this executable be its own watchdog, so that nothing has to be installed. Call it first
// in main or TestMain. In a copy that an Engine has started as a watchdog it never returns.
//
// Only Backends and OpenLedger are read: the rest comes from the Engine that starts the watchdog.
func Init(options Options) {
	contain.RunHelper()
	asWatchdog.Store(&options)
	config, err := watchdog.Summoned()
	if config == nil && err == nil {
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
	})
	if err != nil {
		logger.Error("cannot start", "error", err)
		return err
	}
	watchdog.Serve(e.sweeper, config)
	return e.sweeper.Store.Close()
}

// watchdogProgram prefers the installed command, for which a shell can do the waiting.
func (e *Engine) watchdogProgram() (watchdog.Program, error) {
	linked := asWatchdog.Load()
	installedErr := e.checkServed(Options{}, "the reaper command")
	if e.options.Program == "" {
		installedErr = errors.New("the reaper command is not on PATH")
	}
	if installedErr == nil && (linked == nil || len(e.options.Backends) == 0) {
		return watchdog.Program{Path: e.options.Program, Installed: true}, nil
	}
	if linked == nil {
		return watchdog.Program{}, fmt.Errorf("%w; install it, or call core.Init first in main or TestMain", installedErr)
	}
	if err := e.checkServed(*linked, "this program's watchdog"); err != nil {
		return watchdog.Program{}, fmt.Errorf("%w; give core.Init the same Backends as core.Open", err)
	}
	self, err := os.Executable()
	return watchdog.Program{Path: self}, err
}

// checkServed fails if a watchdog could not reach one of the engine's in-process backends.
func (e *Engine) checkServed(linked Options, who string) error {
	plugins := e.sweeper.Catalog
	plugins.InProcess = linked.Backends
	for name := range e.options.Backends {
		if _, err := plugins.Find(name); err != nil && name != contain.Backend {
			return fmt.Errorf("%s has no backend %q", who, name)
		}
	}
	return nil
}

func (e *Engine) startWatchdog(ctx context.Context, config watchdog.Config) (*watchdog.Handle, error) {
	config.CacheDir, config.PluginDirs = e.options.CacheDir, e.options.PluginDirs
	config.Ledger, config.CallTimeout = e.options.Ledger, e.options.CallTimeout
	program, err := e.watchdogProgram()
	var handle *watchdog.Handle
	if err == nil {
		handle, err = watchdog.Start(ctx, program, config)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start a watchdog: %w (or do without one: REAPER_MODE=sweep)", err)
	}
	return handle, nil
}
