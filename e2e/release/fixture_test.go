//go:build linux

package release

import (
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
)

var rewrite = flag.Bool("rewrite", false, "have the release write testdata anew")

// fixture holds a cache folder that the release wrote, its resources, and what the release said of them.
const fixture = "testdata"

// portable is a machine whose ledger holds for any folder and host.
func portable(t *testing.T) machine {
	return newMachine(t).with("REAPER_HOST=fixture", filebackend.Variable+"=files")
}

// This needs none of the release's programs.
func TestALedgerThatTheReleaseWroteOpensWhole(t *testing.T) {
	t.Parallel()
	if *rewrite {
		writeFixture(portable(t).install(released))
	}
	i := portable(t).install(current)
	rig.Check(t, os.CopyFS(i.Dir, os.DirFS(fixture)))
	rig.Check(t, i.Command("chmod", "-R", "go-w", i.Cache).Run()) // Whatever the umask, or it is refused.
	said, err := os.ReadFile(filepath.Join(fixture, "facts"))
	rig.Check(t, err)
	was := facts{}
	for line := range strings.Lines(string(said)) {
		was[strings.TrimSuffix(line, "\n")] = true
	}
	expectKept(t, was, surveyLedger(i), savedOutput)

	parent, err := os.ReadFile(filepath.Join(fixture, "parent"))
	rig.Check(t, err)
	i.do("end", string(parent))
	i.sweepUntilEmpty()
	expectStoredReaped(i.machine)
}

func writeFixture(i installation) {
	parent := store(i)
	said := strings.Join(slices.Sorted(maps.Keys(surveyLedger(i))), "\n") + "\n"
	rig.Check(i.t, os.RemoveAll(fixture))
	for _, folder := range []string{"cache", "files/sandbox", "files/network"} {
		rig.Check(i.t, os.CopyFS(filepath.Join(fixture, folder), os.DirFS(filepath.Join(i.Dir, folder))))
	}
	rig.Check(i.t, os.WriteFile(filepath.Join(fixture, "facts"), []byte(said), 0o600))
	rig.Check(i.t, os.WriteFile(filepath.Join(fixture, "parent"), []byte(parent), 0o600))
}
