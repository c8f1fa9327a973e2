//go:build unix

// Package world runs the real reaper command and plugins in a folder of their own, for end-to-end
// tests and benchmarks.
package world

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
)

// World is one machine, as reaper sees it. Whatever was started in it is killed when the test ends.
type World struct {
	t testing.TB
	// Dir is the working and temporary folder, and holds Cache and Plugins.
	Dir, Cache, Plugins string
	// Env is what every command gets. It has reaper on PATH, and reaches no backend until told to.
	Env []string
}

// New returns a world with the named first-party plugins, such as "docker".
func New(t testing.TB, plugins ...string) *World {
	t.Helper()
	dir := rig.TempDir(t)
	w := &World{t: t, Dir: dir, Cache: filepath.Join(dir, "cache"), Plugins: filepath.Join(dir, "plugins")}
	rig.Check(t, os.Mkdir(w.Plugins, 0o700))
	w.Env = append(rig.Env(dir), w.marker(), "REAPER_PLUGINS_DIR="+w.Plugins,
		"PATH="+filepath.Dir(rig.Build(t, "cmd/reaper"))+":"+os.Getenv("PATH"))
	for _, name := range plugins {
		w.Install(name, "cmd/reaper-plugin-"+name)
	}
	t.Cleanup(w.killAll)
	return w
}

// With returns the same world, with more variables for the commands that it starts.
func (w *World) With(variables ...string) *World {
	other := *w
	other.Env = slices.Concat(w.Env, variables)
	return &other
}

// Install makes a main package the plugin of a backend.
func (w *World) Install(backend, pkg string) {
	w.t.Helper()
	rig.Check(w.t, os.Symlink(rig.Build(w.t, pkg), filepath.Join(w.Plugins, "reaper-plugin-"+backend)))
}

// Files installs the file-backed plugin under a name, and returns a new endpoint of it. The first
// is the ambient one.
func (w *World) Files(backend string) filebackend.Folder {
	w.t.Helper()
	w.Install(backend, "internal/test/cmd/reaper-plugin-files")
	dir := filepath.Join(w.Dir, backend)
	rig.Check(w.t, os.Mkdir(dir, 0o700))
	if !slices.ContainsFunc(w.Env, func(pair string) bool { return strings.HasPrefix(pair, filebackend.Variable+"=") }) {
		w.Env = append(w.Env, filebackend.Variable+"="+dir)
	}
	return filebackend.Folder(dir)
}

// Command prepares a program, which may be "reaper", to run in the world.
func (w *World) Command(program string, args ...string) *exec.Cmd {
	if program == "reaper" {
		program = rig.Build(w.t, "cmd/reaper")
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = w.Dir, w.Env, rig.Patience
	return cmd
}

// Result is how a command ended. Code is 128+N after signal N.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Try runs reaper to its end.
func (w *World) Try(args ...string) Result {
	w.t.Helper()
	return w.Start(w.Command("reaper", args...)).Wait()
}

// Reaper runs reaper, fails the test unless it succeeds, and returns its trimmed output.
func (w *World) Reaper(args ...string) string {
	w.t.Helper()
	result := w.Try(args...)
	if result.Code != 0 {
		w.t.Fatalf("reaper %q exited with %d:\n%s%s", args, result.Code, result.Stdout, result.Stderr)
	}
	return strings.TrimSpace(result.Stdout)
}

// Ls is the table of runs, with as much time for each backend as a busy machine may need.
func (w *World) Ls() string {
	w.t.Helper()
	return w.Reaper("ls", "--wait", rig.Patience.String())
}

// Decode reads what a command printed under --json.
func Decode[T any](t testing.TB, output string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(output), &value); err != nil {
		t.Fatalf("%v in %q", err, output)
	}
	return value
}

// Write makes a file at a path within Dir, and returns its whole path.
func (w *World) Write(path, content string) string {
	w.t.Helper()
	path = filepath.Join(w.Dir, path)
	rig.Check(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
	rig.Check(w.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Exists reports whether there is a file at a path within Dir.
func (w *World) Exists(path string) bool {
	_, err := os.Lstat(filepath.Join(w.Dir, path))
	return err == nil
}

// WipeCache takes the cache folder away in one step, since a live run soon writes there again.
func (w *World) WipeCache() {
	w.t.Helper()
	rig.Check(w.t, os.Rename(w.Cache, filepath.Join(rig.TempDir(w.t), "wiped")))
}

// LedgerFiles lists the files of every run, by their paths within Cache.
func (w *World) LedgerFiles() (paths []string) {
	w.t.Helper()
	for _, folder := range []string{"owners", "plugin-runs", "runs"} {
		files, err := os.ReadDir(filepath.Join(w.Cache, folder))
		if !errors.Is(err, fs.ErrNotExist) {
			rig.Check(w.t, err)
		}
		for _, file := range files {
			paths = append(paths, folder+"/"+file.Name())
		}
	}
	return paths
}

// AwaitNothingLeft waits until no process, ledger file or socket of the world is left.
func (w *World) AwaitNothingLeft() {
	w.t.Helper()
	w.awaitNone("no process, ledger file or socket is left", func() []string {
		if left := slices.Concat(w.LedgerFiles(), w.Sockets()); len(left) > 0 {
			return left
		}
		return w.commands()
	})
}

// AwaitNoProcess waits until no process of the world is left.
func (w *World) AwaitNoProcess() {
	w.t.Helper()
	w.awaitNone("no process is left", w.commands)
}

func (w *World) commands() (commands []string) {
	for _, p := range w.Processes() {
		commands = append(commands, p.Command)
	}
	return commands
}

func (w *World) awaitNone(what string, find func() []string) {
	w.t.Helper()
	var left []string
	defer func() {
		if len(left) > 0 {
			log, _ := os.ReadFile(filepath.Join(w.Cache, "reaper", "watchdog.log"))
			w.t.Logf("left: %q\n%s", left, log)
		}
	}()
	rig.Eventually(w.t, what, func() bool {
		left = find()
		return len(left) == 0
	})
}

// Sockets lists the Unix sockets under Dir.
func (w *World) Sockets() (paths []string) {
	_ = filepath.WalkDir(w.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type() == fs.ModeSocket {
			paths = append(paths, path)
		}
		return nil // What vanishes meanwhile is not left.
	})
	return paths
}
