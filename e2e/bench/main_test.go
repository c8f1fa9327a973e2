//go:build linux

// Package bench measures the built command beside the floor and its peers, in one run.
package bench

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/world"
)

const ownerVariable = "REAPER_TEST_BENCH_OWNER"

func TestMain(m *testing.M) {
	if backend := os.Getenv(ownerVariable); backend != "" {
		own(core.Target(backend), os.Args[1:])
	}
	if os.Getenv(adopterVariable) != "" {
		adopt(os.Args[1:])
	}
	code := m.Run()
	dockerrig.CloseShared()
	os.Exit(code)
}

// own is a Go program that embeds core, with reaper installed.
func own(backend core.Target, names []string) {
	ctx := context.Background()
	engine, err := core.Open(ctx, core.Options{})
	var run *core.Run
	if err == nil {
		run, err = engine.Begin(ctx, core.BeginOptions{})
	}
	if err == nil {
		err = run.Track(ctx, core.Selection{Backend: backend, Names: names})
	}
	if err != nil {
		panic(err)
	}
	fmt.Print(run.ID())
	time.Sleep(time.Hour)
	_ = engine.Close(ctx)
}

func startOwner(w *world.World, backend string, names ...string) *world.Process {
	self, _ := os.Executable() // Starting nothing fails clearly enough.
	owner := w.Start(w.With(ownerVariable+"="+backend).Command(self, names...))
	owner.Await("the owner has tracked", func() bool { return owner.Output().Stdout != "" })
	return owner
}

func medianMillis(times []time.Duration) float64 {
	return float64(slices.Sorted(slices.Values(times))[len(times)/2]) / float64(time.Millisecond)
}
