//go:build linux

// Package release tests this build against the programs of the release that it must keep working
// with. REAPER_TEST_RELEASE names the folder that .ci/build-release has filled.
package release

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/pgrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
	"github.com/reaper/reaper/sdk"
)

func TestMain(m *testing.M) {
	code := m.Run()
	dockerrig.CloseShared()
	os.Exit(code)
}

type build string

const (
	released build = "released"
	current  build = "current"
)

// program returns the build's executable of a main package.
func (b build) program(t testing.TB, pkg string) string {
	t.Helper()
	if b == current {
		return rig.Build(t, pkg)
	}
	folder := os.Getenv("REAPER_TEST_RELEASE")
	if folder == "" {
		rig.Missing(t, "the release's programs are not here: run .ci/build-release FOLDER, and set REAPER_TEST_RELEASE to it")
	}
	if !filepath.IsAbs(folder) {
		folder = filepath.Join(rig.Root(), folder)
	}
	path, err := filepath.EvalSymlinks(filepath.Join(folder, "bin", filepath.Base(pkg)))
	rig.Check(t, err)
	return path
}

// eitherWay runs a test with each build in each part.
func eitherWay(t *testing.T, test func(t *testing.T, first, second build)) {
	t.Parallel()
	for _, pair := range [][2]build{{released, current}, {current, released}} {
		t.Run(string(pair[0]+"_"+pair[1]), func(t *testing.T) {
			t.Parallel()
			test(t, pair[0], pair[1])
		})
	}
}

// onEachLedger is eitherWay on a machine with each kind of ledger.
func onEachLedger(t *testing.T, test func(t *testing.T, m machine, first, second build)) {
	eitherWay(t, func(t *testing.T, first, second build) {
		t.Run("files", func(t *testing.T) {
			t.Parallel()
			test(t, newMachine(t), first, second)
		})
		t.Run("postgres", func(t *testing.T) {
			t.Parallel()
			released.program(t, "cmd/reaper") // Without it, no server need start.
			test(t, newMachine(t).with("REAPER_LEDGER="+pgrig.Shared(t).Ledger(t)), first, second)
		})
	})
}

// machine is a world in which only sweeps reap, with an endpoint of the file-backed plugin.
type machine struct {
	*world.World
	t     *testing.T
	files filebackend.Folder
}

func newMachine(t *testing.T) machine {
	w := world.New(t)
	files := filepath.Join(w.Dir, "files")
	rig.Check(t, os.Mkdir(files, 0o700))
	return machine{w.With("REAPER_MODE=sweep", filebackend.Variable+"="+files), t, filebackend.Folder(files)}
}

func (m machine) with(variables ...string) machine {
	m.World = m.With(variables...)
	return m
}

func (m machine) put(labels sdk.Labels, names ...string) {
	m.t.Helper()
	for _, name := range names {
		_, err := m.files.Put(sdk.Resource{Ref: sdk.Ref{Name: name}, Labels: labels})
		rig.Check(m.t, err)
	}
}

// expect checks which of the file-backed resources exist.
func (m machine) expect(exist bool, names ...string) {
	m.t.Helper()
	for _, name := range names {
		if m.files.Has(name) != exist {
			m.t.Errorf("%s exists: %t, want %t", name, !exist, exist)
		}
	}
}

// installation is a reaper command on a machine, with its plugins.
type installation struct {
	machine
	program string
}

// install gives the machine a build with its own plugins.
func (m machine) install(b build) installation { return m.mix(b, b) }

// mix gives it one build's command, with another's plugins.
func (m machine) mix(command, plugins build) installation {
	m.t.Helper()
	dir, err := os.MkdirTemp(m.Dir, "plugins")
	rig.Check(m.t, err)
	for _, pkg := range []string{
		"cmd/reaper-plugin-docker", "cmd/reaper-plugin-msb", "cmd/reaper-plugin-process", "cmd/reaper-plugin-remote-api",
		"internal/test/cmd/reaper-plugin-files",
	} {
		rig.Check(m.t, os.Symlink(plugins.program(m.t, pkg), filepath.Join(dir, filepath.Base(pkg))))
	}
	return installation{m.with("REAPER_PLUGINS_DIR=" + dir), command.program(m.t, "cmd/reaper")}
}

func (i installation) with(variables ...string) installation {
	i.machine = i.machine.with(variables...)
	return i
}

func (i installation) start(args ...string) *world.Process {
	i.t.Helper()
	return i.Start(i.Command(i.program, args...))
}

// exits runs the command, checks its exit status, and returns its output.
func (i installation) exits(status int, args ...string) string {
	i.t.Helper()
	result := i.start(args...).Wait()
	if result.Code != status {
		i.t.Fatalf("%s %q exited with %d, want %d:\n%s%s", i.program, args, result.Code, status, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

func (i installation) do(args ...string) string {
	i.t.Helper()
	return strings.TrimSpace(i.exits(0, args...))
}

// run is a run and its owner.
type run struct {
	id    string
	owner *world.Process
}

// begin begins a run whose owner is known by its pid.
func (i installation) begin() run {
	i.t.Helper()
	owner := i.Sleeper()
	return run{i.do("begin", "--owner-pid", strconv.Itoa(owner.PID)), owner}
}

// wrap starts a script under `reaper run`, which then sleeps beside a process that has left its
// session. alive reports whether that process is still there.
func (i installation) wrap(script string, flags ...string) (_ run, alive func() bool) {
	i.t.Helper()
	script += "\nsetsid sh -c 'echo $REAPER_RUN; sleep 600; :' \"stray-$REAPER_RUN\" & wait"
	owner := i.start(append(append([]string{"run"}, flags...), "--", "sh", "-ec", script)...)
	owner.Await("its script has run", func() bool { return strings.HasSuffix(owner.Output().Stdout, "\n") })
	id := strings.TrimSpace(owner.Output().Stdout)
	return run{id, owner}, func() bool { return len(i.Find("stray-"+id)) > 0 }
}

// track makes a run cover file-backed resources.
func (i installation) track(id string, args ...string) {
	i.t.Helper()
	i.do(append([]string{"track", "--run", id, "-b", "files"}, args...)...)
}

// create tracks them, and then makes them.
func (i installation) create(id string, names ...string) {
	i.t.Helper()
	i.track(id, names...)
	i.put(nil, names...)
}

// sweepUntil sweeps until a condition holds, as it may not while a job works or a run settles.
func (i installation) sweepUntil(what string, done func() bool) {
	i.t.Helper()
	rig.Eventually(i.t, what, func() bool {
		i.do("sweep")
		return done()
	})
}

func (i installation) sweepUntilEmpty() {
	i.t.Helper()
	i.sweepUntil("no run is left", func() bool { return len(i.runs()) == 0 })
}

func (i installation) runs() (ids []string) {
	i.t.Helper()
	for _, run := range world.Decode[struct{ Runs []struct{ ID string } }](i.t, i.do("ls", "--json")).Runs {
		ids = append(ids, run.ID)
	}
	return ids
}

// writeForeignRun writes a run as rightsize would have, whose owner has died.
func (m machine) writeForeignRun(id, sandbox string) {
	m.Write("cache/runs/"+id+".json", `{"pid":2147483647,"startedIso":"2020-01-01T00:00:00.000Z","backend":"files"}`)
	m.Write("cache/runs/"+id+".sandboxes", sandbox+"\n")
}
