package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

// install copies reaper and the file-backed plugin to a folder that a test may delete.
func install(t *testing.T, w *world.World) (dir string) {
	dir = filepath.Join(w.Dir, "v1")
	rig.Check(t, os.Mkdir(dir, 0o755))
	if result := w.Start(w.Command("cp", rig.Build(t, "cmd/reaper"), filepath.Join(w.Plugins, "reaper-plugin-files"), dir)).Wait(); result.Code != 0 {
		t.Fatalf("got %+v", result)
	}
	return dir
}

func TestAnUninstallLeavesARunAbleToReap(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	files := w.Files("files")
	dir := install(t, w)
	w, program := w.With("REAPER_PLUGINS_DIR="), filepath.Join(dir, "reaper")
	killed, exiting := holdWith(t, w, program, "", "-b", "files"), holdWith(t, unwatched(w), program, "", "-b", "files")
	owner := w.Sleeper()
	detached := strings.TrimSpace(w.Start(w.Command(program, "begin", "-b", "files", "--owner-pid", fmt.Sprint(owner.PID))).Wait().Stdout)
	putLabelled(t, files, killed.id, "killed")
	putLabelled(t, files, exiting.id, "exiting")
	putLabelled(t, files, detached, "detached")
	rig.Check(t, os.RemoveAll(dir))

	killed.Kill()
	owner.Kill()
	killed.awaitEnded(t)
	rig.Eventually(t, "the watchdogs have reaped", func() bool { return !files.Has("killed") && !files.Has("detached") })
	files.Expect(t, "exiting")
	w.Write("go", "")
	if result := exiting.Wait(); result.Code != 0 {
		t.Errorf("got %+v", result)
	}
	files.Expect(t)
	w.AwaitNothingLeft()
	if copies, _ := filepath.Glob(filepath.Join(w.Dir, "tmp.*")); len(copies) > 0 {
		t.Errorf("left %q", copies)
	}
}

func TestRunFailsIfItHasNoPluginForWhatItOwns(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	files := w.Files("files")
	put(t, files, "db")
	result := w.Try("run", "--plugins-dir", w.Dir, "--", "reaper", "track", "--plugins-dir", w.Plugins, "-b", "files", "db")
	if result.Code != 125 || !strings.Contains(result.Stderr, "no plugin") {
		t.Errorf("got %+v", result)
	}
}

func TestAWatchdogThatDiesIsReplaced(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	files := w.Files("files")
	wrapper, script := hold(t, w, "reaper track -b files wrapped"), begin(w)
	w.KillWatchdogs()
	if doctor := w.Reaper("doctor"); !strings.Contains(doctor, "the watchdog of run "+script.id+" has died") {
		t.Errorf("doctor says:\n%s", doctor)
	}
	if result := script.Try("track", "-b", "files", "scripted"); result.Code != 0 || !strings.Contains(result.Stderr, "has been replaced") {
		t.Errorf("got %+v", result)
	}
	put(t, files, "wrapped", "scripted")
	wrapper.Await("it has a new watchdog", func() bool { return strings.Contains(wrapper.Output().Stderr, "has been replaced") })
	wrapper.Kill()
	script.owner.Kill()
	w.AwaitNothingLeft()
	files.Expect(t)
}

func TestACaptureThatDiesIsReportedAndItsContainersStillGo(t *testing.T) {
	t.Parallel()
	dockerrig.NeedClients(t, "docker")
	w, engine := dockerWorld(t)
	db := dockerrig.Name("db")
	j := hold(t, w, "docker create --network none --name "+db+" "+dockerrig.Image, "-b", "docker")
	w.Find("reaper-plugin-docker")[0].Kill()
	j.Await("it says so", func() bool { return strings.Contains(j.Output().Stderr, "capture") })
	w.Write("go", "")
	j.Wait()
	expectContainers(t, engine, map[string]bool{db: false})
}

func TestAKillerThatFollowsParentPidsMissesTheWatchdog(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	files := w.Files("files")
	j := hold(t, w, "reaper track -b files db")
	put(t, files, "db")
	j.Signal(syscall.SIGSTOP)
	doomed, residents := []int{j.PID}, w.Processes()
	for i := 0; i < len(doomed); i++ {
		for _, r := range residents {
			if stat, _ := proc.ReadStat(r.PID); stat.Parent == doomed[i] {
				doomed = append(doomed, r.PID)
				r.Kill()
			}
		}
	}
	if j.Kill(); len(doomed) == 1 {
		t.Fatal("the walk found not even the command")
	}
	w.AwaitNothingLeft()
	files.Expect(t)
}

