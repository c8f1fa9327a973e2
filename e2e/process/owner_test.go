package process

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/test/rig"
)

func init() {
	// It embeds reaper, and is its own watchdog.
	roles["own"] = func(args []string) error {
		ctx := context.Background()
		engine, err := core.Open(ctx, core.Options{})
		if err != nil {
			return err
		}
		run, err := engine.Begin(ctx, core.BeginOptions{})
		if err != nil {
			return err
		}
		cmd := run.Command(ctx, args[0], args[1:]...)
		cmd.Stdout = os.Stdout
		return cmd.Run()
	}
}

// startOwner runs a wrapper around a family, and returns the way to kill the wrapper alone.
func startOwner(t *testing.T, env []string, wrapper ...string) (family []proc.Identity, kill func()) {
	t.Helper()
	if runtime.GOOS == "windows" {
		wrapper = append(wrapper, "cmd.exe", "/c")
	}
	owner := exec.Command(wrapper[0], append(wrapper[1:], puppet("leave+sleep")...)...)
	output, theirs, err := os.Pipe()
	rig.Check(t, err)
	defer theirs.Close()
	owner.Env, owner.Stdout = env, theirs
	rig.Check(t, owner.Start())
	kill = func() { _, _ = owner.Process.Kill(), owner.Wait() }
	t.Cleanup(kill)
	printed := readPIDs(t, output)
	return []proc.Identity{printed.next(), printed.next()}, kill
}

func TestWatchdogReapsAKilledOwnersTreeAndSparesAnothers(t *testing.T) {
	t.Parallel()
	dir := rig.TempDir(t)
	ofCommand, killCommand := startOwner(t, rig.Env(dir), rig.Build(t, "cmd/reaper"), "run", "--")
	ofEmbedder, killEmbedder := startOwner(t, rig.Env(dir), puppet("own")...)

	killCommand()
	awaitGone(t, ofCommand...)
	expectAlive(t, ofEmbedder...)
	killEmbedder()
	awaitGone(t, ofEmbedder...)
	rig.Eventually(t, "the ledger is empty", func() bool { return len(traces(filepath.Join(dir, "cache"), false)) == 0 })
}

func TestSweepReapsThroughThePluginOnlyOnceTheOwnerIsDead(t *testing.T) {
	t.Parallel()
	dir := rig.TempDir(t)
	env, reaper := append(rig.Env(dir), "REAPER_MODE=sweep"), rig.Build(t, "cmd/reaper")
	sweep := func(want string) {
		t.Helper()
		cmd := exec.Command(reaper, "sweep", "--json", "--plugins-dir", filepath.Dir(rig.Build(t, "cmd/reaper-plugin-process")))
		cmd.Env = env
		if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), want) {
			t.Fatalf("the sweep gave %v and %s, want %s", err, output, want)
		}
	}
	family, kill := startOwner(t, env, reaper, "run", "--")
	sweep("owner-alive")
	expectAlive(t, family...)
	kill()
	sweep("owner-dead")
	awaitGone(t, family...)
	if left := traces(filepath.Join(dir, "cache"), false); len(left) > 0 {
		t.Errorf("the sweep left %q", left)
	}
}
