//go:build unix

package e2e

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

func TestANameThatIsGoneTakesNoLookalike(t *testing.T) {
	t.Parallel()
	w, engine := dockerWorld(t)
	name, network := dockerrig.Name("web-1"), dockerrig.Name("net")
	id := engine.Create(t, name, nil, container.HostConfig{})
	engine.Network(t, network+"-longer", nil)
	lookalikes := []string{id[:2], id[:12], strings.Replace(name, "-", ".", 1), name[:len(name)-1]}
	run := begin(unwatched(w))
	run.Reaper(append([]string{"track", "-b", "docker"}, lookalikes...)...)
	run.Reaper("track", "-b", "docker", "--kind", "network", network)
	run.owner.Kill()

	want := []string{"reaped owner-dead", network + " already-gone"}
	for _, lookalike := range lookalikes {
		want = append(want, lookalike+" already-gone")
	}
	expectReport(t, report(t, w, 0, "sweep"), want...)
	if !engine.HasContainer(t, name) || !engine.HasNetwork(t, network+"-longer") {
		t.Error("a bystander is gone")
	}
}

func TestAnOwnerInAnotherPIDNamespaceIsAlive(t *testing.T) {
	t.Parallel()
	unshare := []string{"--pid", "--fork", "--mount-proc", "--kill-child"}
	if err := exec.Command("unshare", append(unshare, "true")...).Run(); err != nil {
		rig.Missing(t, "cannot make a PID namespace: "+err.Error())
	}
	w := world.New(t, "process")
	files := w.Files("files")
	put(t, files, "outside", "inside")
	wrapped(unwatched(w), "reaper track -b files outside")
	inside := w.Start(unwatched(w).Command("unshare", append(unshare, "reaper", "run", "--", "sh", "-ec",
		`reaper track -b files inside; echo "ready $REAPER_RUN"; exec sleep 600`)...))
	awaitReady(inside)

	w.Reaper("sweep")
	if result := w.Start(w.Command("unshare", append(unshare, "reaper", "sweep")...)).Wait(); result.Code != 0 {
		t.Fatalf("got %+v", result)
	}
	files.Expect(t, "outside", "inside")

	inside.Kill()
	rig.Eventually(t, "a sweep sees across the namespace that the owner is dead", func() bool {
		w.Try("sweep")
		return !files.Has("inside")
	})
	files.Expect(t, "outside")
}

func TestATornRecordChangesNothingForAStoppedOwner(t *testing.T) {
	t.Parallel()
	w, engine := dockerWorld(t)
	db := dockerrig.Name("db")
	wrapper, id := wrapped(unwatched(w), "reaper track -b docker "+db)
	engine.Create(t, db, nil, container.HostConfig{})
	wrapper.Signal(syscall.SIGSTOP)
	for _, torn := range []string{"", `{"pid":12`} {
		w.Write("cache/runs/"+id+".json", torn)
		backdate(t, w, 2*time.Hour)
		before := snapshot(t, w.Cache)
		expectReport(t, report(t, w, 0, "sweep"), "kept owner-alive", "kept owner-alive")
		expectUnchanged(t, w.Cache, before)
	}
	expectContainers(t, engine, map[string]bool{db: true})
	wrapper.Kill()
	w.Reaper("sweep")
	expectContainers(t, engine, map[string]bool{db: false})
}

func TestWhatALiveRunCoversStaysUntilThatRunEnds(t *testing.T) {
	t.Parallel()
	w, engine := dockerWorld(t)
	remade, shared := dockerrig.Name("box-1"), dockerrig.Name("shared")
	first, second := begin(unwatched(w)), begin(unwatched(w))
	first.Reaper("track", "-b", "docker", remade, shared)
	engine.Create(t, shared, map[string]string{"reaper.run": first.id}, container.HostConfig{})
	second.Reaper("track", "-b", "docker", remade, shared)
	first.owner.Kill()
	engine.Create(t, remade, nil, container.HostConfig{})

	expectReport(t, report(t, w, 0, "sweep"), "reaped owner-dead", "kept owner-alive", remade+" spared handed-over", shared+" spared handed-over")
	expectContainers(t, engine, map[string]bool{remade: true, shared: true})
	second.owner.Kill()
	expectReport(t, report(t, w, 0, "sweep"), "reaped owner-dead", remade+" removed", shared+" removed")
	w.AwaitNothingLeft()
}

func TestANetworkGoesWithTheLastRunWhoseContainerUsesIt(t *testing.T) {
	t.Parallel()
	w, engine := dockerWorld(t)
	network, guest := dockerrig.Name("net"), dockerrig.Name("guest")
	host, visitor := begin(unwatched(w)), begin(unwatched(w), "-b", "docker")
	host.Reaper("track", "-b", "docker", "--kind", "network", network)
	engine.Network(t, network, nil)
	engine.Create(t, guest, map[string]string{"reaper.run": visitor.id}, container.HostConfig{NetworkMode: container.NetworkMode(network)})

	host.owner.Kill()
	expectReport(t, report(t, w, 0, "sweep"), "reaped owner-dead", "kept owner-alive", network+" spared handed-over")
	visitor.owner.Kill()
	expectReport(t, report(t, w, 0, "sweep"), "reaped owner-dead", guest+" removed", network+" removed")
	w.AwaitNothingLeft()
}

