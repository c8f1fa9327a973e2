//go:build unix

package e2e

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/hosted"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
	"github.com/reaper/reaper/sdk"
)

func runsIn(t *testing.T, w *world.World) []core.RunStatus {
	return world.Decode[map[string][]core.RunStatus](t, w.Reaper("ls", "--json"))["runs"]
}

// awaitKeeper returns the one run that is left, once the others have handed over to it.
func awaitKeeper(t *testing.T, w *world.World) core.RunStatus {
	t.Helper()
	var runs []core.RunStatus
	rig.Eventually(t, "only a keeper is left", func() bool {
		runs = runsIn(t, w)
		return len(runs) == 1 && runs[0].KeptFor != ""
	})
	return runs[0]
}

func TestRunsOfOneNameUseOneContainerWhichGoesAfterTheLast(t *testing.T) {
	t.Parallel()
	const useOrMake = `docker inspect $NAME >/dev/null 2>&1 || box $NAME; docker inspect -f '{{.Id}}' $NAME >>ids`
	for way, end := range map[string]func(overlapping){
		"exit":                        func(r overlapping) { r.finish(); r.wrapper.Wait() },
		"SIGKILL":                     func(r overlapping) { r.wrapper.Kill() },
		"SIGKILL of the watchdog too": func(r overlapping) { r.wrapper.KillUnwatched() },
	} {
		t.Run(way, func(t *testing.T) {
			u := newDockerUser(t)
			var lastAlive time.Time
			for i, linger := range []string{"1h", "1h", "2s"} {
				run := u.overlap(useOrMake, "--name", "db", "--linger", linger)
				if resumed := strings.Contains(run.wrapper.Output().Stderr, "reaper: resumed 1 container ("+u.name+")"); resumed != (i > 0) {
					t.Errorf("run %d says %q", i, run.wrapper.Output().Stderr)
				}
				rig.Eventually(t, "only its own watchdog is left", func() bool { return len(u.Find("watchdog")) == 1 })
				lastAlive = time.Now()
				end(run)
			}
			if strings.Contains(way, "watchdog") {
				rig.Eventually(t, "its time is up", func() bool {
					return regexp.MustCompile(u.name + ` +would remove`).MatchString(u.Reaper("sweep", "--dry-run"))
				})
				u.expect("container ")
				u.Reaper("sweep")
			}
			rig.Eventually(t, "the container has gone", func() bool { return len(u.has()) == 0 })
			if kept := time.Since(lastAlive); kept < 2*time.Second {
				t.Errorf("it was kept for only %s", kept)
			}
			u.AwaitNothingLeft()
			if ids := strings.Fields(u.ask("cat ids")); len(ids) != 3 || len(slices.Compact(ids)) != 1 {
				t.Errorf("the runs used %q", ids)
			}
		})
	}
}

func TestUnderLingerWhatTestcontainersReusesIsOwned(t *testing.T) {
	u := newDockerUser(t)
	u.run(shellHelpers+`box $NAME-reused --label org.testcontainers.hash=abc; box $NAME-kept --label reaper.keep=1`, "--linger", "1s")
	u.AwaitNothingLeft()
	u.expect("container -kept")
}

