//go:build linux

package release

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func TestEachSparesTheOthersLiveRunsAndReapsItsDeadOnes(t *testing.T) {
	onEachLedger(t, func(t *testing.T, m machine, first, second build) {
		owning, sweeping := m.install(first), m.install(second)
		locked, strayLives := owning.wrap("")
		byPID, ownerless := owning.begin(), owning.do("begin", "--deadline", "1h")
		job := owning.do("job", "start", "-b", "process", "--ttl", "1h", "--", "sleep", "600")
		scope := sdk.Labels{"env": "test"}
		owning.track(locked.id, "locked", "shared")
		owning.track(byPID.id, "by-pid")
		owning.track(byPID.id, "--label", "team=ci")
		owning.track(ownerless, "ownerless")
		owning.track(job, "of-job")
		m.put(scope, "locked", "shared", "by-pid", "ownerless", "of-job", "unbound")
		m.put(sdk.Labels{"env": "test", "team": "ci"}, "selected")
		m.put(sdk.Labels{"env": "test", sdk.LabelRun: locked.id}, "labelled")
		// The other build writes to these runs too: by a track, and below by hand-overs.
		sweeping.create(byPID.id, "added")

		rival := sweeping.begin()
		sweeping.track(rival.id, "shared", "selected", "labelled")
		sweeping.create(rival.id, "rivals")
		rival.owner.Kill()
		sweeping.do("sweep")
		sweeping.do("reconcile", "-b", "files", "--label", "env=test", "--bound-cmd", "echo nothing", "--allow-unmatched", "--grace", "0")
		m.expect(false, "rivals", "unbound")
		held := []string{"locked", "shared", "by-pid", "ownerless", "of-job", "selected", "labelled", "added"}
		m.expect(true, held...)
		if got, want := slices.Sorted(slices.Values(owning.runs())), slices.Sorted(slices.Values([]string{locked.id, byPID.id, ownerless, job})); !slices.Equal(got, want) {
			t.Errorf("the runs are %q, want %q", got, want)
		}
		if !strayLives() || locked.owner.Exited() {
			t.Fatalf("the live run's processes were ended: %+v", locked.owner.Output())
		}
		for _, id := range []string{locked.id, byPID.id, ownerless, job} {
			owning.create(id, "later-"+id) // A run that was marked as ended would refuse.
			held = append(held, "later-"+id)
		}

		locked.owner.Kill()
		byPID.owner.Kill()
		sweeping.do("end", ownerless)
		sweeping.do("end", job)
		sweeping.sweepUntilEmpty()
		m.expect(false, held...)
		m.install(current).do("sweep") // The release leaves an empty file that it does not know.
		m.AwaitNothingLeft()
	})
}

func TestATrackSeesTheOthersRemovalUnderWay(t *testing.T) {
	onEachLedger(t, func(t *testing.T, m machine, first, second build) {
		removing, tracking := m.install(first), m.install(second)
		live, dead := tracking.begin(), removing.begin()
		removing.create(dead.id, "db")
		dead.owner.Kill()
		rig.Check(t, m.files.SetFaults(filebackend.Faults{Hold: true}))
		sweep := removing.start("sweep")
		sweep.Await("the removal is sent", func() bool { return m.files.Calls("remove", "db") > 0 })
		track := tracking.start("track", "--run", live.id, "-b", "files", "db")
		track.Await("the name is written", func() bool { return strings.Contains(tracking.do("ls", live.id, "--json"), `"names":[{`) })
		// A whole track of another name gives this one the time to finish, were it not waiting.
		tracking.track(live.id, "other")
		if track.Exited() {
			t.Fatalf("the track did not wait for the removal: %+v", track.Wait())
		}
		rig.Check(t, m.files.SetFaults(filebackend.Faults{}))
		if result := track.Wait(); result.Code != 1 || !strings.Contains(result.Stderr, "gone") {
			t.Errorf("the track does not say that db is gone: %+v", result)
		}
		if result := sweep.Wait(); result.Code != 0 {
			t.Errorf("the sweep failed: %+v", result)
		}
	})
}

// An upgrade replaces the program under a command, which then starts the new one as its watchdog.
func TestEachServesAsTheOthersWatchdog(t *testing.T) {
	t.Parallel()
	for name, begin := range map[string]func(i installation, replace func()) run{
		"run": func(i installation, replace func()) run {
			wrapped, _ := i.wrap("")
			replace()
			return wrapped
		},
		"begin": func(i installation, replace func()) run {
			// It starts its watchdog at once, so it is run from a file that is replaced already.
			old, err := os.Open(i.program)
			rig.Check(i.t, err)
			defer old.Close()
			replace()
			i.program = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), old.Fd())
			return i.begin()
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachLedger(t, func(t *testing.T, m machine, first, second build) {
				before, after := m.with("REAPER_MODE=on").install(first), m.install(second)
				path := filepath.Join(m.Dir, "reaper")
				// A copy made in this process could still be open in a fork, and then cannot be run.
				rig.Check(t, m.Command("cp", before.program, path).Run())
				owned := begin(installation{before.machine, path}, func() {
					rig.Check(t, os.Symlink(after.program, path+".new"))
					rig.Check(t, os.Rename(path+".new", path))
				})
				before.create(owned.id, "db")
				m.put(nil, "stranger")
				rig.Check(t, m.files.SetFaults(filebackend.Faults{Hold: true}))
				owned.owner.Kill()
				rig.Eventually(t, "the watchdog sends the removal", func() bool { return m.files.Calls("remove", "db") > 0 })
				var programs []string
				for _, watchdog := range m.Find("watchdog") {
					program, _ := os.Readlink("/proc/" + strconv.Itoa(watchdog.PID) + "/exe")
					programs = append(programs, program)
				}
				if want, _ := filepath.EvalSymlinks(after.program); !slices.Equal(programs, []string{want}) {
					t.Errorf("the watchdogs are %q, want %s", programs, want)
				}
				rig.Check(t, m.files.SetFaults(filebackend.Faults{}))
				m.AwaitNothingLeft()
				m.expect(false, "db")
				m.expect(true, "stranger")
				if left := after.runs(); len(left) > 0 {
					t.Errorf("runs are left: %q", left)
				}
			})
		})
	}
}
