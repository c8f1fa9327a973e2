package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/text"
	"github.com/reaper/reaper/sdk"
)

// DefaultCallTimeout bounds one call to a backend.
const DefaultCallTimeout = time.Minute

// Options configure an Engine. A field that is left zero takes the variable named, or its default.
type Options struct {
	// CacheDir holds the ledger: REAPER_CACHE_DIR, RIGHTSIZE_CACHE_DIR, or rightsize's default.
	CacheDir string
	// PluginDirs are searched in order: REAPER_PLUGINS_DIR, or else the folder of the reaper
	// command and then reaper/plugins in the user's config folder.
	PluginDirs []string
	// Backends are served in this process, and win over plugins. Give Init the same ones.
	Backends map[string]sdk.Opener
	// Mode is REAPER_MODE, RIGHTSIZE_REAPER, or ModeOn.
	Mode Mode
	// Ledger is the URL of a shared ledger: REAPER_LEDGER, or else files in CacheDir.
	Ledger string
	// OpenLedger opens that URL, as postgres.Open does.
	OpenLedger ledger.Opener
	// Program is the reaper command, which serves as the watchdog. It is looked for on PATH.
	Program string
	// CallTimeout is DefaultCallTimeout.
	CallTimeout time.Duration
	// Logger also gets the plugins' logs. By default nothing is logged.
	Logger hclog.Logger
	// Progress is told of each removal, from any goroutine.
	Progress func(ResourceResult)
	// Resumed is told what a new run has taken over, if anything: see [BeginOptions.Linger].
	Resumed func(RunID, []RecordResult)
}

// Mode says how much reaper does by itself. Any letter case is read, and an unknown mode is ModeOn.
type Mode string

const (
	// ModeOn has a watchdog and a start-up sweep.
	ModeOn Mode = "on"
	// ModeSweep has no watchdog.
	ModeSweep Mode = "sweep"
	// ModeOff has neither, and writes no ledger.
	ModeOff Mode = "off"
)

// The variables that an Engine reads, and that a run gives to its commands.
const (
	runVariable     = "REAPER_RUN"
	labelVariable   = "REAPER_LABEL"
	cacheVariable   = "REAPER_CACHE_DIR"
	pluginsVariable = "REAPER_PLUGINS_DIR"
	modeVariable    = "REAPER_MODE"
	ledgerVariable  = "REAPER_LEDGER"
	leaseVariable   = "REAPER_LEASE"
	keepVariable    = "REAPER_KEEP_ON_FAILURE"
	lingerVariable  = "REAPER_LINGER"
)

// resolve fills in every default but the plugin folders', which depend on Program.
func (o Options) resolve() (_ Options, err error) {
	if o.Logger == nil {
		o.Logger = hclog.NewNullLogger()
	}
	switch mode := Mode(strings.ToLower(strings.TrimSpace(cmp.Or(string(o.Mode), os.Getenv(modeVariable), os.Getenv("RIGHTSIZE_REAPER"))))); mode {
	case ModeOn, ModeSweep, ModeOff, "":
		o.Mode = cmp.Or(mode, ModeOn)
	default:
		o.Mode = ModeOn
		o.Logger.Warn(fmt.Sprintf("there is no mode %q, so it is on%s", mode, text.Suggest(mode, []Mode{ModeOn, ModeSweep, ModeOff})))
	}
	if o.CacheDir, err = findCacheDir(o.CacheDir); err != nil && o.Mode != ModeOff {
		return o, err
	}
	if o.PluginDirs, err = checkPluginDirs(o.PluginDirs); err != nil {
		return o, err
	}
	if o.Ledger = cmp.Or(o.Ledger, os.Getenv(ledgerVariable)); o.Ledger != "" && o.OpenLedger == nil && o.Mode != ModeOff {
		return o, invalid("a shared ledger is named, but this program cannot open one: unset %s, or set Options.OpenLedger", ledgerVariable)
	}
	if o.CallTimeout = cmp.Or(o.CallTimeout, DefaultCallTimeout); o.CallTimeout < 0 {
		return o, invalid("the call timeout cannot be negative")
	}
	o.Program, err = findProgram(o.Program)
	return o, err
}

func (o Options) openLedger(ctx context.Context) (ledger.Store, error) {
	if o.OpenLedger == nil {
		return nil, errors.New("it cannot open a shared ledger: give core.Init the same OpenLedger as core.Open")
	}
	return o.OpenLedger(ctx, o.Ledger, o.CacheDir)
}

func findCacheDir(named string) (string, error) {
	if dir := cmp.Or(named, os.Getenv(cacheVariable), os.Getenv("RIGHTSIZE_CACHE_DIR")); dir != "" {
		if info, err := os.Stat(dir); err == nil && !info.IsDir() {
			return "", invalid("the cache folder %s is a file", dir)
		}
		return filepath.Abs(dir)
	}
	if local := os.Getenv("LOCALAPPDATA"); runtime.GOOS == "windows" && local != "" {
		return filepath.Join(local, "rightsize"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("there is no default cache folder (%w): name one with --cache-dir or %s", err, cacheVariable)
	}
	return filepath.Abs(filepath.Join(home, ".cache", "rightsize"))
}

func checkPluginDirs(named []string) (dirs []string, err error) {
	if len(named) == 0 {
		named = slices.DeleteFunc(filepath.SplitList(os.Getenv(pluginsVariable)), func(dir string) bool { return dir == "" })
	}
	for _, dir := range named {
		if !isDir(dir) {
			return nil, invalid("the plugins folder %q is not there: check --plugins-dir and %s", dir, pluginsVariable)
		}
		abs, absErr := filepath.Abs(dir)
		dirs, err = append(dirs, abs), errors.Join(err, absErr)
	}
	return dirs, err
}

func defaultPluginDirs(program string) (dirs []string) {
	if program != "" {
		dirs = append(dirs, filepath.Dir(program))
	}
	if config, err := os.UserConfigDir(); err == nil {
		dirs = append(dirs, filepath.Join(config, "reaper", "plugins"))
	}
	return dirs
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// durationOr returns an option or, if that is zero, its variable.
func durationOr(option time.Duration, variable string) (time.Duration, error) {
	ambient := os.Getenv(variable)
	if option != 0 || ambient == "" {
		return option, nil
	}
	parsed, err := text.ParseDuration(ambient)
	if err != nil {
		return 0, invalid("%s is %q: %s", variable, ambient, err)
	}
	return parsed, nil
}
