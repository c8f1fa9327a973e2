//go:build linux

package contain

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func inEachContainment(t *testing.T, test func(*scene)) {
	t.Run("cgroup", func(t *testing.T) {
		if _, err := cgroupForTrees(); err != nil {
			rig.Missing(t, "no cgroup: "+err.Error())
		}
		test(newScene(t))
	})
	t.Run("subreaper", func(t *testing.T) { test(withoutCgroups(t)) })
}

func withoutCgroups(t *testing.T) *scene {
	t.Setenv(cgroupSwitch, "off")
	return newScene(t)
}

func (s *scene) record(name string) *record {
	s.Helper()
	var r *record
	rig.Eventually(s, "the first process is on record", func() bool {
		r, _ = storeIn(s.cacheDir).find(name)
		return r != nil && r.Root.PID != 0
	})
	return r
}

const escapee = `(setsid env -i /bin/sh -c 'trap "" TERM; echo $$; exec sleep 120' &)`

func TestEscapeeDiesAfterItsOwnerAndANamesakeStays(t *testing.T) {
	inEachContainment(t, func(s *scene) {
		s.spawn("sh", "-c", escapee)
		namesake := s.next()
		owner := s.spawn(puppet("own", s.cacheDir, "sh", "-c", escapee)...)
		s.next()
		escaped := s.next()
		r := s.record("owned")
		if cgroup(r.Cgroup).exists() == (r.Keeper.PID != 0) || (r.Cgroup == "") != (os.Getenv(cgroupSwitch) == "off") {
			s.Errorf("wrong containment: %+v", r)
		}
		_, _ = owner.Process.Kill(), owner.Wait()
		s.wantAlive(escaped)

		s.remove("owned")
		s.wantGone(escaped)
		s.wantAlive(namesake)
		if cgroup(r.Cgroup).exists() || keeperRuns(r) {
			s.Error("the containment stayed")
		}
	})
}

func TestTreeThatForksWhileItIsKilled(t *testing.T) {
	scripts := map[string]string{
		"every 10 ms": `trap "" TERM; echo; i=0; while [ $((i+=1)) -lt 3000 ]; do setsid env -i sleep 60 & sleep 0.01; done`,
		"in a chain":  `trap "" TERM; hop() { [ $1 -lt 900 ] && { sleep 0.001; hop $(($1+1)) & exit; }; exec sleep 60; }; echo; hop 0`,
	}
	inEachContainment(t, func(s *scene) {
		for name, script := range scripts {
			s := newScene(s.T)
			s.start(name, 100*time.Millisecond, "sh", "-c", script)
			s.line()
			s.remove(name)
			// Every process of the tree held this pipe.
			rig.Check(s, s.output.Close())
			if rest, err := s.lines.ReadString('\n'); err == nil || errors.Is(err, os.ErrClosed) {
				s.Errorf("%s: a process stayed: %q, %v", name, rest, err)
			}
		}
	})
}

func TestGroupAndMarkerServeWhenTheKeeperIsKilledToo(t *testing.T) {
	s := withoutCgroups(t)
	s.start("tree", time.Minute, "sh", "-c",
		`(setsid sh -c 'echo $$; exec sleep 120' &); (env -i /bin/sh -c 'echo $$; exec sleep 120' &); echo $$; exec sleep 120`)
	members := []proc.Identity{s.next(), s.next(), s.next()}
	s.spawn(puppet("sleep")...)
	bystander := s.next()
	keeper := s.record("tree").Keeper
	kill(keeper)
	s.wantGone(keeper)

	s.remove("tree")
	s.wantGone(members...)
	s.wantAlive(bystander)
}

