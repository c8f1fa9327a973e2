//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/msbrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

func expectVMs(t testing.TB, home *msbrig.Home, exists map[string]bool) {
	t.Helper()
	for name, want := range exists {
		if got := home.Has(t, name); got != want {
			t.Errorf("msb sandbox %s exists: %t, want %t", name, got, want)
		}
	}
}

func TestTheWatchdogReapsMsbSandboxes(t *testing.T) {
	t.Parallel()
	home := msbrig.New(t)
	w := world.New(t, "msb").With(home.Env()...)
	run := begin(w, "-b", "msb")
	run.Reaper("track", "-b", "msb", "vm", "reused")
	home.Create(t, "vm", nil)
	home.Create(t, "vm-2", nil)
	home.Create(t, "labelled", map[string]string{"reaper.run": run.id})
	home.Create(t, "reused", map[string]string{"dev.rightsize.reuse": "0123456789ab"})

	record, err := os.ReadFile(filepath.Join(w.Cache, "runs", run.id+".json"))
	rig.Check(t, err)
	if want := fmt.Sprintf(`"backend":"msb","msbPath":%q}`, home.Program); !strings.HasSuffix(string(record), want) {
		t.Errorf("the record is %s, and rightsize needs it to end in %s", record, want)
	}

	run.owner.Kill()
	w.AwaitNothingLeft()
	expectVMs(t, home, map[string]bool{"vm": false, "labelled": false, "vm-2": true, "reused": true})
}

func TestRightsizesMsbRunsAreReapedWithTheProgramThatTheyName(t *testing.T) {
	t.Parallel()
	home := msbrig.New(t)
	w := world.New(t, "msb")
	w = w.With("MSB_HOME="+home.Dir, "PATH="+w.Plugins) // No msb is to be found but by the ledger.
	for _, name := range []string{"rz-aaaaaaaa-1", "rz-aaaaaaaa-10", "rz-bbbbbbbb-1"} {
		home.Create(t, name, nil)
	}
	writeForeignRun(w, "aaaaaaaa", fmt.Sprintf(`"backend":"msb","msbPath":%q`, home.Program), "rz-aaaaaaaa-1", "rz-aaaaaaaa-2")
	w.Write("cache/runs/aaaaaaaa.networks", "rz-net-01234567\n")
	writeForeignRun(w, "bbbbbbbb", `"backend":"microsandbox","msbPath":"/uninstalled/msb"`, "rz-bbbbbbbb-1")

	result := w.Try("sweep")
	if result.Code != 1 || !strings.Contains(result.Stdout, "/uninstalled/msb") {
		t.Errorf("a record whose program has gone gave %+v", result)
	}
	expectVMs(t, home, map[string]bool{"rz-aaaaaaaa-1": false, "rz-aaaaaaaa-10": true, "rz-bbbbbbbb-1": true})

	installed := filepath.Join(w.Cache, "msb", "0.6.18", "bin")
	rig.Check(t, os.MkdirAll(installed, 0o700))
	rig.Check(t, os.Symlink(home.Program, filepath.Join(installed, "msb")))
	expectReport(t, report(t, w, 0, "sweep"), "reaped owner-dead", "rz-bbbbbbbb-1 removed")
	expectVMs(t, home, map[string]bool{"rz-aaaaaaaa-10": true, "rz-bbbbbbbb-1": false})
	w.AwaitNothingLeft()
}
