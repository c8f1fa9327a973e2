//go:build linux

package testcontainers

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
)

func TestASuiteOutlivesItsService(t *testing.T) {
	u, service := newUser(t).serve()
	living, dying := u.start(goClient, "container:before"), u.ownSession().start(goClient, "container:dying")
	service.Kill()
	u.KillWatchdogs() // As when the service's whole unit is killed.
	dying.Kill()
	u.expect("container -before", "container -dying")

	_, service = u.serve()
	living.take("volume:after")
	u.awaitRuns(1)
	u.expect("container -before", "container -after", "volume -after")

	service.Signal(syscall.SIGTERM)
	if result := service.Wait(); result.Code != 0 || u.Exists(socketName) {
		t.Errorf("the socket is there: %t; %+v", u.Exists(socketName), result)
	}
	u.Reaper("sweep")
	u.expect("container -before", "container -after", "volume -after")
	living.Kill()
	u.Reaper("sweep")
	u.expect()
}

func TestAWatchdogEndsASessionWhileTheServiceIsDown(t *testing.T) {
	u, service := newUser(t).serve()
	s := u.start(goClient, "container:db")
	service.Kill()
	s.Kill()
	u.awaitRuns(0)
	u.expect()
}

func TestTheServiceReplacesItsPlugin(t *testing.T) {
	u, _ := newUser(t).serve()
	s := u.start(goClient, "container:before")
	for _, plugin := range u.Find("reaper-plugin-docker") {
		plugin.Kill()
	}
	rig.Eventually(t, "the socket answers", func() bool { return u.Start(u.Command("docker", "version")).Wait().Code == 0 })
	s.take("container:after")
	s.exit()
	u.awaitRuns(0)
	u.expect()
}

func TestTheServiceWaitsForItsEngine(t *testing.T) {
	u := newUser(t)
	link := u.Dir + "/engine.sock"
	service := u.Start(u.Command("reaper", "serve", "--listen", "off", "--docker-socket", u.socket, "--docker-engine", link))
	service.Await("it has tried the engine", func() bool { return strings.Contains(service.Output().Stderr, "will try again") })
	u = u.with("DOCKER_HOST=unix://" + u.socket)
	if result := u.Start(u.Command("docker", "ps")).Wait(); result.Code == 0 {
		t.Errorf("a client is not turned away: %+v", result)
	}
	rig.Check(t, unix.Symlink(u.engine.Socket, link))
	rig.Eventually(t, "the socket answers", func() bool { return u.Start(u.Command("docker", "ps")).Wait().Code == 0 })
}

func TestAFailedSessionIsKept(t *testing.T) {
	u, _ := newUser(t).serve("--keep-on-failure", "1h")
	failing, passing := u.start(goClient, "container:failed"), u.ownSession().start(goClient, "container:passed")
	unkept := u.ownSession().with("REAPER_KEEP_ON_FAILURE=0").start(goClient, "container:unkept")
	fmt.Fprintln(failing.input, "exit:3")
	passing.exit()
	unkept.Kill()
	want := []string{"container -failed"}
	if !tellsExitStatus(t) {
		want = append(want, "container -passed")
	}
	var keepers []core.RunStatus
	rig.Eventually(t, "only keepers are left", func() bool {
		if why := u.Reaper("why", u.name+"-failed"); strings.Contains(why, "keeps what") && strings.Contains(why, "reaper sweep") {
			t.Fatalf("a sweep is advised for what is kept:\n%s", why)
		}
		keepers = u.runs()
		return !slices.ContainsFunc(keepers, func(run core.RunStatus) bool { return run.KeptFor == "" })
	})
	u.expect(want...)
	for _, keeper := range keepers {
		u.Reaper("end", keeper.Name)
	}
	u.expect()
}

// tellsExitStatus reports whether this kernel tells a stranger how a process has ended.
func tellsExitStatus(t *testing.T) bool {
	cmd := exec.Command("true")
	rig.Check(t, cmd.Start())
	pidfd, err := unix.PidfdOpen(cmd.Process.Pid, 0)
	rig.Check(t, cmd.Wait())
	if err != nil {
		return false
	}
	defer unix.Close(pidfd)
	return unix.IoctlPidfdInfo(pidfd, &unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}) == nil
}

