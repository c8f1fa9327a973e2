//go:build unix

package e2e

import (
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

func TestOnlyTheRecordedEngineCountsEvenWhileItIsDown(t *testing.T) {
	t.Parallel()
	w, other := dockerWorld(t)
	recorded, db := dockerrig.New(t), dockerrig.Name("db")
	run := begin(unwatched(w).With("DOCKER_HOST=" + recorded.Host))
	run.Reaper("track", "-b", "docker", db)
	recorded.Create(t, db, nil, container.HostConfig{})
	other.Create(t, db, nil, container.HostConfig{})
	run.owner.Kill()
	before := w.LedgerFiles()

	recorded.Stop(t)
	expectReport(t, report(t, w, 1, "sweep"), "incomplete owner-dead")
	if after := w.LedgerFiles(); len(after) != len(before) {
		t.Fatalf("the ledger went from %q to %q", before, after)
	}
	recorded.Start(t)
	expectReport(t, report(t, w, 0, "sweep", "-b", "docker:"+other.Host), "reaped owner-dead", db+" removed")
	expectContainers(t, recorded, map[string]bool{db: false})
	expectContainers(t, other, map[string]bool{db: true})
	w.AwaitNothingLeft()
}

func TestPluginsGoWithAKilledSweepAndTheNextOneFinishes(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	files := w.Files("files")
	put(t, files, "db")
	deadRun(w, "files", "db")
	rig.Check(t, files.SetFaults(filebackend.Faults{Hold: true}))
	sweep := w.Start(w.Command("reaper", "sweep"))
	sweep.Await("the call is under way", func() bool { return files.Calls("remove", "db") > 0 })
	sweep.Kill()
	rig.Eventually(t, "no plugin or socket is left", func() bool { return len(w.Processes())+len(w.Sockets()) == 0 })

	files.Expect(t, "db")
	rig.Check(t, files.SetFaults(filebackend.Faults{}))
	expectReport(t, report(t, w, 0, "sweep"), "reaped owner-dead", "db removed")
	w.AwaitNothingLeft()
}

func TestASlowBackendCompletesAndAHungOneDelaysNoOther(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	slow, hung, quick := w.Files("slow"), w.Files("hung"), w.Files("quick")
	run := begin(unwatched(w))
	for name, files := range map[string]filebackend.Folder{"slow": slow, "hung": hung, "quick": quick} {
		run.Reaper("track", "-b", name+":"+string(files), name)
		put(t, files, name)
	}
	run.owner.Kill()
	rig.Check(t, slow.SetFaults(filebackend.Faults{Delay: 10 * time.Second}))
	rig.Check(t, hung.SetFaults(filebackend.Faults{Hold: true}))

	sweep := w.Start(w.Command("reaper", "sweep", "--call-timeout", "13s"))
	sweep.Await("the quick one is gone", func() bool { return !quick.Has("quick") })
	slow.Expect(t, "slow")
	if result := sweep.Wait(); result.Code != 1 {
		t.Errorf("got %+v", result)
	}
	slow.Expect(t)
	hung.Expect(t, "hung")
	rig.Check(t, hung.SetFaults(filebackend.Faults{}))
	w.Reaper("sweep")
	hung.Expect(t)
	w.AwaitNothingLeft()
}

func TestAPluginThatCrashesInACallIsRestarted(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	files := w.Files("files")
	put(t, files, "db")
	deadRun(w, "files", "db")
	rig.Check(t, files.SetFaults(filebackend.Faults{CrashFor: 1}))
	expectReport(t, report(t, w, 0, "sweep"), "reaped owner-dead", "db removed")
	w.AwaitNothingLeft()
}

func TestRacingSweepsAreHarmless(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	files := w.Files("files")
	live := begin(unwatched(w))
	live.Reaper("track", "-b", "files", "live")
	put(t, files, "live", "a", "b", "c")
	run := begin(unwatched(w))
	run.Reaper("track", "-b", "files", "a", "b", "c")
	run.owner.Kill()
	var sweeps []*world.Process
	for range 6 {
		sweeps = append(sweeps, w.Start(w.Command("reaper", "sweep")))
	}
	for _, sweep := range sweeps {
		if result := sweep.Wait(); result.Code != 0 {
			t.Errorf("got %+v", result)
		}
	}
	files.Expect(t, "live")
	expectReport(t, report(t, w, 0, "sweep"), "kept owner-alive")
}
