//go:build unix

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/msbrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

const tempdirPlugin = "examples/reaper-plugin-tempdir"

func installNodePlugin(t testing.TB, w *world.World) {
	t.Helper()
	dir := filepath.Join(rig.Root(), "examples", "node-plugin")
	if _, err := exec.LookPath("node"); err != nil {
		rig.Missing(t, "the Node.js example needs node")
	}
	if _, err := os.Stat(filepath.Join(dir, "node_modules")); err != nil {
		rig.Missing(t, "the Node.js example needs `npm ci --prefix examples/node-plugin`")
	}
	rig.Check(t, os.Symlink(filepath.Join(dir, "reaper-plugin-tempfile"), filepath.Join(w.Plugins, "reaper-plugin-tempfile")))
}

// expectPaths checks which paths within a world exist.
func expectPaths(t testing.TB, w *world.World, exists map[string]bool) {
	t.Helper()
	for path, want := range exists {
		if got := w.Exists(path); got != want {
			t.Errorf("%s exists: %t, want %t", path, got, want)
		}
	}
}

// writeForeignRun writes a run as rightsize would have, whose owner has died. fields follow the owner's.
func writeForeignRun(w *world.World, id, fields string, sandboxes ...string) {
	const noSuchPID = 1<<31 - 1
	w.Write("cache/runs/"+id+".json", fmt.Sprintf(`{"pid":%d,"startedIso":"2020-01-01T00:00:00.000Z",%s}`, noSuchPID, fields))
	w.Write("cache/runs/"+id+".sandboxes", strings.Join(sandboxes, "\n")+"\n")
}

func recordOf(t testing.TB, swept core.Report, backend string) core.RecordResult {
	t.Helper()
	i := slices.IndexFunc(swept.Runs, func(r core.RecordResult) bool { return r.Backend == backend })
	if i < 0 {
		t.Fatalf("no record of %s is in %+v", backend, swept)
	}
	return swept.Runs[i]
}

