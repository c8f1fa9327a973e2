package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/reaper/reaper/internal/flock"
)

var (
	built sync.Map // From a package to its func() (string, error).
	// Tests pin HOME and the like, which would hide the build cache from the go command.
	startingEnv    = os.Environ()
	startingDir, _ = os.Getwd()
)

// Root returns the checkout's top folder.
func Root() string {
	for dir := startingDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	panic("the test was not started within the checkout")
}

// Build returns the executable of a main package, named from the checkout's top, such as
// "cmd/reaper". Executables lie side by side, and are relinked only when their source changes.
// Where there is no go command, as under Wine, REAPER_TEST_BIN names a folder of ready ones.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	once, _ := built.LoadOrStore(pkg, sync.OnceValues(func() (string, error) { return build(pkg) }))
	executable, err := once.(func() (string, error))()
	Check(t, err)
	return executable
}

func build(pkg string) (string, error) {
	name := path.Base(pkg)
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	if ready := os.Getenv("REAPER_TEST_BIN"); ready != "" {
		return filepath.Join(ready, name), nil
	}
	dir := filepath.Join(Root(), ".build", "test")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock, err := flock.Acquire(context.Background(), filepath.Join(dir, "."+name+".lock"))
	if err != nil {
		return "", err
	}
	defer lock.Release()
	executable := filepath.Join(dir, name)
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", executable, "./"+pkg)
	cmd.Dir, cmd.Env = Root(), append(slices.Clip(startingEnv), "CGO_ENABLED=0") // As in a release, under -race too.
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, output)
	}
	return executable, nil
}
