// Package reapertest gives a Go test a run of its own:
//
//	run := reapertest.Begin(t)
//	db, err := run.Create(t.Context(), "docker", sdk.CreateRequest{Image: "redis:8"})
//	err = run.Command(t.Context(), "./server").Start()
//
// What the run covers goes when the test ends, and also when no cleanup can run: after a panic,
// `go test -timeout`, Ctrl-C or SIGKILL.
//
// Nothing has to be installed, and no TestMain is needed. Importing the package makes the test
// binary its own watchdog, and links in the docker, msb, process and remote-api backends. Other
// backends are found as plugins. Import it from tests only.
package reapertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger/postgres"
	"github.com/reaper/reaper/internal/story"
	"github.com/reaper/reaper/plugins/docker"
	"github.com/reaper/reaper/plugins/msb"
	remoteapi "github.com/reaper/reaper/plugins/remote-api"
	"github.com/reaper/reaper/sdk"
)

func init() { core.Init(options()) }

func options() core.Options {
	return core.Options{
		Backends:   map[string]sdk.Opener{"docker": docker.Open, "msb": msb.Open, "remote-api": remoteapi.Open},
		OpenLedger: postgres.Open,
	}
}

// Begin begins a run that has the test's name, and is closed when the test and its subtests have
// ended. The test fails if the run cannot begin, or if something of it cannot be removed.
//
// On backends, whatever carries [core.Run.Labels] is the run's. Track, Create and Capture need no
// backend to be named here. The environment is read at each call, so [testing.T.Setenv] applies.
// With REAPER_KEEP_ON_FAILURE or REAPER_LINGER set, the test's log says what is kept.
func Begin(t testing.TB, backends ...core.Target) *core.Run {
	t.Helper()
	engine, err := core.Open(t.Context(), options())
	if err != nil {
		t.Fatalf("reaper: %v", err)
	}
	run, err := engine.Begin(t.Context(), core.BeginOptions{Backends: backends, Name: nameOf(t)})
	if err != nil {
		t.Fatalf("reaper: %v", errors.Join(err, engine.Close(t.Context())))
	}
	t.Cleanup(func() {
		t.Helper()
		kept, err := finish(engine, run, t.Failed())
		if kept != "" {
			t.Log(kept)
		}
		if err != nil {
			t.Errorf("reaper: %v", err)
		}
	})
	return run
}

// Main runs a package's tests within one run, which captures backends. Clients cache their endpoint,
// so it must be set before the first test. What they create goes when the tests end:
//
//	func TestMain(m *testing.M) { os.Exit(reapertest.Main(m, "docker")) }
//
// It sets the run's variables in this process, so each run of [Begin] is a child of that one.
func Main(m interface{ Run() int }, backends ...core.Target) (status int) {
	engine, err := core.Open(context.Background(), options())
	if err != nil {
		return fail(err)
	}
	run, err := capture(engine, backends)
	if err != nil {
		return fail(errors.Join(err, engine.Close(context.Background())))
	}
	status = m.Run()
	kept, err := finish(engine, run, status != 0)
	if kept != "" {
		fmt.Fprintln(os.Stderr, kept)
	}
	if err != nil {
		return max(status, fail(err))
	}
	return status
}

func fail(err error) int {
	fmt.Fprintln(os.Stderr, "reaper:", err)
	return 1
}

func capture(engine *core.Engine, backends []core.Target) (*core.Run, error) {
	ctx := context.Background()
	run, err := engine.Begin(ctx, core.BeginOptions{Name: filepath.Base(os.Args[0])})
	if err != nil {
		return nil, err
	}
	for _, backend := range backends {
		if err := run.Capture(ctx, backend); err != nil {
			return nil, err
		}
	}
	before := os.Environ()
	after := run.Environ(before)
	for _, pair := range before {
		if name, _, _ := strings.Cut(pair, "="); !slices.Contains(after, pair) {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	for _, pair := range after {
		if name, value, _ := strings.Cut(pair, "="); !slices.Contains(before, pair) {
			err = errors.Join(err, os.Setenv(name, value))
		}
	}
	return run, err
}

// finish closes a run and its engine, and returns a line on what is kept, if anything is.
func finish(engine *core.Engine, run *core.Run, failed bool) (kept string, err error) {
	if failed {
		run.Fail()
	}
	// A test's own context is done by now.
	err = engine.Close(context.Background())
	for _, record := range run.Leftovers() {
		if record.Keeper != "" && record.ID == run.ID() {
			kept = fmt.Sprintf("reaper: keeping its resources until %s; to end them now: reaper end %s", story.Clock(record.KeptUntil), story.Short(record.Keeper))
		}
	}
	return kept, err
}

// nameOf cuts a test's name to what a run's may be. Package testing has escaped its spaces.
func nameOf(t testing.TB) string {
	return strings.ToValidUTF8(t.Name()[:min(len(t.Name()), core.LongestName)], "")
}