func TestAFailureIsKeptUntilItsTimeOrAnEnd(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script string
		flags  []string
		signal syscall.Signal
		kept   bool
	}{
		"a success":        {script: "exit 0"},
		"a status":         {script: "exit 3", kept: true},
		"a signal":         {script: "kill -SEGV $$", kept: true},
		"a trapped TERM":   {script: "trap 'exit 0' TERM; echo ready; wait", signal: syscall.SIGTERM, kept: true},
		"a killed wrapper": {script: "echo ready; wait", signal: syscall.SIGKILL, kept: true},
		"a deadline":       {script: "reaper extend $REAPER_RUN 1ms >/dev/null; wait", flags: []string{"--deadline", "1h"}, kept: true},
		"reaper end":       {script: "reaper job start -b process --ttl 1m -- reaper end $REAPER_RUN; wait"},
		"an inner run's":   {script: "reaper release -b files db; reaper run -- sh -c 'reaper track -b files db; sh put; exit 1' || :", kept: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := world.New(t, "process")
			files := w.Files("files")
			w.Write("put", `echo >want; until [ ! -e want ]; do sleep 0.02; done`)
			args := slices.Concat([]string{"run", "--keep-on-failure", "1h"}, c.flags, []string{"--", "sh", "-ec", "sleep 601 & reaper track -b files db; sh put; " + c.script})
			wrapper := w.Start(w.Command("reaper", args...))
			rig.Eventually(t, "the command has done its work", func() bool {
				if w.Exists("want") {
					_, err := files.Put(sdk.Resource{Ref: sdk.Ref{Name: "db"}})
					rig.Check(t, err)
					rig.Check(t, os.Remove(w.Dir+"/want"))
				}
				return wrapper.Exited() || wrapper.Output().Stdout == "ready\n"
			})
			wrapper.Signal(c.signal)
			result := wrapper.Wait()
			if c.kept {
				keeper := awaitKeeper(t, w)
				if left := time.Until(keeper.Deadline); !files.Has("db") || len(w.Find("sleep 601")) > 0 || left < 50*time.Minute || left > time.Hour {
					t.Fatalf("db exists: %t, for %s, beside %v", files.Has("db"), left, w.Processes())
				}
				expectMatch(t, w.Ls(), `kept until [\w: ]+ +1 sandbox$`)
				if c.signal != syscall.SIGKILL {
					expectMatch(t, result.Stderr, `^reaper: keeping 1 sandbox \(db\) until [\w: ]+; to end it now: reaper end `+string(keeper.ID[:8])+`$`)
				}
				if c.signal == 0 {
					w.Reaper("end", string(keeper.KeptFor))
				} else {
					w.Reaper("extend", string(keeper.ID[:8]), "1ms")
				}
			}
			if w.AwaitNothingLeft(); files.Has("db") {
				t.Errorf("db is still there: %+v", result)
			}
		})
	}
}

func TestOverlappingRunsOfOneNameShare(t *testing.T) {
	t.Parallel()
	w := world.New(t, "process")
	files := w.Files("files")
	first, firstID := wrapped(w, "", "-b", "files", "--name", "shop", "--linger", "100ms")
	second, _ := wrapped(w, "", "--name", "shop") // It takes the linger of the first.
	stranger, _ := wrapped(w, "", "--name", "other", "--linger", "1h")
	_, err := files.Put(sdk.Resource{Ref: sdk.Ref{Name: "db"}, Labels: sdk.Labels{sdk.LabelRun: firstID}})
	rig.Check(t, err)
	first.Kill()
	rig.Eventually(t, "the first and its keeper have gone", func() bool { return len(runsIn(t, w)) == 2 })
	if !files.Has("db") {
		t.Fatal("db went while a run of its name lived")
	}
	second.Kill()
	rig.Eventually(t, "db has gone", func() bool { return !files.Has("db") })
	stranger.Kill()
	w.AwaitNothingLeft()
}

func TestASupervisorKeepsItsSandboxesIfItComesBackInTime(t *testing.T) {
	l := newLeasing(t)
	supervise := func(flags ...string) (*world.Process, string) {
		return wrapped(l.w, "", append([]string{"-b", l.Backend(), "--name", "supervisor", "--lease", "3s"}, flags...)...)
	}
	awaitDeadline := func(box hosted.Box, least, most time.Duration) {
		t.Helper()
		rig.Eventually(t, "the provider's deadline has moved", func() bool { left := time.Until(l.deadline(box)); return left > least && left < most })
	}
	first, id := supervise("--linger", "10m", "--deadline", "1h")
	made := boxOf(id)
	made.Labels[sdk.LabelDeadline] = strconv.FormatInt(time.Now().Add(70*time.Minute).Unix(), 10)
	box, another := l.Add(made), l.Add(hosted.Box{})
	awaitDeadline(box, 10*time.Minute, 11*time.Minute)
	first.Kill()
	awaitKeeper(t, l.w)

	// The deadline that the box was labelled with has gone with the first run.
	second, _ := supervise("--linger", "2h")
	awaitDeadline(box, 2*time.Hour, 121*time.Minute)
	second.Kill()
	awaitKeeper(t, l.w)
	l.Expect(t, box, another)

	// With the machine lost, the provider ends it.
	l.w.KillWatchdogs()
	l.pass(121 * time.Minute)
	rig.Eventually(t, "the provider has deleted the box", func() bool { return !l.Has(box.ID) })
	if l.Expect(t, another); len(l.Calls("DELETE")) > 0 {
		t.Error("reaper deleted it")
	}
}