func TestOneStartUpSweepWorksAtATime(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	hung, files := w.Files("hung"), w.Files("files")
	put(t, hung, "stuck")
	deadRun(w, "hung", "stuck")
	rig.Check(t, hung.SetFaults(filebackend.Faults{Hold: true}))
	w.Reaper("run", "--", "true")
	rig.Eventually(t, "the watchdog has taken the sweep over", func() bool { return hung.Calls("remove", "stuck") == 2 })
	for i := range 8 {
		put(t, files, fmt.Sprint("own", i))
		w.Reaper("run", "--", "reaper", "track", "-b", "files:"+string(files), fmt.Sprint("own", i))
	}
	files.Expect(t)
	rig.Eventually(t, "one watchdog works, and at most one waits", func() bool { return len(w.Find("watchdog")) <= 2 })
	// Once it has stalled, the run is put off.
	if calls, plugins := hung.Calls("remove", "stuck"), w.Find("reaper-plugin-hung"); calls != 2 || len(plugins) != 1 {
		t.Errorf("there were %d removals, and these wait: %v", calls, plugins)
	}
	rig.Check(t, hung.SetFaults(filebackend.Faults{}))
	w.AwaitNothingLeft()
	hung.Expect(t)
}

func TestAfterACrashTheSameCommandWorksAtOnce(t *testing.T) {
	t.Parallel()
	dockerrig.NeedClients(t, "docker")
	w, engine := dockerWorld(t)
	db := dockerrig.Name("db")
	create := "docker create --network none --name " + db + " " + dockerrig.Image
	for _, c := range []struct{ mode, script string }{{"sweep", create}, {"sweep", "reaper track -b docker " + db + "; " + create}, {"on", create}, {"on", create}} {
		// The lock stands for a port, which the last command's processes must have let go of.
		hold(t, w, "exec 9>port; flock -n 9; "+c.script, "-b", "docker", "--mode", c.mode).Kill()
	}
	w.Reaper("sweep")
	w.AwaitNothingLeft()
	expectContainers(t, engine, map[string]bool{db: false})
}

func TestInModeSweepAShortCommandFinishesTheStartUpSweep(t *testing.T) {
	t.Parallel()
	w := unwatched(world.New(t))
	files := w.Files("files")
	for _, call := range [][]string{{"run", "--", "true"}, {"begin", "--deadline", "1h"}} {
		put(t, files, "db")
		deadRun(w, "files", "db")
		rig.Check(t, files.SetFaults(filebackend.Faults{Delay: 2500 * time.Millisecond, BusyFor: 1}))
		w.Reaper(call...)
		files.Expect(t)
	}
}

func TestTooLowALimitGivesOneLine(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		rig.Missing(t, "a user with no other process needs root")
	}
	w := world.New(t)
	w.Files("files")
	program, user := filepath.Join(install(t, w), "reaper"), uint32(2_000_000+os.Getpid())
	for _, path := range []string{w.Dir, filepath.Join(w.Dir, "files")} {
		rig.Check(t, os.Chown(path, int(user), int(user)))
	}
	for fd := 3; fd < 1024; fd++ {
		syscall.CloseOnExec(fd) // What this test has inherited would count against the limit.
	}
	var statuses []int
	for _, limit := range []string{"nofile=5", "nofile=6", "nofile=7", "nofile=20", "nofile=47", "nofile=48", "nproc=8", "nproc=16", "nproc=29", "nproc=30"} {
		cmd := w.With("REAPER_PLUGINS_DIR=", "GOMAXPROCS=2").Command("prlimit", "--"+limit, program, "run", "-b", "files", "--", "true")
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
		result := w.Start(cmd).Wait()
		if result.Code != 0 && (result.Code != 125 || strings.Count(result.Stderr, "\n") != 1 || !strings.Contains(result.Stderr, "ulimit")) {
			t.Errorf("%s: got %+v", limit, result)
		}
		statuses = append(statuses, result.Code)
		w.AwaitNoProcess()
	}
	if !slices.Contains(statuses, 0) || !slices.Contains(statuses, 125) {
		t.Errorf("the statuses are %v", statuses)
	}
}
