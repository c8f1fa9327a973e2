//go:build unix

package e2e

import (
	"testing"

	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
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

// deadRun leaves a run whose owner is dead, and that lists some names.
func deadRun(w *world.World, backend string, names ...string) script {
	run := begin(unwatched(w))
	run.Reaper(append([]string{"track", "-b", backend, "--"}, names...)...)
	run.owner.Kill()
	return run
}
