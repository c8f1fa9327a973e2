package process

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

func TestKillAfterEndsACommandThatIgnoresItsCancellation(t *testing.T) {
	inEachContainment(t, func(t *testing.T, m machine) {
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP} {
			wrapper := m.wrap(`trap "" TERM INT HUP; echo $$; exec sleep 120`, "--kill-after", "50ms", "--grace", "50ms")
			command := m.printed(wrapper, 1)
			wrapper.Signal(signal)
			if got := wrapper.Wait(); got.Code != 137 || got.Stderr != "" {
				t.Errorf("after %s: %+v", signal, got)
			}
			awaitGone(t, command...)
		}
		for signal, killAfter := range map[syscall.Signal]string{syscall.SIGUSR1: "1ms", syscall.SIGTERM: "1h"} {
			wrapper := m.wrap(`trap 'sleep 0.2 && exit 5' USR1 TERM; sleep 120 & echo $!; wait`, "--kill-after", killAfter, "--grace", "0")
			m.printed(wrapper, 1)
			wrapper.Signal(signal)
			if got := wrapper.Wait(); got.Code != 5 {
				t.Errorf("after %s, with %s to go: %+v", signal, killAfter, got)
			}
		}
		m.awaitNothingLeft()
	})
}

func TestWithParentEndsTheRunAndNoOther(t *testing.T) {
	inEachContainment(t, func(t *testing.T, m machine) {
		parent := m.start("sh", "-c", `reaper run --with-parent sh -c 'echo $$; exec sleep 120' & exec sleep 120`)
		other := m.start("sh", "-c", `reaper run sh -c 'echo $$; exec sleep 120' & exec sleep 120`)
		bound, unbound := m.printed(parent, 1), m.printed(other, 1)
		other.Kill()
		expectAlive(t, bound...)
		parent.Kill()
		awaitGone(t, bound...)
		expectAlive(t, unbound...)
	})
}

func TestWithParentRunsNothingIfItHasNoParentToWatch(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	orphan := m.start("sh", "-c", `(until [ -e go ]; do sleep 0.01; done; exec reaper run --with-parent echo ran) &`)
	expectResult(t, orphan.Wait(), world.Result{})
	m.Write("go", "")
	rig.Eventually(t, "it has answered", func() bool { return orphan.Output() != world.Result{} })
	if got := orphan.Output(); got.Stdout != "" || !strings.Contains(got.Stderr, "parent") {
		t.Errorf("as an orphan: %+v", got)
	}
	if err := exec.Command("unshare", "-pf", "--mount-proc", "true").Run(); err != nil {
		rig.Missing(t, "cannot make a PID namespace: "+err.Error())
	}
	if got := m.start("unshare", "-pf", "--mount-proc", m.program, "run", "--with-parent", "echo", "ran").Wait(); got.Code != 2 || got.Stdout != "" {
		t.Errorf("as PID 1: %+v", got)
	}
}
