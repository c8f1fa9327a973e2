//go:build unix

package plugin_test

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v3/process"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin"
)

func wantAbsent(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s is there (%v)", path, err)
	}
}

func TestCloseKillsAStoppedPlugin(t *testing.T) {
	t.Parallel()
	dir := rig.TempDir(t)
	config := configFor("plugin", dir)
	config.ExitTimeout = 100 * time.Millisecond
	client := launch(t, config)
	pid := pidOf(t, dir, "plugin")
	rig.Check(t, syscall.Kill(pid, syscall.SIGSTOP))
	// Its other threads run on until one of them takes the signal.
	rig.Eventually(t, "the plugin has stopped", func() bool {
		status, _ := (&process.Process{Pid: int32(pid)}).Status()
		return slices.Contains(status, process.Stop)
	})
	wantError(t, client.Close(), sdk.Permanent, "was killed")
	awaitExit(t, pid)
}

func TestTheSocketsFolderIsPrivateAndBriefWhateverTMPDIRSays(t *testing.T) {
	base := rig.TempDir(t)
	long := filepath.Join(base, strings.Repeat("long", 30))
	rig.Check(t, os.Mkdir(long, 0o700))
	for name, tmp := range map[string]string{"plain": base, "slash": base + "/", "long": long, "missing": filepath.Join(base, "missing")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := rig.TempDir(t)
			startHost(t, dir, tmp, "wait")
			equal(t, awaitNote(t, dir, "sockets.mode"), "-rwx------")
			wantAbsent(t, awaitNote(t, dir, "sockets"))
		})
	}
}

func TestAPluginWhoseHostNeverConnectsLeavesNoSocket(t *testing.T) {
	t.Parallel()
	sockets := rig.TempDir(t)
	config := configFor("plugin", rig.TempDir(t))
	orphan := exec.Command(config.Path, config.Args...)
	orphan.Env = append(config.Env, "REAPER_PLUGIN=backend", "PLUGIN_UNIX_SOCKET_DIR="+sockets)
	rig.Check(t, orphan.Run())
	wantAbsent(t, sockets)
}

func TestAPluginThatListensInPublicIsRefused(t *testing.T) {
	t.Parallel()
	dir := rig.TempDir(t)
	for _, address := range []string{"tcp|127.0.0.1:1", "unix|" + filepath.Join(dir, "socket")} {
		_, err := plugin.Launch(t.Context(), configFor("print 1|1|"+address+"|grpc", dir))
		wantError(t, err, sdk.Permanent, "other users could call it")
	}
}

func TestAFileThatOthersControlIsNeverRun(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*testing.T, string){
		"anyone may write it":         func(t *testing.T, path string) { rig.Check(t, os.Chmod(path, 0o777)) },
		"anyone may write its folder": func(t *testing.T, path string) { rig.Check(t, os.Chmod(filepath.Dir(path), 0o777)) },
		"another user owns it": func(t *testing.T, path string) {
			if os.Chown(path, 12345, -1) != nil {
				rig.Missing(t, "only root can give a file away")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(rig.TempDir(t), "reaper-plugin-x")
			rig.Check(t, os.WriteFile(path, []byte("#!/bin/sh\ntouch \"$0.ran\"\n"), 0o700))
			spoil(t, path)
			_, err := plugin.Launch(t.Context(), plugin.Config{Path: path})
			wantError(t, err, sdk.Permanent, path, "refused")
			wantAbsent(t, path+".ran")
		})
	}
}
