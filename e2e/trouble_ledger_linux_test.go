package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/moby/api/types/container"
	"golang.org/x/sys/unix"

	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/pgrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
	"github.com/reaper/reaper/sdk"
)

func mountAt(t *testing.T, source, target, kind string, flags uintptr, options string) (unmount func()) {
	t.Helper()
	rig.Check(t, os.MkdirAll(target, 0o700))
	err := unix.Mount(source, target, kind, flags, options)
	if errors.Is(err, unix.EPERM) {
		rig.Missing(t, "mounting a disk needs root")
	}
	rig.Check(t, err)
	unmount = func() { _ = unix.Unmount(target, unix.MNT_DETACH) }
	t.Cleanup(unmount)
	return unmount
}

// onSmallDisk puts the cache folder and the temporary folder on one disk, as they often are.
func onSmallDisk(t *testing.T, w *world.World) *world.World {
	mountAt(t, "none", w.Cache, "tmpfs", 0, "size=2m,nr_inodes=300,mode=700")
	rig.Check(t, os.Mkdir(filepath.Join(w.Cache, "t"), 0o700))
	return w.With("TMPDIR=" + filepath.Join(w.Cache, "t"))
}

// fill takes every block, and every inode too.
func fill(t *testing.T, dir string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, "fill"), make([]byte, 4<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("the disk took it all: %v", err)
	}
	for i, err := 0, error(nil); err == nil; i++ {
		err = os.WriteFile(filepath.Join(dir, fmt.Sprint("fill", i)), nil, 0o600)
	}
}

// held is `reaper run` on a script that has run to its end.
type held struct {
	*world.Process
	id      string
	command proc.Identity
}

// hold goes on until the file "go" exists.
func hold(t *testing.T, w *world.World, script string, flags ...string) held {
	t.Helper()
	return holdWith(t, w, "reaper", script, flags...)
}

func holdWith(t *testing.T, w *world.World, program, script string, flags ...string) held {
	t.Helper()
	args := append(append([]string{"run"}, flags...), "--", "sh", "-ec", script+`
		echo "pid $$"; echo "ready $REAPER_RUN"; until [ -e go ]; do sleep 0.1; done`)
	j := held{Process: w.Start(w.Command(program, args...))}
	j.id = awaitReady(j.Process)
	_, pid, _ := strings.Cut(j.Output().Stdout, "pid ")
	number, err := strconv.Atoi(strings.Fields(pid)[0])
	rig.Check(t, err)
	j.command, err = proc.Identify(number)
	rig.Check(t, err)
	// A start fails if the disk does, and the command can be quicker than its start is noted.
	j.Await("its start is on record", func() bool {
		records, _ := filepath.Glob(filepath.Join(w.Cache, "reaper", "trees", "*.tree"))
		return slices.ContainsFunc(records, func(path string) bool {
			record, _ := os.ReadFile(path)
			return bytes.Contains(record, []byte(j.id)) && bytes.Contains(record, []byte(`"root"`))
		})
	})
	return j
}

func (j held) runs() bool { return j.command.Check() == nil }

func (j held) awaitEnded(t *testing.T) {
	t.Helper()
	rig.Eventually(t, "the command has been ended", func() bool { return !j.runs() })
}

// keepTree disowns the script's own tree.
const keepTree = `reaper release --keep -b process "$(reaper ls "$REAPER_RUN" --json | grep -o 'sh-[0-9a-f]*' | head -n1)"`

func putLabelled(t *testing.T, files filebackend.Folder, id string, names ...string) {
	t.Helper()
	for _, name := range names {
		_, err := files.Put(sdk.Resource{Ref: sdk.Ref{Name: name}, Labels: sdk.Labels{sdk.LabelRun: id}})
		rig.Check(t, err)
	}
}

