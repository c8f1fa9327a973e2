//go:build unix

package manual

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

var tagging sync.Mutex

// addDocker gives a terminal the shared engine, with the image that a reader would pull.
func addDocker(t *testing.T, term *terminal) {
	dockerrig.NeedClients(t, "docker")
	engine := dockerrig.Shared(t)
	tagging.Lock()
	defer tagging.Unlock()
	if output, ok := term.enter(t, "export DOCKER_HOST="+engine.Host+" && docker tag "+dockerrig.Image+" busybox"); !ok {
		t.Fatal(output)
	}
}

func TestTheTutorialWorksAsWritten(t *testing.T) {
	t.Parallel()
	processes, rest, _ := strings.Cut(read(t, "docs/tutorial.md"), "\n## Add containers\n")
	containers, end, _ := strings.Cut(rest, "\n## ")
	w := world.New(t, "docker", "process")
	term := newTerminal(t, w)
	term.follow(t, page(processes))
	t.Run("containers", func(t *testing.T) {
		addDocker(t, term)
		term.follow(t, page(containers))
	})
	rig.Eventually(t, "only the shell is left", func() bool { return len(w.Processes()) == 1 })
	term.follow(t, page(end))
}

func TestTheReadmeWorksAsWritten(t *testing.T) {
	t.Parallel()
	term := newTerminal(t, world.New(t, "docker", "process"))
	addDocker(t, term)
	term.follow(t, "```console\n$ mkdir ~/shop && cd ~/shop\n```\n"+page(read(t, "README.md")))
}

func TestTheBackendGuideWorksAsWritten(t *testing.T) {
	t.Parallel()
	const name = "reaper-plugin-tempdir"
	w := world.New(t)
	// This stands for the guide's go commands, which need the network.
	rig.Check(t, os.Symlink(buildOutside(t, name, "build"), filepath.Join(w.Plugins, name)))
	newTerminal(t, w).follow(t, page(read(t, backendGuide)))
}
