//go:build unix

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/moby/api/types/container"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
	"github.com/reaper/reaper/sdk"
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

// wrapped starts `reaper run` on a script, and returns once the script has run to its end.
func wrapped(w *world.World, script string, flags ...string) (wrapper *world.Process, id string) {
	args := slices.Concat([]string{"run"}, flags, []string{"--", "sh", "-ec", script + "\necho \"ready $REAPER_RUN\"; exec sleep 600"})
	wrapper = w.Start(w.Command("reaper", args...))
	return wrapper, awaitReady(wrapper)
}

func awaitReady(p *world.Process) (id string) {
	ready := regexp.MustCompile(`ready (\w+)\n`)
	p.Await("the script is ready", func() bool { return ready.MatchString(p.Output().Stdout) })
	return ready.FindStringSubmatch(p.Output().Stdout)[1]
}

func TestKillingTheWrappersGroupLeavesNothing(t *testing.T) {
	t.Parallel()
	dockerrig.NeedClients(t, "docker")
	for _, mode := range []string{"on", "sweep"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			w, engine := dockerWorld(t)
			db, web, bystander := dockerrig.Name("db"), dockerrig.Name("web"), dockerrig.Name("bystander")
			engine.Create(t, bystander, nil, container.HostConfig{})
			wrapper, _ := wrapped(w.With("DB="+db, "WEB="+web, "IMAGE="+dockerrig.Image), `
				reaper track -b docker "$DB"
				docker run -d --network none --name "$DB" "$IMAGE"
				docker run -d --network none --name "$WEB" --label "$REAPER_LABEL" "$IMAGE"`,
				"-b", "docker", "--no-capture", "--mode", mode)
			wrapper.SignalGroup(syscall.SIGKILL)
			wrapper.Wait()
			if mode == "sweep" {
				expectContainers(t, engine, map[string]bool{db: true, web: true})
				w.Reaper("sweep", "--plugins-dir", w.Plugins)
			}
			w.AwaitNothingLeft()
			expectContainers(t, engine, map[string]bool{db: false, web: false, bystander: true})
		})
	}
}

func TestACreateThatLandsAfterTheFirstReapIsRemoved(t *testing.T) {
	t.Parallel()
	w, engine := dockerWorld(t)
	made, late := dockerrig.Name("made"), dockerrig.Name("late")
	run := begin(w)
	run.Reaper("track", "-b", "docker", made, late)
	engine.Create(t, made, nil, container.HostConfig{})
	watchdogs := w.Find("watchdog")
	run.owner.Kill()
	awaitContainerGone(t, engine, made)
	// The watchdog stands still meanwhile, so that a slow machine cannot outlast the settle time.
	for _, watchdog := range watchdogs {
		watchdog.Signal(syscall.SIGSTOP)
	}
	engine.Create(t, late, map[string]string{"reaper.run": run.id}, container.HostConfig{})
	for _, watchdog := range watchdogs {
		watchdog.Signal(syscall.SIGCONT)
	}
	w.AwaitNothingLeft()
	expectContainers(t, engine, map[string]bool{late: false})
}

func TestAZombieOwnerIsDead(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	files := w.Files("files")
	owner := w.Command("sleep", "600")
	rig.Check(t, owner.Start())
	t.Cleanup(func() { _, _ = owner.Process.Kill(), owner.Wait() })
	id := w.Reaper("begin", "--owner-pid", strconv.Itoa(owner.Process.Pid))
	w.Reaper("track", "--run", id, "-b", "files", "db")
	put(t, files, "db")
	rig.Check(t, owner.Process.Kill())
	w.AwaitNothingLeft()
	files.Expect(t)
}

func TestTheNextSweepReapsWhenTheWatchdogDiedToo(t *testing.T) {
	t.Parallel()
	w, engine := dockerWorld(t)
	db := dockerrig.Name("db")
	wrapper, _ := wrapped(w, "reaper track -b docker "+db)
	engine.Create(t, db, nil, container.HostConfig{})
	wrapper.KillUnwatched()
	expectContainers(t, engine, map[string]bool{db: true})
	w.Reaper("sweep")
	expectContainers(t, engine, map[string]bool{db: false})
	w.AwaitNothingLeft()
}

func TestTheWatchdogFinishesACancelledJobsTeardown(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	files := w.Files("files")
	wrapper, _ := wrapped(w.With("RUNNER_TRACKING_ID=job-1", "JENKINS_NODE_COOKIE=job-1"), "reaper track -b files db")
	put(t, files, "db", "bystander")
	for _, watchdog := range w.Find("watchdog") {
		env, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", watchdog.PID))
		if group, _ := syscall.Getpgid(watchdog.PID); err != nil || group == wrapper.PID || strings.Contains(string(env), "job-1") {
			t.Errorf("a CI runner would find the watchdog: group %d, %v", group, err)
		}
	}
	rig.Check(t, files.SetFaults(filebackend.Faults{Hold: true}))
	wrapper.SignalGroup(syscall.SIGTERM)
	wrapper.Await("the teardown is under way", func() bool { return files.Calls("remove", "db") > 0 })
	wrapper.SignalGroup(syscall.SIGKILL)
	wrapper.Wait()
	rig.Check(t, files.SetFaults(filebackend.Faults{}))
	w.AwaitNothingLeft()
	files.Expect(t, "bystander")
}

func TestARunWithNoOwnerEndsAtItsDeadlineOrByCall(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	files := w.Files("files")
	lasting := w.Reaper("begin", "--deadline", "1h")
	w.Reaper("track", "--run", lasting, "-b", "files", "lasting")
	put(t, files, "lasting")
	brief := w.Reaper("begin", "--deadline", "3s", "-b", "files")
	_, err := files.Put(sdk.Resource{Ref: sdk.Ref{Name: "brief"}, Labels: sdk.Labels{sdk.LabelRun: brief}})
	rig.Check(t, err)

	rig.Eventually(t, "the deadline has been kept", func() bool { return !files.Has("brief") })
	files.Expect(t, "lasting")
	expectReport(t, report(t, w, 0, "end", lasting), "reaped ended", "lasting removed")
	w.AwaitNothingLeft()
}