func TestTermComesOnceAndCleaningUpIsLeftAlone(t *testing.T) {
	inEachContainment(t, func(s *scene) {
		proceed := filepath.Join(s.cacheDir, "proceed")
		s.start("tree", time.Minute, "sh", "-c",
			`trap 'echo term; sh -c "until [ -e $0 ]; do sleep 0.01; done; sleep 0.1 && echo cleaned"; exit' TERM; echo $$; kill -STOP $$`, proceed)
		root := s.next()
		rig.Eventually(s, "it has stopped", func() bool { p, _ := lookUp(root.PID); return p.stopped })

		ctx, interrupt := context.WithCancel(s.Context())
		first := make(chan error)
		go func() { first <- s.backend.RemoveByName(ctx, sdk.Ref{Kind: sdk.Sandbox, Name: "tree"}) }()
		if line := s.line(); line != "term" {
			s.Fatalf("got %q", line)
		}
		interrupt()
		if err := <-first; !errors.Is(err, context.Canceled) || len(s.list()) != 1 {
			s.Fatalf("an interrupted removal gave %v", err)
		}
		rig.Check(s, os.WriteFile(proceed, nil, 0o600))
		s.remove("tree")
		rig.Check(s, s.output.Close())
		if line := s.line(); line != "cleaned" {
			s.Errorf("got %q", line)
		}
	})
}

func TestNestedTreeGoesWithItsParent(t *testing.T) {
	inEachContainment(t, func(s *scene) {
		s.start("outer", 100*time.Millisecond, puppet("own", s.cacheDir, "sh", "-c", escapee)...)
		owner, escaped := s.next(), s.next()
		inner := s.record("owned")
		s.remove("outer")
		s.wantGone(owner, escaped)
		if cgroup(inner.Cgroup).exists() {
			s.Error("the inner cgroup stayed")
		}
		s.remove("owned")
	})
}

func TestTreeOfADetachedProcessIsItsOwn(t *testing.T) {
	inEachContainment(t, func(s *scene) {
		s.start("outer", time.Minute, puppet(append([]string{"detach"}, puppet("own", s.cacheDir, "sh", "-c", escapee)...)...)...)
		owner, escaped := s.next(), s.next()
		s.remove("outer")
		s.wantAlive(owner, escaped)
		s.remove("owned")
		s.wantGone(escaped)
		s.wantAlive(owner)
	})
}

func TestExecReturnsWhileWhatItLeftHoldsTheOutput(t *testing.T) {
	s := newScene(t)
	_, stdout, _ := s.exec("sh", "-c", "sleep 120 & echo $!")
	s.wantAlive(s.identify(stdout))
}

