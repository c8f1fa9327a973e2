package process

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

func TestEscapeeDiesHoweverTheRunEndsAndANamesakeStays(t *testing.T) {
	inEachContainment(t, func(t *testing.T, m machine) {
		namesake := m.printed(m.start("sh", "-c", escapee), 1)
		for way, end := range map[string]func(*world.Process){
			"exit":            func(p *world.Process) { p.Signal(syscall.SIGUSR1) },
			"TERM":            func(p *world.Process) { p.Signal(syscall.SIGTERM) },
			"KILL":            (*world.Process).Kill,
			"KILL of the job": func(p *world.Process) { p.SignalGroup(syscall.SIGKILL) },
			"KILL, and a sweep": func(p *world.Process) {
				p.KillUnwatched()
				if result := m.start(m.program, "sweep").Wait(); result.Code != 0 {
					t.Errorf("the sweep gave %+v", result)
				}
			},
		} {
			t.Log(way)
			wrapper := m.wrap("trap 'exit 0' USR1; "+escapee+"; sleep 120 & echo $!; wait", "--grace", "50ms")
			tree := m.printed(wrapper, 2)
			end(wrapper)
			awaitGone(t, tree...)
			m.awaitNothingLeft()
			expectAlive(t, namesake...)
		}
	})
}

func TestTreeThatForksWhileItsWatchdogKillsIt(t *testing.T) {
	inEachContainment(t, func(t *testing.T, m machine) {
		output, theirs, err := os.Pipe()
		rig.Check(t, err)
		cmd := m.wrapper(`trap "" TERM; echo $$; i=0; while [ $((i+=1)) -lt 3000 ]; do setsid env -i sleep 70 & sleep 0.01; done`, "--grace", "100ms")
		cmd.Stdout = theirs
		wrapper := m.Start(cmd)
		rig.Check(t, theirs.Close())
		printed := readPIDs(t, output)
		printed.next()
		wrapper.Kill()
		if _, err := io.ReadAll(printed.lines); err != nil {
			t.Errorf("a process still holds the output: %v", err)
		}
		m.awaitNothingLeft()
	})
}

func TestNestedRunGoesWithItsParentAndNotItsNeighbour(t *testing.T) {
	inEachContainment(t, func(t *testing.T, m machine) {
		rig.Check(t, os.Chmod(m.Write("inner.sh", escapee+"; echo $$; exec sleep 120"), 0o644))
		nested := func() *world.Process {
			return m.wrap("reaper run --quiet --grace 50ms -- sh inner.sh & wait", "--grace", "50ms")
		}
		one, other := nested(), nested()
		ofOne, ofOther := m.printed(one, 2), m.printed(other, 2)
		one.Kill()
		awaitGone(t, ofOne...)
		expectAlive(t, ofOther...)
		other.Signal(syscall.SIGTERM)
		if result := other.Wait(); result.Code != 143 || result.Stderr != "" {
			t.Errorf("got %+v", result)
		}
		awaitGone(t, ofOther...)
		m.awaitNothingLeft()
	})
}

func TestOutputOfTheGracePeriodIsKept(t *testing.T) {
	inEachContainment(t, func(t *testing.T, m machine) {
		const script = `(trap 'sleep 0.1; echo cleaned; exit' TERM; : >ready; while :; do sleep 0.01; done) 2>&- &
			until [ -e ready ]; do sleep 0.01; done; rm ready`
		// The grace is longer than the test's patience, so it must end when the tree is empty.
		expectResult(t, m.wrap(script, "--grace", "1h").Wait(), world.Result{Stdout: "cleaned\n"})
		expectResult(t, m.wrap(script, "--grace", "1h", "--idle-timeout", "1h").Wait(), world.Result{Stdout: "cleaned\n"})
	})
}

func TestTreeIsInTheLedgerWhenItStarts(t *testing.T) {
	t.Parallel()
	result := newMachine(t).wrap(`cat "$REAPER_CACHE_DIR/plugin-runs/$REAPER_RUN.sandboxes" && [ "$REAPER_LABEL" = "reaper.run=$REAPER_RUN" ]`).Wait()
	if result.Code != 0 || !strings.HasPrefix(result.Stdout, "sh-") {
		t.Errorf("got %+v", result)
	}
}

