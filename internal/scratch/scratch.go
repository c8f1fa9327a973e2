// Package scratch makes private folders with paths short enough for Unix sockets, and removes
// those whose maker was killed.
package scratch

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"

	"github.com/reaper/reaper/internal/flock"
	"github.com/reaper/reaper/internal/trust"
)

// BaseVariable names the folder in which lasting folders are made.
const BaseVariable = "REAPER_SOCKET_DIR"

const (
	// longestBase leaves room for two folders and a file within a socket path's 103 bytes.
	longestBase = 52
	// Windows cannot lock a folder, and no socket is made in one there.
	lockable = runtime.GOOS != "windows"
)

// Dir is a folder that only this user can enter.
type Dir struct {
	Path string
	root string
	lock *flock.Lock
}

// New makes a folder, which Tidy leaves alone until this process removes it or dies.
func New() (*Dir, error) {
	dir, err := createIn(tempBase(), "")
	if err != nil {
		return nil, fmt.Errorf("cannot make a private folder (set TMPDIR to a writable one): %w", err)
	}
	return dir, nil
}

// Lasting is New for a folder that a job needs while it runs, and so is not in the TMPDIR that the
// job may empty. The same key gives the same path, unless that one is in use.
func Lasting(key string) (dir *Dir, err error) {
	for _, base := range lastingBases() {
		if dir, err = createIn(base, fmt.Sprintf("%.4x", sha256.Sum256([]byte(key)))); err == nil {
			return dir, nil
		}
	}
	return nil, fmt.Errorf("cannot make a private folder (set %s to a writable one): %w", BaseVariable, err)
}

func createIn(base, stem string) (dir *Dir, err error) {
	if lockable && (!filepath.IsAbs(base) || len(base) > longestBase) {
		return nil, fmt.Errorf("%s is not an absolute path of at most %d bytes", base, longestBase)
	}
	// Another process's Remove or Tidy can take either folder before ours is locked.
	for range 20 {
		if dir, err = create(rootIn(base), stem); err == nil {
			return dir, nil
		}
	}
	return nil, err
}

// makeFolder takes the first free name with the stem, or a random one if there is no stem.
func makeFolder(parent, stem string) (string, error) {
	if stem == "" {
		return os.MkdirTemp(parent, "")
	}
	for n := 0; ; n++ {
		path := filepath.Join(parent, stem+"-"+strconv.Itoa(n))
		if err := os.Mkdir(path, 0o700); !errors.Is(err, fs.ErrExist) {
			return path, err
		}
	}
}

func create(root, stem string) (*Dir, error) {
	parent := root
	if err := os.Mkdir(parent, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if err := checkRoot(parent); errors.Is(err, trust.ErrUntrusted) {
		parent, stem = filepath.Dir(parent), "" // Someone took the name first.
	}
	path, err := makeFolder(parent, stem)
	if err != nil || !lockable {
		return &Dir{Path: path, root: root}, err
	}
	lock, err := flock.Try(path)
	if err != nil {
		return nil, err
	}
	if info, err := lock.File.Stat(); err != nil || !info.IsDir() {
		lock.Remove()
		return nil, fs.ErrNotExist
	}
	return &Dir{Path: path, root: root, lock: lock}, nil
}

// Remove deletes the folder and what is in it.
func (d *Dir) Remove() {
	_ = os.RemoveAll(d.Path)
	if d.lock != nil {
		d.lock.Release()
	}
	_ = os.Remove(d.root) // Succeeds for the last user only.
}

// Tidy removes the folders of dead processes.
func Tidy() {
	for _, base := range append(lastingBases(), tempBase()) {
		tidy(rootIn(base))
	}
}

func tidy(parent string) {
	if !lockable || checkRoot(parent) != nil {
		return
	}
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		path := filepath.Join(parent, entry.Name())
		if lock, err := flock.Try(path); err == nil {
			(&Dir{Path: path, root: parent, lock: lock}).Remove()
		}
	}
	_ = os.Remove(parent)
}

func tempBase() string {
	base := os.TempDir()
	if info, err := os.Stat(base); lockable && (err != nil || !info.IsDir() || len(base) > longestBase || !filepath.IsAbs(base)) {
		base = "/tmp"
	}
	return base
}

// lastingBases ends with TMPDIR, for a sandbox in which nothing else can be written.
func lastingBases() []string {
	if chosen := os.Getenv(BaseVariable); chosen != "" {
		return []string{chosen}
	}
	temp := filepath.Clean(os.TempDir())
	return append(slices.DeleteFunc([]string{"/var/tmp", "/tmp"}, func(base string) bool { return base == temp }), tempBase())
}

func rootIn(base string) string {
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
