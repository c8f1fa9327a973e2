package ledger

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/reaper/reaper/internal/flock"
)

// announcement is a file that is locked for as long as its remover is at work.
type announcement struct {
	Removal
	// Until is set by a remover that has given up.
	Until time.Time `json:"until,omitzero"`
}

// Announce implements [Store].
func (f *Files) Announce(ctx context.Context, removal Removal) (func(), error) {
	lock, err := f.publish(ctx, announcement{Removal: removal})
	if err != nil {
		return nil, err
	}
	return lock.Remove, nil
}

// Abandon implements [Store].
func (f *Files) Abandon(ctx context.Context, removal Removal, period time.Duration) error {
	lock, err := f.publish(ctx, announcement{Removal: removal, Until: time.Now().Add(period).UTC()})
	if err == nil {
		lock.Release()
	}
	return err
}

func (f *Files) publish(ctx context.Context, a announcement) (lock *flock.Lock, err error) {
	data, err := json.Marshal(a)
	if err = cmp.Or(err, f.Check()); err != nil {
		return nil, err
	}
	path := filepath.Join(f.dir, removingDir, rand.Text())
	err = f.reserve.SpendOn(path, func() (err error) {
		if lock, err = inFolder(path, func() (*flock.Lock, error) { return flock.Acquire(ctx, path) }); err != nil {
			return err
		}
		if err = writeOver(lock.File, append(data, '\n')); err != nil {
			lock.Remove()
		}
		return err
	})
	return lock, writeFailure(err)
}

// Removals implements [Store].
func (f *Files) Removals(context.Context) (removals []Removal, err error) {
	dir, seen := filepath.Join(f.dir, removingDir), map[string]bool{}
	// One that has gone since the folder was listed may have left an abandoned one in its place.
	for again := true; again; {
		names, err := fileNames(dir)
		if again = false; err != nil {
			return nil, err
		}
		for _, name := range names {
			if seen[name] {
				continue
			}
			seen[name] = true
			path := filepath.Join(dir, name)
			a, whole, err := readAnnouncement(path)
			if err != nil {
				return nil, err
			}
			// The remover of a half-written one has yet to look for covers.
			if again = again || !whole && isAbsent(path); whole && (a.Until.IsZero() || a.mayLand()) {
				// One that was withdrawn since it was read had its remover then.
				held, _, err := flock.Probe(path)
				a.Abandoned = !held && !errors.Is(err, fs.ErrNotExist) || !a.Until.IsZero()
				removals = append(removals, a.Removal)
			}
		}
	}
	return removals, nil
}

func (a announcement) mayLand() bool { return time.Now().Before(a.Until) }

func readAnnouncement(path string) (a announcement, whole bool, err error) {
	file, err := openFile(path, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) || isBadFile(err) {
		return a, false, nil
	}
	if err != nil {
		return a, false, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return a, false, err
	}
	err = json.NewDecoder(file).Decode(&a)
	if _, unread := errors.AsType[*fs.PathError](err); unread {
		return a, false, err
	}
	return a, err == nil, nil
}
