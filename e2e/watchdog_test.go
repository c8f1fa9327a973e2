//go:build unix

package e2e

import (
	"testing"

	"github.com/reaper/reaper/internal/rig/dockerrig"
)

func TestWatchdogReapsWhenTheOwnerNamedByPidDies(t *testing.T) {
	t.Parallel()
	w, engine := dockerWorld(t)
	listed, labelled, bystander := dockerrig.Name("listed"), dockerrig.Name("labelled"), dockerrig.Name("bystander")
	run := begin(w, "-b", "docker")
	run.Reaper("track", "-b", "docker", listed)
	engine.Run(t, listed, nil)
	engine.Run(t, labelled, map[string]string{"reaper.run": run.id})
	engine.Run(t, bystander, nil)
	expectReport(t, report(t, w, 0, "sweep"), "kept owner-alive")

	run.owner.Kill()
	awaitContainerGone(t, engine, listed)
	w.AwaitNothingLeft()
	expectContainers(t, engine, map[string]bool{labelled: false, bystander: true})
}

func TestWithoutAWatchdogTheNextSweepReaps(t *testing.T) {
	t.Parallel()
	w, engine := dockerWorld(t)
	name := dockerrig.Name("db")
	run := begin(unwatched(w))
	run.Reaper("track", "-b", "docker", name)
	engine.Run(t, name, nil)
	if watchdogs := w.Find("watchdog"); len(watchdogs) > 0 {
		t.Fatalf("mode sweep started %v", watchdogs)
	}
	run.owner.Kill()
	expectReport(t, report(t, w, 0, "sweep", "--dry-run"), "reaped owner-dead", name+" removed")
	expectContainers(t, engine, map[string]bool{name: true})
	expectReport(t, report(t, w, 0, "sweep"), "reaped owner-dead", name+" removed")
	expectContainers(t, engine, map[string]bool{name: false})
	w.AwaitNothingLeft()
}