func TestAFullDiskKeepsNothingAlive(t *testing.T) {
	t.Parallel()
	for _, by := range []string{"watchdog", "sweep", "end"} {
		t.Run(by, func(t *testing.T) {
			t.Parallel()
			w, engine := dockerWorld(t)
			if w = onSmallDisk(t, w); by != "watchdog" {
				w = unwatched(w)
			}
			db, lives := dockerrig.Name("db"), dockerrig.Name("lives")
			live := begin(unwatched(w))
			live.Reaper("track", "-b", "docker", lives)
			// The orphan takes whatever room is freed.
			j := hold(t, w, "reaper track -b docker "+db+`
				(until [ -e full ]; do sleep 0.1; done; while :; do printf %65536s >>cache/fill || :; done) 2>/dev/null &`)
			engine.Create(t, db, nil, container.HostConfig{})
			engine.Create(t, lives, nil, container.HostConfig{})
			fill(t, w.Cache)
			w.Write("full", "")
			j.Kill()
			switch by {
			case "sweep":
				w.Reaper("sweep")
			case "end":
				w.Reaper("end", j.id)
			}
			j.awaitEnded(t)
			awaitContainerGone(t, engine, db)
			rig.Eventually(t, "the run is forgotten", func() bool { return !w.Exists("cache/owners/" + j.id + ".json") })
			expectContainers(t, engine, map[string]bool{lives: true})
			if log := w.Reaper("log"); !strings.Contains(log, db) {
				t.Errorf("there is no receipt:\n%s", log)
			}
		})
	}
}

func TestAReadOnlyDiskKeepsNoProcessAlive(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"on", "sweep"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			w := world.New(t, "process").With("REAPER_MODE=" + mode)
			files := w.Files("files")
			doomed, kept, live := hold(t, w, "reaper track -b files db"), hold(t, w, keepTree), hold(t, w, "")
			put(t, files, "db")
			unmount := mountAt(t, w.Cache, w.Cache, "", unix.MS_BIND, "")
			rig.Check(t, unix.Mount("", w.Cache, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, ""))
			kept.Kill()
			doomed.Kill()
			if mode == "on" {
				doomed.awaitEnded(t)
			}
			if result := w.Try("sweep"); result.Code != 1 || !strings.Contains(result.Stderr, "read-only") || doomed.runs() || !kept.runs() {
				t.Fatalf("running: doomed %t, kept %t, after %+v", doomed.runs(), kept.runs(), result)
			}
			if !live.runs() {
				t.Fatalf("the live run has ended: %+v", live.Wait())
			}
			files.Expect(t, "db")
			if unmount(); mode == "sweep" {
				w.Reaper("sweep")
			}
			rig.Eventually(t, "the rest is reaped", func() bool { return !files.Has("db") })
			w.Write("go", "")
			w.AwaitNothingLeft()
		})
	}
}

func TestAnOutageKeepsNoProcessAliveAndTheWatchdogFinishesAfterIt(t *testing.T) {
	t.Parallel()
	server := pgrig.New(t)
	w := world.New(t, "process").With("REAPER_LEDGER=" + server.Ledger(t))
	files := w.Files("files")
	watched, swept := hold(t, w, "reaper track -b files db"), hold(t, unwatched(w), "")
	kept, live := hold(t, w, keepTree), hold(t, w, "reaper track -b files lives")
	put(t, files, "db", "lives")
	server.Stop(t)
	kept.Kill()
	watched.Kill()
	watched.awaitEnded(t)
	swept.Kill()
	if result := w.Try("sweep"); result.Code != 1 || swept.runs() || !kept.runs() || !live.runs() {
		t.Fatalf("running: swept %t, kept %t, live %t, after %+v", swept.runs(), kept.runs(), live.runs(), result)
	}
	files.Expect(t, "db", "lives")
	server.Start(t)
	rig.Eventually(t, "the watchdog has finished", func() bool { return !files.Has("db") })
	files.Expect(t, "lives")

	w.WipeCache()
	live.Kill()
	live.awaitEnded(t)
	rig.Eventually(t, "a wiped cache folder has not stopped the watchdog", func() bool { return !files.Has("lives") })
	w.Write("go", "")
	w.AwaitNoProcess()
}