func TestOneSweepSendsEachRunToItsOwnPlugin(t *testing.T) {
	t.Parallel()
	home := msbrig.New(t)
	w, engine := dockerWorld(t)
	w = unwatched(w).With(home.Env()...)
	w.Install("msb", "cmd/reaper-plugin-msb")
	w.Install("tempdir", tempdirPlugin)
	container := dockerrig.Name("container")

	owners := []*world.Process{}
	for backend, name := range map[string]string{"docker": container, "msb": "vm", "tempdir:dirs": "dir"} {
		w.Write("dirs/"+name+"/data", "") // Also a namesake of each other backend's resource.
		run := begin(w)
		run.Reaper("track", "-b", backend, name)
		owners = append(owners, run.owner)
	}
	engine.Run(t, container, nil)
	home.Create(t, "vm", nil)
	tree := w.Start(w.Command("reaper", "run", "--", "sh", "-c", ": >started; exec sleep 601"))
	tree.Await("the tree runs", func() bool { return w.Exists("started") })
	for _, owner := range append(owners, tree) {
		owner.Kill()
	}

	// The sweeper has only the ledger and the folder to go by.
	sweeper := w.With("REAPER_PLUGINS_DIR=", "MSB_HOME="+filepath.Join(w.Dir, "elsewhere"), "MSB_PATH=")
	rig.Check(t, os.Remove(filepath.Join(w.Plugins, "reaper-plugin-tempdir")))
	result := sweeper.Try("sweep", "--plugins-dir", w.Plugins, "--json")
	swept := world.Decode[core.Report](t, result.Stdout)
	for backend, want := range map[string]string{"docker": "reaped", "msb": "reaped", "process": "reaped", "tempdir": "kept"} {
		if got := recordOf(t, swept, backend); string(got.Outcome) != want {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
	if result.Code != 0 || recordOf(t, swept, "tempdir").Reason != "no-plugin" || !strings.Contains(result.Stderr, "reaper-plugin-tempdir") {
		t.Errorf("the missing plugin was reported as %+v", result)
	}
	if engine.HasContainer(t, container) || home.Has(t, "vm") || len(w.Find("sleep 601")) > 0 {
		t.Error("the container, the VM or the process is still there")
	}
	expectPaths(t, w, map[string]bool{"dirs/dir": true})

	w.Install("tempdir", tempdirPlugin)
	expectReport(t, report(t, sweeper, 0, "sweep", "--plugins-dir", w.Plugins), "reaped owner-dead", "dir removed")
	expectPaths(t, w, map[string]bool{"dirs/dir": false, "dirs/vm": true, "dirs/" + container: true})
	w.AwaitNothingLeft()
}

func TestTheWatchdogReapsThroughTheExamplePlugins(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	w.Install("tempdir", tempdirPlugin)
	installNodePlugin(t, w)
	w.Write("things/dir-2/data", "")
	w.Write("things/file-2", "")
	run := begin(w)
	run.Reaper("track", "-b", "tempdir:things", "dir", "never-made")
	run.Reaper("track", "-b", "tempfile:things", "file", "../outside")
	for _, path := range []string{"things/dir/data", "things/file", "outside"} {
		w.Write(path, "")
	}

	run.owner.Kill()
	w.AwaitNothingLeft()
	expectPaths(t, w, map[string]bool{"things/dir": false, "things/file": false, "things/dir-2": true, "things/file-2": true, "outside": true})
}

// rightsize-node reads runs/ alone, and takes a record there whose backend it does not know for an
// unreadable one, which it reaps after an hour.
func TestRightsizeNeverSeesAThirdPartyRun(t *testing.T) {
	t.Parallel()
	w := unwatched(world.New(t))
	w.Install("tempdir", tempdirPlugin)
	run := begin(w)
	run.Reaper("track", "-b", "tempdir", "live")
	w.Write("live/data", "")

	files := w.LedgerFiles()
	if !slices.Contains(files, "plugin-runs/"+run.id+".sandboxes") {
		t.Fatalf("the run's list is not among %q", files)
	}
	old := time.Now().Add(-2 * time.Hour)
	for _, file := range files {
		if strings.HasPrefix(file, "runs/") {
			t.Errorf("rightsize would read %s", file)
		}
		rig.Check(t, os.Chtimes(filepath.Join(w.Cache, file), old, old))
	}
	expectReport(t, report(t, w, 0, "sweep"), "kept owner-alive")
	expectPaths(t, w, map[string]bool{"live": true})
}

// brokenPlugins are files in the plugins folder, and what a sweep must say of each.
var brokenPlugins = []struct {
	backend, content string
	mode             os.FileMode
	cause            string
}{
	{"text", "Remember to build the plugin.\n", 0o700, "cannot be executed"},
	{"plain", "#!/bin/sh\n", 0o600, "cannot be executed"},
	{"quits", "#!/bin/sh\necho 'no licence found' >&2\nexit 3\n", 0o700, "no licence found"},
	{"junk", "#!/bin/sh\necho Usage: junk FILE\nexec sleep 600\n", 0o700, "Usage: junk FILE"},
	{"mute", "#!/bin/sh\nexec sleep 600\n", 0o700, "did not answer the handshake"},
	{"newer", "#!/bin/sh\necho \"1|2|unix|$PLUGIN_UNIX_SOCKET_DIR/s|grpc\"\nexec sleep 600\n", 0o700, "another protocol version"},
}

func installBrokenPlugins(t testing.TB, w *world.World) {
	for _, broken := range brokenPlugins {
		rig.Check(t, os.Chmod(w.Write("plugins/reaper-plugin-"+broken.backend, broken.content), broken.mode))
		writeForeignRun(w, broken.backend, `"backend":"`+broken.backend+`"`, "thing")
	}
}

func TestABrokenPluginFailsOnlyItsOwnRecords(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	installBrokenPlugins(t, w)
	before := w.LedgerFiles()
	w.Install("tempdir", tempdirPlugin)
	writeForeignRun(w, "sound", `"backend":"tempdir"`, "dir")
	w.Write("dir/data", "")

	swept := report(t, w, 1, "sweep")
	for _, broken := range brokenPlugins {
		got, file := recordOf(t, swept, broken.backend), filepath.Join(w.Plugins, "reaper-plugin-"+broken.backend)
		if got.Outcome != "incomplete" || !strings.Contains(got.Detail, file) || !strings.Contains(got.Detail, broken.cause) {
			t.Errorf("got %+v, want it incomplete, naming the file and %q", got, broken.cause)
		}
	}
	expectPaths(t, w, map[string]bool{"dir": false})
	if after := w.LedgerFiles(); !slices.Equal(after, before) {
		t.Errorf("the ledger holds %q, want %q", after, before)
	}
	rig.Eventually(t, "no broken plugin runs", func() bool { return len(w.Processes()) == 0 })
}

// The mute plugin decides the time, which should stay under five seconds.
func BenchmarkSweepWithBrokenPlugins(b *testing.B) {
	w := world.New(b)
	installBrokenPlugins(b, w)
	for b.Loop() {
		report(b, w, 1, "sweep")
	}
}
