//go:build unix

package e2e

import (
	"slices"
	"testing"

	"github.com/reaper/reaper/internal/rig"
	"github.com/reaper/reaper/internal/rig/filebackend"
	"github.com/reaper/reaper/internal/rig/world"
	"github.com/reaper/reaper/sdk"
)

// Helpers for the file-backed plugin, which serves where a test needs a fault or is about no backend.

func put(t testing.TB, files filebackend.Folder, names ...string) {
	t.Helper()
	for _, name := range names {
		_, err := files.Put(sdk.Resource{Ref: sdk.Ref{Name: name}})
		rig.Check(t, err)
	}
}

// expectFiles checks that exactly these sandboxes exist.
func expectFiles(t testing.TB, files filebackend.Folder, want ...string) {
	t.Helper()
	resources, err := files.Resources(sdk.Sandbox)
	rig.Check(t, err)
	var got []string
	for _, resource := range resources {
		got = append(got, resource.Name)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("the backend has %q, want %q", got, want)
	}
}

// deadRun leaves a run whose owner is dead, and that lists some names.
func deadRun(w *world.World, backend string, names ...string) script {
	run := begin(unwatched(w))
	run.Reaper(append([]string{"track", "-b", backend, "--"}, names...)...)
	run.owner.Kill()
	return run
}
