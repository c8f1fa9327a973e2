package plugin_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v3/process"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin"
)

// roleFlag makes the test binary play a part: its arguments are roleFlag, the part and a folder.
const roleFlag = "-role"

func TestMain(m *testing.M) {
	if len(os.Args) != 4 || os.Args[1] != roleFlag {
		os.Exit(m.Run())
	}
	role, dir := os.Args[2], os.Args[3]
	role, line, _ := strings.Cut(role, " ")
	note(dir, role+".pid", strconv.Itoa(os.Getpid()))
	switch role {
	case "plugin":
		if info, err := os.Stat(os.Getenv("PLUGIN_UNIX_SOCKET_DIR")); err == nil {
			note(dir, "sockets", os.Getenv("PLUGIN_UNIX_SOCKET_DIR"))
			note(dir, "sockets.mode", info.Mode().Perm().String())
		}
		plugin.Serve(puppet{dir}.open)
	case "host":
		if client, err := plugin.Launch(context.Background(), configFor("plugin", dir)); err == nil {
			_ = client.RemoveByName(context.Background(), sdk.Ref{Name: os.Getenv("HOST_REMOVES")})
		}
	case "quit":
		fmt.Fprintln(os.Stderr, "libfoo is missing")
		os.Exit(3)
	case "print":
		fmt.Println(line)
		fallthrough
	default:
		time.Sleep(2 * rig.Patience)
	}
}

func configFor(role, dir string) plugin.Config {
	self, _ := os.Executable()
	return plugin.Config{
		Path: self,
		Args: []string{roleFlag, role, dir},
		// The race detector would otherwise delay every exit by a second.
		Env:         append(os.Environ(), "GORACE=atexit_sleep_ms=0"),
		ExitTimeout: rig.Patience,
	}
}

func launch(t *testing.T, config plugin.Config) *plugin.Client {
	t.Helper()
	client, err := plugin.Launch(t.Context(), config)
	rig.Check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func launchPuppet(t *testing.T) (*plugin.Client, string) {
	t.Helper()
	dir := rig.TempDir(t)
	return launch(t, configFor("plugin", dir)), dir
}

func note(dir, name, content string) {
	path := filepath.Join(dir, name)
	if os.WriteFile(path+".tmp", []byte(content), 0o600) == nil {
		_ = os.Rename(path+".tmp", path)
	}
}

func awaitNote(t testing.TB, dir, name string) string {
	t.Helper()
	var content []byte
	rig.Eventually(t, name+" is written", func() bool {
		var err error
		content, err = os.ReadFile(filepath.Join(dir, name))
		return err == nil
	})
	return string(content)
}

func pidOf(t testing.TB, dir, role string) int {
	t.Helper()
	pid, err := strconv.Atoi(awaitNote(t, dir, role+".pid"))
	rig.Check(t, err)
	return pid
}

func alive(pid int) bool {
	exists, _ := process.PidExists(int32(pid))
	status, _ := (&process.Process{Pid: int32(pid)}).Status()
	return exists && (len(status) == 0 || status[0] != process.Zombie)
}

func awaitExit(t testing.TB, pid int) {
	t.Helper()
	rig.Eventually(t, "the process has exited", func() bool { return !alive(pid) })
}

func wantError(t *testing.T, err error, class sdk.Class, parts ...string) {
	t.Helper()
	if err == nil || sdk.Classify(err).Class != class {
		t.Fatalf("got %v (%s), want a %s error", err, sdk.Classify(err).Class, class)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
