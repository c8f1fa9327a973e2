package rig

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Env returns an environment for a child process in which the cache, home and temporary folders
// lie under dir, and every backend's endpoint is a dead one. Append what the test has started:
// os/exec lets the last value of a variable win.
func Env(dir string) []string {
	env := slices.DeleteFunc(os.Environ(), reachesTheUser)
	return append(env, pinned(dir)...)
}

// PinEnv gives the test process itself that environment, and returns its folder.
func PinEnv(t testing.TB) string {
	dir := TempDir(t)
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); reachesTheUser(pair) {
			t.Setenv(name, "")
			Check(t, os.Unsetenv(name))
		}
	}
	for _, pair := range pinned(dir) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
	return dir
}

func pinned(dir string) []string {
	const nobodyListens = "http://127.0.0.1:1"
	return []string{
		"REAPER_CACHE_DIR=" + filepath.Join(dir, "cache"),
		"HOME=" + filepath.Join(dir, "home"),
		"TMPDIR=" + dir,
		"REAPER_SOCKET_DIR=" + dir,
		"DOCKER_HOST=unix://" + filepath.ToSlash(filepath.Join(dir, "no-engine.sock")),
		"DOCKER_CONFIG=" + filepath.Join(dir, "docker-config"),
		"KUBECONFIG=" + filepath.Join(dir, "no-kubeconfig"),
		"KUBERNETES_MASTER=" + nobodyListens,
		"MSB_HOME=" + filepath.Join(dir, "msb"),
		"E2B_API_URL=" + nobodyListens,
		"E2B_SANDBOX_URL=" + nobodyListens,
		"DAYTONA_API_URL=" + nobodyListens + "/api",
	}
}

func reachesTheUser(pair string) bool {
	if strings.HasPrefix(pair, "REAPER_TEST_") {
		return false
	}
	prefixes := []string{"REAPER_", "RIGHTSIZE_", "DOCKER_", "TESTCONTAINERS_", "COMPOSE_", "KUBE", "HELM_", "MSB_", "E2B_", "DAYTONA_", "XDG_", "PG"}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(pair, prefix) })
}

// RunPinned is for TestMain: it runs the tests with that environment, so that they can be parallel.
func RunPinned(m *testing.M) int {
	dir, err := os.MkdirTemp("", "rig")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	env := Env(dir)
	os.Clearenv()
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		_ = os.Setenv(name, value) // Windows has nameless variables that cannot be set.
	}
	return m.Run()
}
