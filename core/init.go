package core

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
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
	})
	if err != nil {
		logger.Error("cannot start", "error", err)
		return err
	}
	watchdog.Serve(e.sweeper, config)
	return e.sweeper.Store.Close()
}

// watchdogProgram prefers the installed command, for which a shell can do the waiting.
func (e *Engine) watchdogProgram() (program watchdog.Program, initCall int, err error) {
	inits.Lock()
	linked := inits.calls
	inits.Unlock()
	installedErr := e.checkServed(Options{}, "the reaper command")
	if e.options.Program == "" {
		installedErr = errors.New("the reaper command is not on PATH")
	}
	if installedErr == nil && (len(linked) == 0 || len(e.options.Backends) == 0) {
		return watchdog.Program{Path: e.options.Program, Installed: true}, 0, nil
	}
	if len(linked) == 0 {
		return program, 0, fmt.Errorf("%w; install it, or call core.Init first in main or TestMain", installedErr)
	}
	for call, options := range slices.Backward(linked) {
		if err = e.checkServed(options, "this program's watchdog"); err == nil {
			program.Path, err = os.Executable()
			return program, call, err
		}
	}
	return program, 0, fmt.Errorf("%w; give core.Init the same Backends as core.Open", err)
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
	program, initCall, err := e.watchdogProgram()
	config.InitCall = initCall
	var handle *watchdog.Handle
	if err == nil {
		handle, err = watchdog.Start(ctx, program, config)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start a watchdog: %w (or do without one: REAPER_MODE=sweep)", err)
	}
	return handle, nil
}
