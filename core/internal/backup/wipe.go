package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/sharing"
)

const (
	// stillness is how long a wipe must have taken nothing more for it to count as done. One that has
	// left some of a run's files gets wipeLength.
	stillness = 100 * time.Millisecond
	// aftermath is how long a new stamp proves nothing: the wipe that took the old one may go on.
	aftermath = 5 * time.Second
)

func (k *Keeper) stampPath() string { return filepath.Join(k.cacheDir, "reaper", "stamp") }

// stamp returns random text that lasts as long as the cache folder's contents do. reaper never deletes it.
func (k *Keeper) stamp(id ledger.RunID) (string, error) {
	stamp, err := k.readStamp()
	if errors.Is(err, fs.ErrNotExist) {
		_ = file{Path: k.stampPath(), Data: []byte(rand.Text())}.putBack(id) // Reading it tells.
		stamp, err = k.readStamp()
	}
	return string(stamp), err
}

// readStamp goes through an [os.Root], so that on Windows too a wipe can delete the file meanwhile.
func (k *Keeper) readStamp() (stamp []byte, err error) {
	err = sharing.Retry(func() error {
		root, err := os.OpenRoot(filepath.Dir(k.stampPath()))
		if err == nil {
			defer root.Close()
			stamp, err = root.ReadFile(filepath.Base(k.stampPath()))
		}
		return err
	})
	return stamp, err
}

func (k *Keeper) isWiped(c *copied) bool {
	stamp, err := k.readStamp()
	if errors.Is(err, fs.ErrNotExist) || err == nil && string(stamp) != c.Stamp {
		return true
	}
	return c.lacksAFolder() || len(c.Ledger) > 0 && time.Since(c.Restamped) < aftermath && k.lacks(c.Run)
}

// lacksAFolder is proof of a wipe: reaper deletes a ledger's files, but never their folders.
func (c *copied) lacksAFolder() bool {
	return slices.ContainsFunc(c.Ledger, func(f file) bool { return isAbsent(filepath.Dir(f.Path)) })
}

func (k *Keeper) lacks(id ledger.RunID) bool {
	_, err := k.files.Get(context.Background(), id)
	return errors.Is(err, ledger.ErrNotFound)
}

// lost returns the files that a wipe has taken.
func (k *Keeper) lost(c *copied) []file {
	if !k.isWiped(c) {
		return nil
	}
	// While the run and its folders are there, a list that is not may have been emptied.
	lost := slices.Clone(c.Local)
	if k.lacks(c.Run) || c.lacksAFolder() {
		lost = c.files()
	}
	return slices.DeleteFunc(lost, func(f file) bool { return !isAbsent(f.Path) })
}

// sitOutWipe waits for one that is under way, which would take what is put back and leave no sign of it.
func (k *Keeper) sitOutWipe(c *copied) {
	isLeft := func(f file) bool { return !isAbsent(f.Path) }
	for taken, takenAt := 0, time.Now(); !k.Simulated; time.Sleep(stillness) {
		switch lost := len(k.lost(c)); {
		case lost > taken:
			taken, takenAt = lost, time.Now()
		case lost == 0, !slices.ContainsFunc(c.Ledger, isLeft), time.Since(takenAt) >= wipeLength:
			return
		}
	}
}

// putBack reports whether the run had been lost with the cache folder, and is there again.
func (k *Keeper) putBack(c *copied) (bool, error) {
	if !k.isWiped(c) {
		return false, nil
	}
	if err := ledger.NewFiles(k.cacheDir).Check(); err != nil {
		return false, err
	}
	lost := k.lost(c)
	for _, f := range lost {
		err := f.putBack(c.Run)
		if errors.Is(err, fs.ErrNotExist) { // A sweep takes a draft for a dead writer's.
			err = f.putBack(c.Run)
		}
		if err != nil {
			return false, err
		}
	}
	return len(lost) > 0, nil
}

// A draft is a file on its way back.
const draftSuffix = ".reaper-tmp"

func draftPrefix(id ledger.RunID) string { return "." + string(id) + "-" }

// putBack leaves alone what another has written meanwhile.
func (f file) putBack(id ledger.RunID) error {
	if err := os.MkdirAll(filepath.Dir(f.Path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(f.Path), draftPrefix(id)+"*"+draftSuffix)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	if _, err = draft.Write(f.Data); err == nil {
		err = draft.Sync()
	}
	if err = errors.Join(err, draft.Close()); err != nil || !isAbsent(f.Path) {
		return err
	}
	return os.Rename(draft.Name(), f.Path)
}

// removeDrafts clears up after an owner that was killed as it put its run back.
func (k *Keeper) removeDrafts(c *copied) {
	folders := map[string]bool{filepath.Dir(k.stampPath()): true}
	for _, f := range c.files() {
		folders[filepath.Dir(f.Path)] = true
	}
	for folder := range folders {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if name := entry.Name(); strings.HasPrefix(name, draftPrefix(c.Run)) && strings.HasSuffix(name, draftSuffix) {
				_ = os.Remove(filepath.Join(folder, name)) // A sweep does so otherwise.
			}
		}
	}
}

func isAbsent(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