func TestASupervisorThatDoesNotComeBackLosesItsSandboxes(t *testing.T) {
	l := newLeasing(t)
	wrapper, id := wrapped(l.w, "", "-b", l.Backend(), "--name", "supervisor", "--linger", "1s")
	another := l.Add(hosted.Box{})
	l.Add(boxOf(id))
	killed := time.Now()
	wrapper.Kill()
	l.w.AwaitNothingLeft()
	if l.Expect(t, another); time.Since(killed) < time.Second {
		t.Error("it did not linger")
	}
}

func TestExtendMovesTheDeadlineAtTheProviderAndInCapture(t *testing.T) {
	l := newLeasing(t)
	cmd := l.w.Command("reaper", "run", "-b", l.Backend(), "--name", "agent", "--deadline", "10m", "--", "sh", "-c",
		`while read -r _; do curl -sS -o /dev/null -H "X-API-Key: $E2B_API_KEY" -H 'Content-Type: application/json' -d '{"templateID":"base","timeout":80000}' $E2B_API_URL/sandboxes; done`)
	stdin, err := cmd.StdinPipe()
	rig.Check(t, err)
	wrapper := l.w.Start(cmd)
	create := func() time.Duration {
		before := len(l.Boxes())
		_, err := stdin.Write([]byte("\n"))
		rig.Check(t, err)
		wrapper.Await("a box is made", func() bool { return len(l.Boxes()) > before })
		return time.Until(l.Boxes()[before].Deadline)
	}
	if left := create(); left > 10*time.Minute {
		t.Fatalf("the first box has %s", left)
	}
	l.w.Reaper("extend", "agent", "2h")
	if left := time.Until(l.Boxes()[0].Deadline); left < 110*time.Minute || left > 2*time.Hour {
		t.Errorf("after the extension, the first box has %s", left)
	}
	rig.Eventually(t, "a new box gets the new deadline", func() bool { return create() > 110*time.Minute })
	for _, box := range l.Boxes() {
		rig.Eventually(t, "every box has it", func() bool { return time.Until(l.deadline(box)) > 110*time.Minute })
	}
	l.w.Reaper("extend", "agent", "1ms")
	if result := wrapper.Wait(); result.Code != 124 {
		t.Errorf("got %+v", result)
	}
	l.w.AwaitNothingLeft()
	l.Expect(t)
}

func TestAnExtendedRunOutlivesItsFirstDeadline(t *testing.T) {
	t.Parallel()
	w := world.New(t, "process")
	// Too short a first deadline can pass before the extension, so it is raised until it does not.
	for first := time.Second; ; first *= 2 {
		result := w.Try("run", "--deadline", first.String(), "--", "sh", "-c", `reaper extend $REAPER_RUN 1h && sleep "$0"`, strconv.Itoa(int(first.Seconds())+1))
		if extended := strings.Contains(result.Stdout, "now has its deadline"); extended && result.Code != 0 {
			t.Fatalf("got %+v", result)
		} else if extended {
			break
		}
	}
	w.AwaitNothingLeft()
}

func TestWhatComposeRecreatesAfterAHandOverIsStillOwned(t *testing.T) {
	t.Parallel()
	for keep, flags := range map[string][]string{"linger": {"--linger", "1h"}, "failure": {"--keep-on-failure", "1h"}} {
		t.Run(keep, func(t *testing.T) {
			u := newDockerUser(t).withCompose()
			u.Try(underDocker(`docker-compose up -d; exit 1`, append(flags, "--name", "shop"))...)
			first := u.ask(`docker-compose ps -q`)
			second := u.overlap(`FLAVOUR=new docker-compose up -d`, "--name", "shop")
			if u.ask(`docker-compose ps -q`) == first || strings.Contains(u.Reaper("scan", "-b", "docker", "--kind", "sandbox"), u.name) {
				t.Error("the container was not replaced, or no run owns its replacement")
			}
			byExit(second)
			u.expect("container -web-1", "network _default", "volume _data")
			u.Reaper("end", string(awaitKeeper(t, u.World).ID))
			u.AwaitNothingLeft()
			u.expect("volume _data")
		})
	}
}