func TestASessionThatIsEndedBeginsAgain(t *testing.T) {
	u, _ := newUser(t).serve()
	s := u.start(goClient, "container:before")
	u.Reaper("end", u.runs()[0].Name)
	u.expect()
	s.take("container:after")
	u.Reaper("sweep")
	u.expect("container -after")
	s.exit()
	u.awaitRuns(0)
	u.expect()
}

func TestTheWrapperNestsWithTheService(t *testing.T) {
	u := newUser(t)
	_, service := u.serve()
	u.Write("home/.testcontainers.properties", "tc.host=unix://"+u.socket+"\n")
	doctor := u.Reaper("doctor", "-b", "docker")
	if !strings.Contains(doctor, "Java, Go, Python will find") || !strings.Contains(doctor, "Node, .NET will not find") || strings.Contains(doctor, "escapes") {
		t.Errorf("doctor says:\n%s", doctor)
	}

	// Go follows tc.host, and Node DOCKER_HOST.
	s := u.startWrapped(goClient, []string{"--keep-on-failure", "1h"}, "volume:go")
	if result := s.exit(); strings.Contains(result.Stderr, "escapes") || !strings.Contains(result.Stderr, "removed 1 container") {
		t.Errorf("%+v", result)
	}
	u.expect()
	u.startWrapped(nodeClient, nil, "container:node").exit()
	u.expect()

	// A wrapper that does not capture has the session as its child.
	s = u.startLine(append([]string{"reaper", "run", "--"}, confined(append(goClient(u), "container:child")...)...))
	if runs := u.runs(); len(runs) != 2 || runs[1].Parent != runs[0].ID {
		t.Errorf("want a session within the wrapper's run, got %+v", runs)
	}
	s.exit()
	u.awaitRuns(0)
	u.expect()

	// A run that is pointed at the service goes to the engine behind it.
	service.Kill()
	u.with("DOCKER_HOST=unix://"+u.socket).Reaper("run", "-b", "docker", "--", "docker", "create", "--name", u.name+"-direct", dockerrig.Image)
	u.expect()
}

func TestSystemdCanActivateTheService(t *testing.T) {
	u := newUser(t)
	dockerrig.NeedClients(t, "systemd-socket-activate")
	line := []string{"--listen", u.socket}
	for _, variable := range u.Env {
		line = append(line, "--setenv", variable)
	}
	line = append(line, rig.Build(t, "cmd/reaper"), "serve", "--listen", "off", "--docker-socket", u.socket)
	service := u.Start(u.Command("systemd-socket-activate", line...))
	service.Await("the socket is there", func() bool { return u.Exists(socketName) })
	u = u.with("DOCKER_HOST=unix://" + u.socket)
	s := u.start(goClient, "container:db")
	service.Signal(syscall.SIGTERM)
	if result := service.Wait(); result.Code != 0 || !u.Exists(socketName) {
		t.Errorf("the socket, which is systemd's, is there: %t; %+v", u.Exists(socketName), result)
	}
	// No watchdog has inherited the socket, where clients would wait for ever.
	if result := u.Start(u.Command("docker", "ps")).Wait(); result.Code == 0 {
		t.Errorf("%+v", result)
	}
	s.exit()
	u.awaitRuns(0)
	u.expect()
}

func TestServeRefusesASocketThatIsNotItsToTake(t *testing.T) {
	u := newUser(t)
	for want, flags := range map[string][]string{
		"is no socket":      {"--docker-socket", u.Write("notes", "mine")},
		"is in use":         {"--docker-socket", u.engine.Socket, "--docker-engine", "unix:///none"},
		"its own engine":    {"--docker-socket", u.engine.Socket},
		"at most 103 bytes": {"--docker-socket", strings.Repeat("a", 200)},
		"--dry-run":         {"--docker-socket", u.socket, "--dry-run"},
		"give --docker":     {"--keep-on-failure", "1m"},
	} {
		if result := u.Try(append([]string{"serve", "--listen", "off"}, flags...)...); result.Code == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%q: want %q, got %+v", flags, want, result)
		}
	}
	u.shell("docker version; grep mine notes")
}
