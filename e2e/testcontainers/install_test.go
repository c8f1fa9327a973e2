//go:build linux

package testcontainers

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
)

const (
	units    = "home/.config/systemd/user/"
	settings = "home/.testcontainers.properties"
)

// withSystemctl has a double that only notes its calls, since no init system runs here.
func (u user) withSystemctl(status string) user {
	rig.Check(u.t, os.Chmod(u.Write("bin/systemctl", "#!/bin/sh\necho \"$*\" >>"+u.Dir+"/calls; echo no bus >&2; exit "+status), 0o700))
	u.socket = filepath.Join(u.Dir, "run", "reaper", "docker.sock")
	return u.with("XDG_RUNTIME_DIR="+u.Dir+"/run", "PATH="+u.Dir+"/bin:"+os.Getenv("PATH"), "REAPER_CACHE_DIR="+u.Dir+`/a "cache" of 100% $HOME`)
}

func (u user) read(path string) string {
	content, _ := os.ReadFile(filepath.Join(u.Dir, path))
	return string(content)
}

func TestInstallAndUninstall(t *testing.T) {
	u := newUser(t).withSystemctl("0")
	dockerrig.NeedClients(t, "systemd-analyze")
	const own = "testcontainers.reuse.enable=true"
	u.Write(settings, own)
	shown := u.Reaper("service", "install", "--dry-run")
	if u.Exists(units) || u.Exists("calls") || u.read(settings) != own {
		t.Fatal("a dry run has written")
	}
	if result := u.Try("service", "status"); result.Code != 1 || !strings.Contains(result.Stdout, "reaper service install") {
		t.Errorf("%+v", result)
	}

	u.Reaper("service", "install")
	written := u.read(units+"reaper.socket") + u.read(units+"reaper.service") + strings.TrimSuffix(u.read(settings), own)
	for line := range strings.Lines(written) {
		if !strings.Contains(shown, strings.TrimSpace(line)) {
			t.Errorf("%q was not shown in:\n%s", line, shown)
		}
	}
	if said := u.shell("mkdir -p run; systemd-analyze --user verify " + units + "reaper.socket " + units + "reaper.service 2>&1"); said != "" {
		t.Errorf("systemd-analyze says: %s", said)
	}
	if !strings.Contains(u.read("calls"), "--user restart reaper.service") {
		t.Errorf("systemctl got: %s", u.read("calls"))
	}

	// With the settings alone, a client finds the service.
	_, service := u.serve()
	s := u.start(goClient, "container:db")
	if status := u.Reaper("service", "status"); !strings.Contains(status, "reaper.socket") || !strings.Contains(status, settings) {
		t.Errorf("the status:\n%s", status)
	}
	service.Kill()
	u.Reaper("service", "uninstall")
	if left, _ := os.ReadDir(filepath.Join(u.Dir, units)); len(left) > 0 || u.read(settings) != own || !strings.Contains(u.read("calls"), "disable --now") {
		t.Errorf("units: %v; settings: %q; calls: %s", left, u.read(settings), u.read("calls"))
	}
	u.expect("container -db")
	s.exit()
	rig.Eventually(t, "its watchdog has removed the container", func() bool { return len(u.engine.Named(t, u.name)) == 0 })
}

func TestInstallOverwritesNothing(t *testing.T) {
	u := newUser(t).withSystemctl("1")
	if result := u.Try("service", "install"); result.Code != 1 || !strings.Contains(result.Stderr, "no bus") || u.Exists(settings) {
		t.Errorf("clients are pointed at a service that has not started: %t; %+v", u.Exists(settings), result)
	}
	u.Reaper("service", "uninstall")

	u = u.withSystemctl("0")
	const own = "docker.host=unix\\:///mine.sock\n"
	u.Write(settings, own)
	if said := u.Reaper("service", "install"); u.read(settings) != own || !strings.Contains(said, "left as it is") {
		t.Errorf("settings: %q; it says:\n%s", u.read(settings), said)
	}
	u.Write(units+"reaper.service", "mine")
	result := u.Try("service", "install")
	u.Reaper("service", "uninstall")
	if result.Code != 1 || u.read(units+"reaper.service") != "mine" || u.read(settings) != own {
		t.Errorf("unit: %q; settings: %q; %+v", u.read(units+"reaper.service"), u.read(settings), result)
	}
}
