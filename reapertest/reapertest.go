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
	"testing"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/plugins/docker"
	"github.com/reaper/reaper/plugins/msb"
	remoteapi "github.com/reaper/reaper/plugins/remote-api"
	"github.com/reaper/reaper/sdk"
)

func init() { core.Init(options()) }

func options() core.Options {
	return core.Options{Backends: map[string]sdk.Opener{"docker": docker.Open, "msb": msb.Open, "remote-api": remoteapi.Open}}
}

// Begin begins a run that is closed when the test and its subtests have ended. The test fails if
// the run cannot begin, or if something of it cannot be removed.
//
// On backends, whatever carries [core.Run.Labels] is the run's. Track, Create and Capture need no
// backend to be named here. The environment is read at each call, so [testing.T.Setenv] applies.
func Begin(t testing.TB, backends ...core.Target) *core.Run {
	t.Helper()
	engine, err := core.Open(t.Context(), options())
	if err != nil {
		t.Fatalf("reaper: %v", err)
	}
	t.Cleanup(func() {
		t.Helper()
		// The test's own context is done by now.
		if err := engine.Close(context.Background()); err != nil {
			t.Errorf("reaper: %v", err)
		}
	})
	run, err := engine.Begin(t.Context(), core.BeginOptions{Backends: backends})
	if err != nil {
		t.Fatalf("reaper: %v", err)
	}
	return run
}
