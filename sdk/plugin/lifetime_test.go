package plugin_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin"
)

// startHost starts a host whose plugin is busy with order, and whose temporary folder is tmp.
func startHost(t testing.TB, dir, tmp, order string) *exec.Cmd {
	t.Helper()
	config := configFor("host", dir)
	host := exec.Command(config.Path, config.Args...)
	host.Env = append(config.Env, "HOST_REMOVES="+order, "TMPDIR="+tmp, "TMP="+tmp)
	rig.Check(t, host.Start())
	t.Cleanup(func() { kill(host) })
	awaitNote(t, dir, "waiting")
	return host
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}

func TestAPluginExitsWhenItsHostIsKilledInMidCall(t *testing.T) {
	for _, order := range []string{"wait", "hang"} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			dir, tmp := rig.TempDir(t), rig.TempDir(t)
			kill(startHost(t, dir, tmp, order))
			awaitExit(t, pidOf(t, dir, "plugin"))
			left, err := os.ReadDir(tmp)
			rig.Check(t, err)
			equal(t, len(left), 0)
			if order == "wait" {
				awaitNote(t, dir, "cancelled")
				awaitNote(t, dir, "closed")
			}
		})
	}
}

// The backend ignores cancellation, which is the slowest case.
func BenchmarkExitAfterHostDeath(b *testing.B) {
	for range b.N {
		b.StopTimer()
		dir := rig.TempDir(b)
		host := startHost(b, dir, dir, "hang")
		b.StartTimer()
		kill(host)
		awaitExit(b, pidOf(b, dir, "plugin"))
	}
}

func TestCloseStopsCapturesAndClosesTheBackend(t *testing.T) {
	t.Parallel()
	client, dir := launchPuppet(t)
	_, err := client.Capture(t.Context(), sdk.CaptureRequest{})
	rig.Check(t, err)
	rig.Check(t, client.Close())
	awaitNote(t, dir, "stopped")
	awaitNote(t, dir, "closed")
	awaitExit(t, pidOf(t, dir, "plugin"))
	rig.Check(t, client.Close())
	wantError(t, client.RemoveByName(t.Context(), sdk.Ref{}), sdk.Permanent, "is closed")
}

func crash(t *testing.T, client *plugin.Client) {
	t.Helper()
	wantError(t, client.RemoveByName(t.Context(), sdk.Ref{Name: "panic"}), sdk.Transient, "crashed", "exit status 2", "panic: out of cheese")
}

func TestACrashedPluginRestartsAtTheSameEndpoint(t *testing.T) {
	t.Parallel()
	client, dir := launchPuppet(t)
	capture, err := client.Capture(t.Context(), sdk.CaptureRequest{})
	rig.Check(t, err)
	crash(t, client)
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() { equal(t, client.RemoveByName(t.Context(), sdk.Ref{Name: "fine"}), nil) })
	}
	calls.Wait()
	equal(t, awaitNote(t, dir, "Open"), asJSON(sdk.OpenRequest{Target: description.Endpoint, Program: description.Program}))
	wantError(t, capture.Stop(t.Context()), sdk.Permanent, "was lost")
}

func TestARestartElsewhereProvesNothingGone(t *testing.T) {
	for order, message := range map[string]string{"change": "changed its identity", "gone": "no such thing"} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			client, dir := launchPuppet(t)
			crash(t, client)
			note(dir, "on-open", order)
			wantError(t, client.RemoveByName(t.Context(), sdk.Ref{Name: "fine"}), sdk.Permanent, message)
			equal(t, strings.Contains(awaitNote(t, dir, "RemoveByName"), "fine"), false)
		})
	}
}

func TestAHungRestartHoldsUpNeitherOtherCallsNorClose(t *testing.T) {
	t.Parallel()
	dir := rig.TempDir(t)
	config := configFor("plugin", dir)
	config.CallTimeout = time.Hour
	client := launch(t, config)
	crash(t, client)
	note(dir, "on-open", "hang")
	restart := make(chan error)
	go func() { restart <- client.RemoveByName(t.Context(), sdk.Ref{}) }()
	awaitNote(t, dir, "waiting")

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	equal(t, errors.Is(client.RemoveByName(ctx, sdk.Ref{}), context.DeadlineExceeded), true)
	rig.Check(t, client.Close())
	equal(t, errors.Is(<-restart, context.Canceled), true)
	awaitExit(t, pidOf(t, dir, "plugin"))
}

func TestCloseNeitherAwaitsNorEndsAChildThatHoldsThePluginsOutput(t *testing.T) {
	t.Parallel()
	client, dir := launchPuppet(t)
	rig.Check(t, client.RemoveByName(t.Context(), sdk.Ref{Name: "fork"}))
	child, err := os.FindProcess(pidOf(t, dir, "child"))
	rig.Check(t, err)
	defer func() { _ = child.Kill() }()
	rig.Check(t, client.Close())
	equal(t, alive(child.Pid), true)
	equal(t, awaitNote(t, dir, "cookie"), "")
}

func TestAHostThatIsItselfAPluginCanLaunchOne(t *testing.T) {
	t.Parallel()
	config := configFor("plugin", rig.TempDir(t))
	config.Env = append(config.Env, "PLUGIN_CLIENT_CERT=its host's", "PLUGIN_MULTIPLEX_GRPC=true", "PLUGIN_UNIX_SOCKET_DIR=/nowhere")
	rig.Check(t, launch(t, config).RemoveByName(t.Context(), sdk.Ref{}))
}

func TestAFileThatIsNoPluginIsNamedWithTheCause(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		role  string
		class sdk.Class
		cause []string
	}{
		"exits":             {"quit", sdk.Permanent, []string{"exited before the handshake", "exit status 3", "libfoo is missing"}},
		"prints junk":       {"print usage: \x1b[2Jfoo", sdk.Permanent, []string{"no reaper plugin", `"usage: \x1b[2Jfoo"`}},
		"prints a table":    {"print a|b|c|d", sdk.Permanent, []string{"no reaper plugin"}},
		"prints no text":    {"print ", sdk.Permanent, []string{"no reaper plugin"}},
		"another version":   {"print 1|2|unix|socket|grpc", sdk.Permanent, []string{"another protocol version than 1", "version: 2"}},
		"another go-plugin": {"print 2|1|unix|socket|grpc", sdk.Permanent, []string{"another protocol version"}},
		"never answers":     {"mute", sdk.Transient, []string{"did not answer the handshake within 4s"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := rig.TempDir(t)
			config := configFor(test.role, dir)
			_, err := plugin.Launch(t.Context(), config)
			wantError(t, err, test.class, append(test.cause, config.Path)...)
			role, _, _ := strings.Cut(test.role, " ")
			awaitExit(t, pidOf(t, dir, role))
		})
	}
	t.Run("a text file", func(t *testing.T) {
		dir := rig.TempDir(t)
		note(dir, "reaper-plugin-text", "hello")
		_, err := plugin.Launch(t.Context(), plugin.Config{Path: filepath.Join(dir, "reaper-plugin-text")})
		wantError(t, err, sdk.Permanent, "reaper-plugin-text", "cannot be executed")
	})
}
