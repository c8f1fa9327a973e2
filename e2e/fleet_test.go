//go:build unix

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/ledger/postgres"
	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/pgrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

// These are as short as a busy machine can keep up with.
const (
	fleetLease  = 4 * time.Second
	claimPeriod = 6 * time.Second
)

// fleet is machines that share a ledger, and an endpoint of the file-backed plugin.
type fleet struct {
	t     *testing.T
	url   string
	store ledger.Store
	files filebackend.Folder
}

func newFleet(t *testing.T, database *pgrig.Server) fleet {
	address := database.Ledger(t) + "&claim_period=" + claimPeriod.String()
	store, err := postgres.Open(t.Context(), address, t.TempDir())
	rig.Check(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return fleet{t, address, store, filebackend.Folder(t.TempDir())}
}

// machine has its own name and cache folder.
func (f fleet) machine(name string, plugins ...string) *world.World {
	w := world.New(f.t, append(plugins, "process")...)
	w.Install("files", "internal/test/cmd/reaper-plugin-files")
	return w.With("REAPER_HOST="+name, "REAPER_LEDGER="+f.url, filebackend.Variable+"="+string(f.files))
}

// afar runs reaper in a PID namespace of its own. Like another machine it cannot see the owners'
// processes, which would otherwise protect their runs whatever the ledger said.
func (f fleet) afar(w *world.World, args ...string) *exec.Cmd {
	isolation := []string{"--pid", "--fork", "--kill-child", "--mount-proc"}
	if output, err := exec.Command("unshare", append(isolation, "true")...).CombinedOutput(); err != nil {
		rig.Missing(f.t, fmt.Sprintf("a sweeper on another machine needs leave to make a PID namespace: %v: %s", err, output))
	}
	return w.Command("unshare", slices.Concat(isolation, []string{rig.Build(f.t, "cmd/reaper")}, args)...)
}

func (f fleet) sweeper(w *world.World) server {
	return awaitServer(f.t, w, f.afar(w, serveArgs()...))
}

func (f fleet) sweepAfar(w *world.World, flags ...string) core.Report {
	f.t.Helper()
	result := w.Start(f.afar(w, append([]string{"sweep", "--json"}, flags...)...)).Wait()
	if result.Code != 0 {
		f.t.Fatalf("the sweep failed: %+v", result)
	}
	return world.Decode[core.Report](f.t, result.Stdout)
}

func (f fleet) run(id string) ledger.Run {
	f.t.Helper()
	run, err := f.store.Get(f.t.Context(), ledger.RunID(id))
	rig.Check(f.t, err)
	return run
}

// own starts a command under `reaper run --lease`, whose run then tracks and makes some sandboxes.
func (f fleet) own(w *world.World, names ...string) script {
	f.t.Helper()
	owner := w.Start(w.Command("reaper", "run", "--lease", fleetLease.String(), "--", "sh", "-c", "echo $REAPER_RUN; exec sleep 600"))
	owner.Await("its command runs", func() bool { return strings.HasSuffix(owner.Output().Stdout, "\n") })
	id := strings.TrimSpace(owner.Output().Stdout)
	run := script{w.With("REAPER_RUN=" + id), id, owner}
	if len(names) > 0 {
		run.Reaper(append([]string{"track", "-b", "files"}, names...)...)
		put(f.t, f.files, names...)
	}
	return run
}

func TestWhatIsLocalToAMachineWaitsForIt(t *testing.T) {
	t.Parallel()
	f, engine := newFleet(t, pgrig.Shared(t)), dockerrig.Shared(t)
	runner, other := f.machine("runner", "docker").With("DOCKER_HOST="+engine.Host), f.machine("other", "docker").With("DOCKER_HOST="+engine.Host)
	name := dockerrig.Name("db")
	run := begin(unwatched(runner))
	run.Reaper("track", "-b", "docker", name)
	engine.Create(t, name, nil, container.HostConfig{})
	run.owner.Kill()

	// With no lease and no deadline, another host cannot tell.
	expectReport(t, f.sweepAfar(other))
	if listing := other.Ls(); !strings.Contains(listing, "unknown") {
		t.Errorf("ls:\n%s", listing)
	}
	_, err := f.store.Update(t.Context(), ledger.RunID(run.id), func(run *ledger.Run) error {
		run.Deadline = time.Now()
		return nil
	})
	rig.Check(t, err)
	expectReport(t, f.sweepAfar(other), "kept waiting-elsewhere")
	if listing := other.Ls(); !strings.Contains(listing, "waiting for host runner") {
		t.Errorf("ls:\n%s", listing)
	}
	expectContainers(t, engine, map[string]bool{name: true})
	expectReport(t, report(t, runner, 0, "sweep"), "reaped deadline", name+" removed")
}

func TestARowSendsASweeperNowhereThatItIsNotConfiguredFor(t *testing.T) {
	t.Parallel()
	f := newFleet(t, pgrig.Shared(t))
	unnamed := filebackend.Folder(t.TempDir())
	run := begin(unwatched(f.machine("runner")))
	run.Reaper("track", "-b", "files:"+string(unnamed), "box")
	put(t, unnamed, "box")
	put(t, f.files, "box")
	run.owner.Kill()
	opened := unnamed.Calls("open", "")

	// It takes more than the same host name to be trusted.
	sweeper := f.machine("runner")
	expectReport(t, report(t, sweeper, 0, "sweep"), "kept endpoint-not-configured")
	sweeper.Reaper("ls", run.id)
	if unnamed.Calls("open", "") != opened {
		t.Error("the sweeper opened an endpoint that only the row names")
	}
	expectReport(t, report(t, sweeper, 0, "sweep", "-b", "files:"+string(unnamed)), "reaped owner-dead", "box removed")
	unnamed.Expect(t)
	f.files.Expect(t, "box")
}

func TestTheWatchdogReapsAtOnceAndShowsNoPassword(t *testing.T) {
	t.Parallel()
	f := newFleet(t, pgrig.Shared(t))
	runner, elsewhere := f.machine("runner"), filebackend.Folder(t.TempDir())
	run := begin(runner, "--lease", "1h", "--log-level", "trace")
	run.Reaper("track", "-b", "files:"+string(elsewhere), "box")
	put(t, elsewhere, "box")
	rig.Check(t, elsewhere.SetFaults(filebackend.Faults{Hold: true}))
	run.owner.Kill()
	rig.Eventually(t, "the watchdog is at work", func() bool { return elsewhere.Calls("remove", "box") > 0 })
	if showing := runner.Find(pgrig.Password); len(showing) > 0 {
		t.Errorf("the password is in the arguments of %+v", showing)
	}
	rig.Check(t, elsewhere.SetFaults(filebackend.Faults{}))
	runner.AwaitNothingLeft()
	elsewhere.Expect(t)

	for _, command := range []string{"log", "ls", "sweep", "doctor"} {
		runner.Reaper(command, "--json", "--log-level", "trace")
	}
	// The folder holds the cache, and all that the commands have printed.
	rig.Check(t, filepath.WalkDir(runner.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		if strings.Contains(string(content), pgrig.Password) || strings.Contains(path, run.id) {
			t.Errorf("%s holds the password, or is left of the run:\n%s", path, content)
		}
		return err
	}))
}
