package dockerrig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/internal/test/rig"
)

// NeedClients ends a test for which one of the programs, such as docker-compose, is not on PATH.
func NeedClients(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			rig.Missing(t, program+" is not on PATH")
		}
	}
}

// ComposeFile writes a project with the container NAME-web-1, the network NAME_default and the
// volume NAME_data, and returns its path. A change of $FLAVOUR changes the container.
func ComposeFile(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "compose.yaml")
	rig.Check(t, os.WriteFile(path, fmt.Appendf(nil, `name: %s
services:
  web:
    image: %s
    environment: ["FLAVOUR=${FLAVOUR:-plain}"]
    volumes: ["data:/data"]
networks:
  default: {internal: true}
volumes:
  data: {}
`, name, Image), 0o600))
	return path
}

// Testcontainers returns the program tcsuite. It makes the network that all users of Testcontainers
// share on an engine with no default bridge.
func (e *Engine) Testcontainers(t testing.TB) string {
	t.Helper()
	const fallback = "reaper_default"
	e.fallback.Do(func() {
		if _, err := e.Client.NetworkCreate(t.Context(), fallback, client.NetworkCreateOptions{Internal: true}); !errdefs.IsConflict(err) {
			rig.Check(t, err)
		}
	})
	return rig.Build(t, "internal/test/dockerrig/tcsuite")
}

// NetworkNamespace returns the file of the namespace in which the engine publishes ports.
func (e *Engine) NetworkNamespace(t testing.TB) string {
	t.Helper()
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", e.supervisor.Process.Pid))
	rig.Check(t, err)
	return "/proc/" + strings.TrimSpace(string(children)) + "/ns/net"
}
