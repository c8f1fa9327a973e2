package process_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/conformance"
	"github.com/reaper/reaper/sdk/plugin"
)

// As a fixture, the test binary signs in under its tree's id, and waits to be removed.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != "fixture" {
		os.Exit(m.Run())
	}
	trees := strings.Split(os.Getenv("REAPER_TREES"), ",")
	self, _ := proc.Self()
	signature, _ := json.Marshal(self)
	if err := os.WriteFile(filepath.Join(os.Args[2], trees[len(trees)-1]), signature, 0o600); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	time.Sleep(5 * rig.Patience)
}

// witness asks the system about the tree's process. A tree without one exists only as a record.
func witness(dir string, ref sdk.Ref) (bool, error) {
	var fixture proc.Identity
	if signature, _ := os.ReadFile(filepath.Join(dir, ref.ID)); json.Unmarshal(signature, &fixture) == nil {
		return fixture.Check() == nil, nil
	}
	records, err := filepath.Glob(filepath.Join(dir, "cache", "reaper", "trees", "*"))
	name, _ := json.Marshal(ref.Name)
	for _, path := range records {
		if record, _ := os.ReadFile(path); bytes.Contains(record, name) {
			return true, nil
		}
	}
	return false, err
}

func TestConformance(t *testing.T) {
	settings, cases := []string{"on", "off"}, regexp.MustCompile("")
	if runtime.GOOS == "windows" {
		// The suite's commands need a POSIX shell.
		settings, cases = settings[1:], regexp.MustCompile("^(open|remove|list|names|errors|calls|host|create)/")
	}
	for _, cgroups := range settings {
		t.Run("cgroups "+cgroups, func(t *testing.T) {
			t.Parallel()
			dir := rig.TempDir(t)
			self, err := os.Executable()
			rig.Check(t, err)
			conformance.Test(t, conformance.Config{
				Plugin: plugin.Config{
					Path: rig.Build(t, "cmd/reaper-plugin-process"),
					Env:  append(rig.Env(dir), "REAPER_CGROUPS="+cgroups),
					Open: sdk.OpenRequest{CacheDir: filepath.Join(dir, "cache")},
				},
				Command:     []string{self, "fixture", dir},
				Witness:     func(_ context.Context, ref sdk.Ref) (bool, error) { return witness(dir, ref) },
				JournalSize: map[string]int64{"on": 1 << 20}[cgroups], // Once at full size is enough.
				Match:       cases,
				Unreachable: "another-host",
				Unsupported: map[conformance.Feature]string{
					conformance.SetDeadline: "no server stands behind a process",
					conformance.Capture:     "a tree holds whatever it starts",
					conformance.Paused:      "a tree has no paused state",
				},
			})
		})
	}
}