func TestOwnerPIDEndsTheRun(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	owner := m.Sleeper()
	flags := []string{"--owner-pid", strconv.Itoa(owner.PID), "--grace", "50ms"}
	wrapper := m.wrap(escapee+"; exec sleep 120", flags...)
	escaped := m.printed(wrapper, 1)
	owner.Kill()
	if result := wrapper.Wait(); result.Code != 143 || result.Stderr != "" {
		t.Errorf("got %+v", result)
	}
	awaitGone(t, escaped...)
	if result := m.wrap("echo ran", flags...).Wait(); result.Code != 125 || result.Stdout != "" {
		t.Errorf("with a dead owner: %+v", result)
	}
	m.awaitNothingLeft()
}

func TestJoinedRunOutlastsItsSteps(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	files := m.Files("files")
	id := m.Reaper("begin", "--deadline", "10m")
	step := m.wrap(`sleep 120 & echo $!`, "--run", id, "-b", "files", "--no-capture").Wait()
	awaitPrintedGone(t, step.Stdout)
	putLabelled(t, files, "db", id)
	expectResult(t, m.wrap("echo $REAPER_RUN", "--run", id).Wait(), world.Result{Stdout: id + "\n"})
	if late := m.wrap("sleep 120", "--run", id, "--deadline", "200ms").Wait(); late.Code != 124 {
		t.Errorf("a step with a deadline gave %+v", late)
	}
	if left := traces(m.Cache, true); len(left) > 0 || !files.Has("db") {
		t.Fatalf("between steps, the run lists %q, and db exists: %t", left, files.Has("db"))
	}

	last := m.wrap("echo $$; exec sleep 120", "--run", id)
	m.printed(last, 1)
	m.Reaper("end", id)
	if result := last.Wait(); result.Code != 143 || files.Has("db") {
		t.Errorf("after the end: %+v, and db exists: %t", result, files.Has("db"))
	}
	if result := m.wrap("echo ran", "--run", id).Wait(); result.Code != 125 || result.Stdout != "" {
		t.Errorf("in an ended run: %+v", result)
	}
	m.awaitNothingLeft()
}

func TestAsPID1ItCollectsOrphansAndPassesSignalsOn(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	if err := exec.Command("unshare", "-pf", "--mount-proc", "true").Run(); err != nil {
		rig.Missing(t, "cannot make a PID namespace: "+err.Error())
	}
	// A zombie keeps its folder in /proc until it is collected.
	const script = `orphan=$(sleep 0.05 >&- & echo $!); while [ -e /proc/$orphan ]; do sleep 0.01; done
		trap 'exit 7' TERM; echo collected; sleep 120 & wait`
	outer := m.start("unshare", "-pf", "--mount-proc", "--kill-child", m.program, "run", "--quiet", "sh", "-c", script)
	outer.Await("the orphan is collected", func() bool { return outer.Output().Stdout != "" })
	for _, resident := range m.Find(m.program + " run") {
		process, _ := os.FindProcess(resident.PID)
		if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", resident.PID)); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", outer.PID)) {
			rig.Check(t, process.Signal(syscall.SIGTERM))
		}
	}
	expectResult(t, outer.Wait(), world.Result{Stdout: "collected\n", Code: 7})
	m.awaitNothingLeft()
}

func TestDemo(t *testing.T) {
	t.Parallel()
	m := unprivileged(t)
	m.copyIn("internal/demo")
	m.copyIn("cmd/reaper-plugin-process")
	result := m.start("./demo", ".").Wait()
	if result.Code != 0 || strings.Count(result.Stdout, "is gone") != 2 || m.Exists("cache/owners") {
		t.Errorf("exit status %d:\n%s%s", result.Code, result.Stdout, result.Stderr)
	}
	m.awaitNothingLeft()
}