func TestALiveRunPutsItsWipedRecordBack(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	files := w.Files("files")
	wrapper, script := hold(t, w, "", "-b", "files"), begin(w, "-b", "files")
	for _, id := range []string{wrapper.id, script.id} {
		putLabelled(t, files, id, "labelled-"+id, "kept-"+id)
		w.Reaper("track", "--run", id, "-b", "files", "listed-"+id)
		// This returns when all of it has been copied.
		w.Reaper("release", "--run", id, "-b", "files", "--keep", "kept-"+id)
		put(t, files, "listed-"+id)
	}
	before := w.Reaper("sweep", "--json")
	w.WipeCache()
	rig.Eventually(t, "both are back", func() bool { return strings.Count(w.Try("log", "--json").Stdout, "ledger-lost") == 2 })
	if after := w.Reaper("sweep", "--json"); after != before {
		t.Errorf("the ledger went from %s to %s", before, after)
	}

	// A call in a wiped run need not wait for that.
	w.WipeCache()
	script.Reaper("track", "-b", "files", "later")
	put(t, files, "later")
	script.owner.Kill()
	w.Write("go", "")
	if result := wrapper.Wait(); result.Code != 0 || !strings.Contains(result.Stderr, "ledger was lost") {
		t.Errorf("got %+v", result)
	}
	w.AwaitNothingLeft()
	files.Expect(t, "kept-"+wrapper.id, "kept-"+script.id)
}

func TestWhatWasLetGoOfStaysSoAfterAWipeThoughTheWatchdogLags(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"kept": {"--keep"}, "released and made by another": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := world.New(t)
			files := w.Files("files")
			script := begin(w)
			script.Reaper("track", "-b", "files", "db", "goes", "first")
			put(t, files, "db", "goes", "first")
			script.Reaper("release", "-b", "files", "first")
			watchdog := w.Find("watchdog")[0]
			watchdog.Signal(syscall.SIGSTOP)
			release := script.Start(script.Command("reaper", append([]string{"release", "-b", "files", "db"}, flags...)...))
			release.Await("it has returned, or waits for the watchdog", func() bool { return release.Exited() || awaitsAnswer(release.PID) })
			if !release.Exited() {
				watchdog.Signal(syscall.SIGCONT)
			}
			if result := release.Wait(); result.Code != 0 {
				t.Fatalf("got %+v", result)
			}
			w.WipeCache()
			if !files.Has("db") {
				put(t, files, "db")
			}
			watchdog.Signal(syscall.SIGCONT)
			script.owner.Kill()
			w.AwaitNoProcess()
			files.Expect(t, "db")
		})
	}
}

func TestACallInAWipedRunWaitsForAWatchdogThatLags(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	files := w.Files("files")
	script := begin(w)
	script.Reaper("track", "-b", "files", "first")
	script.Reaper("release", "-b", "files", "first") // This returns when the run has been copied.
	watchdog := w.Find("watchdog")[0]
	watchdog.Signal(syscall.SIGSTOP)
	w.WipeCache()
	track := script.Start(script.Command("reaper", "track", "-b", "files", "db"))
	track.Await("it waits for the watchdog", func() bool { return awaitsAnswer(track.PID) })
	watchdog.Signal(syscall.SIGCONT)
	if result := track.Wait(); result.Code != 0 {
		t.Fatalf("got %+v", result)
	}
	put(t, files, "db", "bystander")
	script.owner.Kill()
	w.AwaitNothingLeft()
	files.Expect(t, "bystander")
}

// awaitsAnswer reports whether a process has the socket on which it hears back from a run's keeper.
func awaitsAnswer(pid int) bool {
	sockets, _ := os.ReadFile("/proc/net/unix")
	return strings.Contains(string(sockets), fmt.Sprintf("@reaper-answer/%d/", pid))
}

func TestARunThatIsKilledStraightAfterAWipeIsStillReaped(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"files", "postgres"} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			w := world.New(t)
			if store == "postgres" {
				w = w.With("REAPER_LEDGER=" + pgrig.Shared(t).Ledger(t))
			}
			files := w.Files("files")
			j := hold(t, w, "", "-b", "files")
			putLabelled(t, files, j.id, "db")
			put(t, files, "bystander")
			j.Signal(syscall.SIGSTOP) // So it is not the owner that puts it back.
			w.WipeCache()
			j.Kill()
			j.awaitEnded(t)
			w.AwaitNothingLeft()
			files.Expect(t, "bystander")
			if log := w.Reaper("log"); !strings.Contains(log, "ledger was lost") {
				t.Errorf("nothing says that the ledger was lost:\n%s", log)
			}
		})
	}
}