// The test runs again in a PID namespace of its own, where it can choose the next pid.
func TestReusedPidsGetNoSignal(t *testing.T) {
	if os.Getpid() != 1 {
		if err := exec.Command("unshare", "-pf", "--mount-proc", "true").Run(); err != nil {
			rig.Missing(t, "cannot make a PID namespace: "+err.Error())
		}
		output, err := exec.Command("unshare", "-pf", "--mount-proc", puppet()[0], "-test.v", "-test.run=^"+t.Name()+"$").CombinedOutput()
		if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	stockThreads()
	inEachContainment(t, func(s *scene) {
		// Between TERM and KILL: the first process obeys, and another keeps the removal waiting.
		tree := s.start("slow", time.Minute, "sh", "-c", escapee+"; exec sleep 120")
		stubborn := s.next()
		// Until then its subshell could be left a zombie, which would keep the group's id in use.
		rig.Eventually(s, "the first process sleeps", func() bool { return programName(tree.PID()) == "sleep" })
		removed := make(chan error)
		go func() { removed <- s.backend.RemoveByName(s.Context(), sdk.Ref{Kind: sdk.Sandbox, Name: "slow"}) }()
		<-tree.Exited()
		bystander := s.usurp(tree.record.Root)
		hurried := s.record("slow")
		hurried.Grace = 0
		_, err := end(s.Context(), hurried, firsthand{})
		rig.Check(s, err)
		rig.Check(s, <-removed)
		s.wantGone(stubborn)
		s.wantAlive(bystander...)

		// Long afterwards: every recorded pid is a stranger's.
		tree = s.start("old", 0, "sleep", "120")
		old := s.record("old")
		rig.Check(s, idOf(old.Keeper).signal(syscall.SIGKILL))
		rig.Check(s, tree.Signal(syscall.SIGKILL))
		<-tree.Exited()
		bystander = s.usurp(old.Root)
		if old.Keeper.PID != 0 {
			bystander = append(bystander, s.usurp(old.Keeper)...)
		}
		s.remove("old")
		s.wantAlive(bystander...)
	})
}

// stockThreads leaves the runtime idle threads, since a new one could take the chosen pid for good.
func stockThreads() {
	const count = 32
	var locked, done sync.WaitGroup
	locked.Add(count)
	for range count {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	done.Wait()
}

// usurp gives a dead process's pid to a group leader, and returns it and its child.
func (s *scene) usurp(dead proc.Identity) []proc.Identity {
	s.Helper()
	var cmd *exec.Cmd
	rig.Eventually(s, "the pid is reused", func() bool {
		if p, err := lookUp(dead.PID); err == nil && p.ended {
			_, _ = syscall.Wait4(dead.PID, nil, syscall.WNOHANG, nil) // As PID 1, the test has adopted it.
		}
		if time.Since(dead.Started()) < 30*time.Millisecond {
			return false // No system runs through all its pids within one clock tick.
		}
		rig.Check(s, os.WriteFile("/proc/sys/kernel/ns_last_pid", []byte(strconv.Itoa(dead.PID-1)), 0))
		cmd = exec.Command("sh", "-c", fmt.Sprintf(`[ $$ = %d ] && { sleep 120 & echo $!; wait; }`, dead.PID))
		cmd.Stdout, cmd.SysProcAttr = s.output, &syscall.SysProcAttr{Setpgid: true}
		rig.Check(s, cmd.Start())
		return cmd.Process.Pid == dead.PID || cmd.Wait() == nil
	})
	return []proc.Identity{s.identify(strconv.Itoa(dead.PID)), s.next()}
}

func TestLocateCgroup(t *testing.T) {
	const hybrid = "1 2 0:3 / /sys/fs/cgroup/pids rw - cgroup cgroup rw\n4 2 0:5 / /sys/fs/cgroup/unified rw shared:1 - cgroup2 cgroup2 rw\n"
	const bound = "4 2 0:5 /docker/a /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"
	for _, c := range []struct{ membership, mounts, want string }{
		{"8:pids:/x\n0::/\n", hybrid, "/sys/fs/cgroup/unified"},
		{"0::/user.slice/a b\n", hybrid, "/sys/fs/cgroup/unified/user.slice/a b"},
		{"0::/docker/a/inner\n", bound, "/sys/fs/cgroup/inner"},
		{"0::/docker/ab\n", bound, ""},
		{"0::/../other\n", hybrid, ""},
		{"8:pids:/\n", hybrid, ""},
	} {
		if got := locateCgroup(c.membership, c.mounts); string(got) != c.want {
			t.Errorf("%q: got %q, want %q", c.membership, got, c.want)
		}
	}
}

func FuzzLocateCgroup(f *testing.F) {
	f.Add("0::/a\n", "4 2 0:5 / /c rw - cgroup2 cgroup2 rw\n")
	f.Fuzz(func(t *testing.T, membership, mounts string) {
		if got := locateCgroup(membership, mounts); got != "" && !filepath.IsAbs(string(got)) {
			t.Errorf("got %q", got)
		}
	})
}

func TestARecordThatIsLostAsItsTreeStartsMustBePutBack(t *testing.T) {
	for _, isPutBack := range []bool{true, false} {
		s := newScene(t)
		path, steps := RecordPath(s.cacheDir, "tree"), make(chan func() error, 2)
		steps <- func() error { return os.Rename(path, path+".away") }
		if isPutBack {
			steps <- func() error { return os.Rename(path+".away", path) }
		}
		spec := Spec{Name: "tree", CacheDir: s.cacheDir, Recorded: func() {
			if len(steps) > 0 {
				rig.Check(t, (<-steps)())
			}
		}}
		tree, err := Start(spec, Command{Path: "/bin/sleep", Args: []string{"sleep", "120"}})
		if (err == nil) != isPutBack {
			t.Errorf("put back: %t, but Start gave %v", isPutBack, err)
		}
		if err == nil {
			if s.record("tree").Root.PID != tree.PID() || tree.IsEmpty() {
				t.Error("the tree has ended, or its first process is not on record")
			}
			rig.Check(t, tree.End(t.Context()))
		}
	}
}