func TestOwnersThatStartAtOnceLoseNothing(t *testing.T) {
	t.Parallel()
	w := world.New(t, "process")
	files := w.Files("files")
	var owners []*world.Process
	var names []string
	for i := range 16 {
		names = append(names, fmt.Sprint("box-", i))
		owners = append(owners, w.Start(w.Command("reaper", "run", "--", "sh", "-ec",
			`reaper track -b files "$0"; echo "ready $REAPER_RUN"; while [ ! -e "$0.stop" ]; do sleep 0.2; done`, names[i])))
	}
	w.Write("blocked/owners", "a file where a folder belongs")
	if result := w.Try("run", "--cache-dir", "blocked", "--", "touch", "created"); result.Code != 125 || w.Exists("created") {
		t.Errorf("an owner with no ledger: %+v", result)
	}
	for i, owner := range owners {
		awaitReady(owner)
		put(t, files, names[i])
	}
	w.Write(names[0]+".stop", "")
	if result := owners[0].Wait(); result.Code != 0 {
		t.Errorf("got %+v", result)
	}
	w.Reaper("sweep")
	files.Expect(t, names[1:]...)
	for _, owner := range owners {
		owner.SignalGroup(syscall.SIGKILL)
	}
	w.AwaitNothingLeft()
	files.Expect(t)
}

func TestAKeepAliveContainerKeepsItsNetworkAndTheRestGoes(t *testing.T) {
	t.Parallel()
	w, engine := dockerWorld(t)
	kept, doomed, used, unused := dockerrig.Name("kept"), dockerrig.Name("doomed"), dockerrig.Name("used"), dockerrig.Name("unused")
	run := begin(unwatched(w))
	run.Reaper("track", "-b", "docker", kept, doomed)
	run.Reaper("track", "-b", "docker", "--kind", "network", used, unused)
	engine.Network(t, used, nil)
	engine.Network(t, unused, nil)
	engine.Create(t, kept, map[string]string{"reaper.keep": "true"}, container.HostConfig{NetworkMode: container.NetworkMode(used)})
	engine.Create(t, doomed, map[string]string{"test": doomed}, container.HostConfig{
		NetworkMode: container.NetworkMode(unused), Mounts: []mount.Mount{{Type: mount.TypeVolume, Target: "/data"}},
	})
	anonymous := engine.Containers(t, "test="+doomed)[0].Mounts[0].Name
	run.owner.Kill()

	want := []string{"reaped owner-dead", kept + " spared keep-alive", doomed + " removed", used + " spared in-use", unused + " removed", anonymous + " removed"}
	before := snapshot(t, w.Cache)
	expectReport(t, report(t, w, 0, "sweep", "--dry-run"), want...)
	expectUnchanged(t, w.Cache, before)
	if !engine.HasVolume(t, anonymous) {
		t.Fatal("the dry run removed the volume")
	}
	expectReport(t, report(t, w, 0, "sweep"), want...)
	expectContainers(t, engine, map[string]bool{kept: true, doomed: false})
	if !engine.HasNetwork(t, used) || engine.HasNetwork(t, unused) || engine.HasVolume(t, anonymous) {
		t.Error("only the network in use should be left")
	}
	w.AwaitNothingLeft()
}

func TestAContainerThatIsOlderThanTheRunStays(t *testing.T) {
	t.Parallel()
	w, engine := dockerWorld(t)
	db := dockerrig.Name("db")
	engine.Create(t, db, nil, container.HostConfig{})
	run := deadRun(w, "docker", db)
	// The engine's clock cannot be moved, so the run is made to have begun a day after the create.
	editOwnerFile(t, run, `"began":"[^"]+"`, `"began":"`+time.Now().Add(24*time.Hour).Format(time.RFC3339)+`"`)
	expectReport(t, report(t, w, 0, "sweep"), "reaped owner-dead", db+" spared namesake")
	expectContainers(t, engine, map[string]bool{db: true})
}

func TestTwoRunsThatEndAtOnceRemoveTheContainerTheyShare(t *testing.T) {
	t.Parallel()
	w, engine := dockerWorld(t)
	shared := dockerrig.Name("shared")
	first, second := begin(w), begin(w)
	first.Reaper("track", "-b", "docker", shared)
	second.Reaper("track", "-b", "docker", shared)
	engine.Create(t, shared, map[string]string{"reaper.run": first.id}, container.HostConfig{})
	first.owner.Signal(syscall.SIGKILL)
	second.owner.Signal(syscall.SIGKILL)
	w.AwaitNothingLeft()
	expectContainers(t, engine, map[string]bool{shared: false})
}

// backdate makes every ledger file look old.
func backdate(t testing.TB, w *world.World, by time.Duration) {
	for _, path := range w.LedgerFiles() {
		rig.Check(t, os.Chtimes(filepath.Join(w.Cache, path), time.Now().Add(-by), time.Now().Add(-by)))
	}
}

// snapshot maps each file and folder to its time and content.
func snapshot(t testing.TB, dir string) map[string]string {
	files := map[string]string{}
	rig.Check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			content, _ := os.ReadFile(path) // A folder has none.
			files[path] = fmt.Sprintf("%d %s", info.ModTime().UnixNano(), content)
		}
		return err
	}))
	return files
}

func expectUnchanged(t testing.TB, dir string, before map[string]string) {
	t.Helper()
	after := snapshot(t, dir)
	for _, path := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
		if before[path] != after[path] {
			t.Fatalf("%s changed from %q to %q", path, before[path], after[path])
		}
	}
}