func TestARunThatHasEndedStaysGoneAfterAWipe(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	id := w.Reaper("begin", "--deadline", "1h")
	watchdog := w.Find("watchdog")[0]
	watchdog.Signal(syscall.SIGSTOP)
	w.Reaper("end", id)
	w.WipeCache()
	watchdog.Signal(syscall.SIGCONT)
	w.AwaitNoProcess()
	if w.Exists("cache") {
		t.Errorf("the cache folder is back, with %q", w.LedgerFiles())
	}
}

func TestABadFileHarmsOnlyItsOwnRun(t *testing.T) {
	t.Parallel()
	w := world.New(t, "process")
	files := w.Files("files")
	neighbour := begin(unwatched(w))
	neighbour.Reaper("track", "-b", "files", "theirs")
	list := filepath.Join(w.Cache, "plugin-runs", neighbour.id+".sandboxes")
	rig.Check(t, errors.Join(os.Remove(list), os.Symlink(list, list)))
	for _, path := range []string{"owners/a.json", "runs/b.json", "reaper/removing/c", "reaper/trees/d.tree", "reaper/writing/e", "reaper/watchdogs/f"} {
		path = filepath.Join(w.Cache, path)
		folder, name := filepath.Split(path)
		rig.Check(t, os.MkdirAll(filepath.Join(folder, "folder-"+name), 0o700))
		rig.Check(t, unix.Mkfifo(filepath.Join(folder, "fifo-"+name), 0o600))
		rig.Check(t, os.WriteFile(path, []byte("{\x00\n"), 0o600))
	}
	rig.Check(t, os.Mkdir(filepath.Join(w.Cache, "reaper", "receipts.ndjson"), 0o700))

	j := hold(t, w, "reaper track -b files db; sleep 600 &", "--quiet")
	put(t, files, "db")
	w.Write("go", "")
	if result := j.Wait(); result.Code != 0 || result.Stderr != "" {
		t.Errorf("got %+v", result)
	}
	files.Expect(t)
	rig.Eventually(t, "the run is forgotten", func() bool { return !w.Exists("cache/owners/" + j.id + ".json") })
}

func TestARefusedCallWritesNothing(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		rig.Missing(t, "another user's folder needs root")
	}
	w := world.New(t, "process")
	w.Files("files")
	rig.Check(t, errors.Join(os.Mkdir(w.Cache, 0o700), os.Chown(w.Cache, 65534, 65534)))
	for _, w := range []*world.World{w, w.With("REAPER_LEDGER=" + pgrig.Shared(t).Ledger(t))} {
		for _, call := range []string{
			"run -- true", "begin --deadline 1m", "job start -b process --ttl 1m -- true", "track --run a -b files db", "doctor",
			"end a", "sweep", "reconcile -b files --label a=b --expired",
		} {
			result := w.Try(strings.Fields(call)...)
			w.AwaitNoProcess()
			if made, _ := fs.Glob(os.DirFS(w.Cache), "*"); len(made) > 0 {
				t.Fatalf("`reaper %s` made %q: %+v", call, made, result)
			}
		}
	}
}

func TestDoctorFailsWhereRunWould(t *testing.T) {
	t.Parallel()
	w := world.New(t, "process")
	w.Reaper("doctor")
	if w.Exists("cache") {
		t.Error("doctor has made the cache folder")
	}
	ended := begin(unwatched(w))
	w.Reaper("end", ended.id)
	full := world.New(t, "process")
	mountAt(t, "none", full.Cache, "tmpfs", 0, "size=64k,nr_inodes=100,mode=700")
	fill(t, full.Cache)
	for cause, w := range map[string]*world.World{
		"no space": full, "REAPER_LEASE": w.With("REAPER_LEASE=soon"), "parent run": ended.World,
		"not a directory": w.With("REAPER_CACHE_DIR=" + w.Write("file", "") + "/cache"),
	} {
		run, doctor := w.Try("run", "--", "true"), w.Try("doctor")
		if run.Code == 0 || doctor.Code == 0 || !strings.Contains(doctor.Stdout+doctor.Stderr, cause) {
			t.Errorf("%s: run gave %+v, and doctor %+v", cause, run, doctor)
		}
	}
}
