//go:build unix

package service

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/tcprops"
	"github.com/reaper/reaper/internal/test/rig"
)

const address = "unix:///run/user/1000/my reaper/docker.sock"

func apply(t *testing.T, plan func(string) (edit, error)) {
	t.Helper()
	change, err := plan(address)
	rig.Check(t, err)
	rig.Check(t, change.apply())
}

func TestSettingsComeBackByteForByte(t *testing.T) {
	for _, own := range []string{"", "a=b", "a=b\r\n\r\n", "\ufeffa=b\n", "#f\xfcr Java\na=\\\n  b", "#tc.host=" + address + "\n"} {
		t.Setenv("HOME", t.TempDir())
		target := filepath.Join(t.TempDir(), "dotfile")
		rig.Check(t, os.WriteFile(target, []byte(own), 0o640))
		rig.Check(t, os.Symlink(target, tcprops.Path()))
		before, err := tcprops.Parse([]byte(own))
		rig.Check(t, err)
		apply(t, pointAt)
		apply(t, pointAt)
		if after := tcprops.Read(); after[tcprops.HostKey] != address || after[tcprops.DockerKey] != address || after["a"] != before["a"] {
			t.Errorf("%q reads as %q", own, after)
		}
		apply(t, pointAway)
		content, _ := os.ReadFile(target)
		if info, err := os.Stat(tcprops.Path()); err != nil || string(content) != own || info.Mode().Perm() != 0o640 {
			t.Errorf("%q came back as %q, %v, %v", own, content, info, err)
		}
	}
}

func TestOnlyReapersLinesAreTakenOut(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	apply(t, pointAt)
	apply(t, pointAway)
	if _, err := os.Stat(tcprops.Path()); err == nil {
		t.Error("reaper's own file stays")
	}
	// As Java saves it, after the user has changed one key.
	const kept = "#Modified by Testcontainers\ndocker.host=tcp\\://mine\n"
	rig.Check(t, os.WriteFile(tcprops.Path(), []byte(kept+`tc.host=unix\:///run/user/1000/my reaper/docker.sock`+"\n"), 0o600))
	apply(t, pointAway)
	if content, _ := os.ReadFile(tcprops.Path()); string(content) != kept {
		t.Errorf("got %q", content)
	}
}

func TestSettingsThatNameAnEngineOrCannotBeReadAreLeft(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	for _, own := range []string{"tc.host=tcp://mine", "docker.host : tcp://mine", "tc.host=", "\xff\xfea\x00=\x00b\x00", "a=\\u12"} {
		rig.Check(t, os.WriteFile(tcprops.Path(), []byte(own), 0o600))
		if change, err := pointAt(address); err == nil {
			t.Errorf("%q would become %q", own, change.content)
		}
	}
}

var oddCommand = []string{"/opt/my $tools/reaper", "serve", "--cache-dir", `/a "b" 100% $HOME <c> & \d`}

func TestAUnitKeepsWordsAsTheyAre(t *testing.T) {
	const want = `ExecStart="/opt/my $tools/reaper" serve --cache-dir "/a \"b\" 100%% $$HOME <c> & \\d"` + "\n"
	if unit := systemd("/home/me").files(oddCommand)[1].Content; !strings.Contains(unit, want) {
		t.Errorf("got:\n%s", unit)
	}
	if _, err := systemd("/home/me").Plan([]string{"reaper", "a\nExecStartPre=b"}); err == nil {
		t.Error("a line break is taken")
	}
}

func TestAnAgentKeepsWordsAsTheyAre(t *testing.T) {
	var agent struct {
		Words []string `xml:"dict>array>string"`
	}
	rig.Check(t, xml.Unmarshal([]byte(launchd("/Users/me & you").files(oddCommand)[0].Content), &agent))
	if !slices.Equal(agent.Words, oddCommand) {
		t.Errorf("got %q", agent.Words)
	}
}
