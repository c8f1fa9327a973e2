package core

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/reaper/reaper/core/watchdog"
	"github.com/reaper/reaper/internal/contain"
)

func (e *Engine) startWatchdog(ctx context.Context, config watchdog.Config) (*watchdog.Handle, error) {
	config.CacheDir, config.PluginDirs = e.options.CacheDir, e.options.PluginDirs
	config.Ledger, config.CallTimeout = e.options.Ledger, e.options.CallTimeout
	program, initCall, err := e.watchdogProgram()
	config.InitCall = initCall
	var handle *watchdog.Handle
	if err == nil {
		heirlooms := watchdog.Heirlooms{Program: e.program, Plugins: e.sweeper.Catalog.Held.Files()}
		if config.Run == "" {
			heirlooms.Will = e.keeper.Will()
		}
		handle, err = watchdog.StartWith(ctx, program, config, heirlooms)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start a watchdog: %w (or do without one: REAPER_MODE=sweep)", err)
	}
	return handle, nil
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

// holdPrograms keeps an upgrade or an uninstall from taking what reaping needs.
func (e *Engine) holdPrograms() {
	e.hold.Do(func() {
		e.sweeper.Catalog.Hold()
		if e.options.Program != "" && runtime.GOOS != "windows" {
			e.program, _ = os.Open(e.options.Program) // It may be one that can only be run.
		}
	})
}
