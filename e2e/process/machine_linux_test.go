package process

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

// escapee prints its pid, after it has done all that a process can do to get away.
const escapee = `(setsid env -i /bin/sh -c 'trap "" TERM; echo $$; exec sleep 120' &)`

// machine is a world, and the user who works in it.
type machine struct {
	*world.World
	t       testing.TB
	program string
	user    *syscall.Credential
}

func newMachine(t testing.TB) machine {
	return machine{World: world.New(t, "process"), t: t, program: rig.Build(t, "cmd/reaper")}
}

func withCgroups(t testing.TB) machine {
	m := newMachine(t)
	if !strings.Contains(m.Reaper("doctor"), "containment: cgroup v2") {
		rig.Missing(t, "this user cannot make cgroups")
	}
	return m
}

func unprivileged(t testing.TB) machine {
	const nobody = 65534
	m := newMachine(t)
	if m.program = m.copyIn("cmd/reaper"); os.Getuid() != 0 {
		m.World = m.With("REAPER_CGROUPS=off")
		return m
	}
	m.user = &syscall.Credential{Uid: nobody, Gid: nobody}
	rig.Check(t, os.Chown(m.Dir, nobody, nobody))
	m.World = m.With("PATH="+m.Dir+":/usr/bin:/bin", "REAPER_PLUGINS_DIR=")
	if doctor := m.start(m.program, "doctor", "-b", "process").Wait(); !strings.Contains(doctor.Stdout, "containment: subreaper") {
		t.Fatalf("an unprivileged user's doctor says %+v", doctor)
	}
	return m
}

// copyIn puts an executable in the world, since the checkout may lie where only root can read.
func (m machine) copyIn(pkg string) string {
	built := rig.Build(m.t, pkg)
	path := filepath.Join(m.Dir, filepath.Base(built))
	rig.Check(m.t, exec.Command("install", "-m", "755", built, path).Run())
	return path
}

func inEachContainment(t *testing.T, test func(*testing.T, machine)) {
	t.Parallel()
	for name, open := range map[string]func(testing.TB) machine{"cgroup": withCgroups, "unprivileged": unprivileged} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

func (m machine) command(program string, args ...string) *exec.Cmd {
	cmd := m.Command(program, args...)
	// With no terminal, wherever the tests are run.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: m.user}
	return cmd
}

func (m machine) start(program string, args ...string) *world.Process {
	return m.Start(m.command(program, args...))
}

func (m machine) wrapper(script string, flags ...string) *exec.Cmd {
	return m.command(m.program, append(append([]string{"run", "--quiet"}, flags...), "--", "sh", "-c", script)...)
}

func (m machine) wrap(script string, flags ...string) *world.Process {
	return m.Start(m.wrapper(script, flags...))
}

// printed waits for a process to print some pids, and nothing else.
func (m machine) printed(p *world.Process, count int) (ids []proc.Identity) {
	m.t.Helper()
	rig.Eventually(m.t, "it has printed its pids", func() bool { return strings.Count(p.Output().Stdout, "\n") >= count })
	for _, pid := range strings.Fields(p.Output().Stdout)[:count] {
		ids = append(ids, identify(m.t, pid))
	}
	return ids
}

func (m machine) awaitNothingLeft() {
	m.t.Helper()
	m.AwaitNothingLeft()
	if left := traces(m.Cache, false); len(left) > 0 {
		m.t.Errorf("the cache folder holds %q", left)
	}
}

func expectResult(t testing.TB, got, want world.Result) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}
