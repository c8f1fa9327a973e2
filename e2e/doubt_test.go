//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

func TestReleaseTakesTheIdThatDockerPsPrints(t *testing.T) {
	t.Parallel()
	w, engine := dockerWorld(t)
	run, kept, released := begin(unwatched(w), "-b", "docker"), dockerrig.Name("kept"), dockerrig.Name("released")
	labels := map[string]string{"reaper.run": run.id}
	keptID, releasedID := engine.Create(t, kept, labels, container.HostConfig{}), engine.Create(t, released, labels, container.HostConfig{})
	run.Reaper("release", "-b", "docker", "--keep", keptID[:12])
	run.Reaper("release", "-b", "docker", releasedID[:12])
	expectContainers(t, engine, map[string]bool{released: false})
	if result := run.Try("release", "-b", "docker", "--keep", keptID[:5]); result.Code != 1 || !strings.Contains(result.Stderr, "matches no") {
		t.Errorf("got %+v", result)
	}
	run.Reaper("end", run.id)
	expectContainers(t, engine, map[string]bool{kept: true})
}

func TestAWatchdogOutlastsAnOwnerFileThatItCannotRead(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(w *world.World) (owner *world.Process, id string){
		"begin": func(w *world.World) (*world.Process, string) {
			run := begin(w)
			run.Reaper("track", "-b", "files", "db")
			return run.owner, run.id
		},
		"run": func(w *world.World) (*world.Process, string) { return wrapped(w, "reaper track -b files db") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := world.New(t, "process")
			files := w.Files("files")
			owner, id := start(w)
			put(t, files, "db")
			path := filepath.Join(w.Cache, "owners", id+".json")
			rig.Check(t, os.Chmod(path, 0o666))
			owner.Kill()
			rig.Eventually(t, "the watchdog has met the refusal", func() bool {
				log, _ := os.ReadFile(filepath.Join(w.Cache, "reaper", "watchdog.log"))
				return strings.Contains(string(log), "anyone may write") || len(w.Find("watchdog")) == 0
			})
			files.Expect(t, "db")
			rig.Check(t, os.Chmod(path, 0o600))
			w.AwaitNothingLeft()
			files.Expect(t)
		})
	}
}
