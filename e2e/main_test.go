//go:build unix

// Package e2e tests the built command and plugins, with real processes, signals and backends.
package e2e

import (
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

func TestMain(m *testing.M) {
	code := m.Run()
	dockerrig.CloseShared()
	os.Exit(code)
}

// dockerWorld returns a world whose ambient engine is the shared one.
func dockerWorld(t testing.TB) (*world.World, *dockerrig.Engine) {
	engine := dockerrig.Shared(t)
	return world.New(t, "docker", "process").With("DOCKER_HOST=" + engine.Host), engine
}

// script is a run that was begun as a shell script would. Its world is inside the run.
type script struct {
	*world.World
	id    string
	owner *world.Process
}

func begin(w *world.World, flags ...string) script {
	owner := w.Sleeper()
	id := w.Reaper(append([]string{"begin", "--owner-pid", strconv.Itoa(owner.PID)}, flags...)...)
	return script{w.With("REAPER_RUN=" + id), id, owner}
}

// unwatched makes runs that only a sweep reaps.
func unwatched(w *world.World) *world.World { return w.With("REAPER_MODE=sweep") }

// report runs `reaper sweep` or `reaper end`, and checks its exit status.
func report(t testing.TB, w *world.World, wantCode int, args ...string) core.Report {
	t.Helper()
	result := w.Try(append(args, "--json")...)
	if result.Code != wantCode {
		t.Fatalf("reaper %q exited with %d, want %d:\n%s%s", args, result.Code, wantCode, result.Stdout, result.Stderr)
	}
	return world.Decode[core.Report](t, result.Stdout)
}

// expectReport compares a report with lines such as "reaped owner-dead" for a record, and
// "db removed" or "db spared namesake" for a resource, in any order.
func expectReport(t testing.TB, got core.Report, want ...string) {
	t.Helper()
	var lines []string
	for _, record := range got.Runs {
		lines = append(lines, string(record.Outcome)+" "+string(record.Reason))
		for _, r := range record.Resources {
			line := r.Name + " " + string(r.Outcome)
			if r.Outcome == "spared" {
				line += " " + string(r.Reason)
			}
			lines = append(lines, line)
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(lines)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("the report is %q, want %q\n%+v", lines, want, got)
	}
}

// expectContainers checks which containers exist.
func expectContainers(t testing.TB, engine *dockerrig.Engine, exists map[string]bool) {
	t.Helper()
	for name, want := range exists {
		if got := engine.HasContainer(t, name); got != want {
			t.Errorf("container %s exists: %t, want %t", name, got, want)
		}
	}
}

func awaitContainerGone(t testing.TB, engine *dockerrig.Engine, name string) {
	t.Helper()
	rig.Eventually(t, "container "+name+" is gone", func() bool { return !engine.HasContainer(t, name) })
}
