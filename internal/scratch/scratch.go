// Package scratch makes private folders with paths short enough for Unix sockets, and removes
// those whose maker was killed.
package scratch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/reaper/reaper/internal/flock"
	"github.com/reaper/reaper/internal/trust"
)

const (
	// longestBase leaves room for two folders and a file within a socket path's 103 bytes.
	longestBase = 52
	// Windows cannot lock a folder, and no socket is made in one there.
	lockable = runtime.GOOS != "windows"
)

// Dir is a folder that only this user can enter.
type Dir struct {
	Path string
	lock *flock.Lock
}

// New makes a folder, which Tidy leaves alone until this process removes it or dies.
func New() (*Dir, error) {
	var err error
	// Another process's Remove or Tidy can take either folder before ours is locked.
	for range 20 {
		var dir *Dir
		if dir, err = create(); err == nil {
			return dir, nil
		}
	}
	return nil, fmt.Errorf("cannot make a private folder (set TMPDIR to a writable one): %w", err)
}

func create() (*Dir, error) {
	parent := root()
	if err := os.Mkdir(parent, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if err := checkRoot(parent); errors.Is(err, trust.ErrUntrusted) {
		parent = filepath.Dir(parent) // Someone took the name first.
	}
	path, err := os.MkdirTemp(parent, "")
	if err != nil || !lockable {
		return &Dir{Path: path}, err
	}
	lock, err := flock.Try(path)
	if err != nil {
		return nil, err
	}
	if info, err := lock.File.Stat(); err != nil || !info.IsDir() {
		lock.Remove()
		return nil, fs.ErrNotExist
	}
	return &Dir{Path: path, lock: lock}, nil
}

// Remove deletes the folder and what is in it.
func (d *Dir) Remove() {
	_ = os.RemoveAll(d.Path)
	if d.lock != nil {
		d.lock.Release()
	}
	_ = os.Remove(root()) // Succeeds for the last user only.
}

// Tidy removes the folders of dead processes.
func Tidy() {
	parent := root()
	if !lockable || checkRoot(parent) != nil {
		return
	}
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		path := filepath.Join(parent, entry.Name())
		if lock, err := flock.Try(path); err == nil {
			(&Dir{Path: path, lock: lock}).Remove()
		}
	}
	_ = os.Remove(parent)
}

func root() string {
	base := os.TempDir()
	if info, err := os.Stat(base); lockable && (err != nil || !info.IsDir() || len(base) > longestBase || !filepath.IsAbs(base)) {
		base = "/tmp"
	}
	return filepath.Join(base, "reaper-sockets-"+strconv.Itoa(os.Geteuid()))
}

func checkRoot(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return trust.ErrUntrusted
	}
	return trust.Info(path, info)
}
