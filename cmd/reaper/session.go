package main

import (
	"context"
	"fmt"
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger/postgres"
	"github.com/reaper/reaper/internal/headroom"
)

// session is one call of the command: the flags that all commands share, and the engine they make.
type session struct {
	flags        *pflag.FlagSet
	options      core.Options
	logLevel     logLevel
	json         bool
	askedVersion bool

	// children is how many plugins and commands the call is known to start.
	children int

	progress progress
	engine   *core.Engine
}

func newSession() *session {
	s := &session{flags: pflag.NewFlagSet("", pflag.ContinueOnError), logLevel: logLevel(hclog.Warn)}
	f := s.flags
	f.SortFlags = false
	f.StringVar(&s.options.CacheDir, "cache-dir", "", "keep the ledger in `DIR` (REAPER_CACHE_DIR; default: rightsize's cache folder)")
	f.StringArrayVar(&s.options.PluginDirs, "plugins-dir", nil, "look for plugins in `DIR`; repeatable (REAPER_PLUGINS_DIR; default: beside reaper)")
	f.StringVar(&s.options.Ledger, "ledger", "", "use the shared ledger at `URL`, postgres://… (REAPER_LEDGER)")
	f.StringVar((*string)(&s.options.Mode), "mode", "", "`MODE` is on, sweep (no watchdog) or off (REAPER_MODE; default on)")
	durationVar(f, &s.options.CallTimeout, "call-timeout", core.DefaultCallTimeout, "give each call to a backend `D` to answer")
	f.Var(&s.logLevel, "log-level", "log at `LEVEL`: trace, debug, info, warn, error or off")
	f.BoolVar(&s.json, "json", false, "print the result as JSON")
	return s
}

// open returns the engine, which is closed when the command's action returns.
func (s *session) open(ctx context.Context) (engine *core.Engine, err error) {
	if err := headroom.Check(s.children); err != nil {
		return nil, err
	}
	s.options.Logger, s.options.OpenLedger, s.options.Progress = s.logger(), postgres.Open, s.progress.count
	if s.options.Program, err = os.Executable(); err != nil {
		return nil, fmt.Errorf("cannot find reaper's own executable: %w", err)
	}
	s.engine, err = core.Open(ctx, s.options)
	return s.engine, err
}

// openWithProgress is open for a command that removes, and that a person may be waiting for.
func (s *session) openWithProgress(ctx context.Context) (*core.Engine, error) {
	s.progress.start()
	return s.open(ctx)
}

func (s *session) logger() hclog.Logger {
	// go-plugin says this of every plugin that it closes, which would fill the log of `serve`.
	isRoutine := func(level hclog.Level, message string, _ ...any) bool {
		return level == hclog.Info && message == "plugin process exited"
	}
	return hclog.New(&hclog.LoggerOptions{Name: "reaper", Level: hclog.Level(s.logLevel), Output: os.Stderr, Exclude: isRoutine})
}

func (s *session) close() error {
	defer s.progress.stop()
	if s.engine == nil {
		return nil
	}
	return s.engine.Close(context.Background())
}

type logLevel hclog.Level

func (l *logLevel) String() string { return hclog.Level(*l).String() }
func (*logLevel) Type() string     { return "level" }

func (l *logLevel) Set(s string) error {
	if *l = logLevel(hclog.LevelFromString(s)); hclog.Level(*l) == hclog.NoLevel {
		return usageError("write trace, debug, info, warn, error or off")
	}
	return nil
}
