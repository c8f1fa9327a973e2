package ledger

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/reaper/reaper/internal/flock"
	"github.com/reaper/reaper/internal/sharing"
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

func (f *Files) publish(ctx context.Context, a announcement) (*flock.Lock, error) {
	path := filepath.Join(f.dir, removingDir, rand.Text())
	lock, err := inFolder(path, func() (*flock.Lock, error) { return flock.Acquire(ctx, path) })
	if err != nil {
		return nil, writeFailure(err)
	}
	if err := json.NewEncoder(lock.File).Encode(a); err != nil {
		lock.Remove()
		return nil, writeFailure(err)
	}
	return lock, nil
}

// Removals implements [Store].
func (f *Files) Removals(context.Context) ([]Removal, error) {
	dir := filepath.Join(f.dir, removingDir)
	names, err := fileNames(dir)
	if err != nil {
		return nil, err
	}
	var removals []Removal
	for _, name := range names {
		path := filepath.Join(dir, name)
		a, whole, err := readAnnouncement(path)
		if err != nil {
			return nil, err
		}
		// The remover of a half-written one has yet to look for covers.
		if whole && (a.Until.IsZero() || a.mayLand()) {
			// One that was withdrawn since it was read had its remover then.
			held, _, err := flock.Probe(path)
			a.Abandoned = !held && !errors.Is(err, fs.ErrNotExist) || !a.Until.IsZero()
			removals = append(removals, a.Removal)
		}
	}
	return removals, nil
}

func (a announcement) mayLand() bool { return time.Now().Before(a.Until) }

func readAnnouncement(path string) (a announcement, whole bool, err error) {
	data, err := sharing.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		return a, false, err
	}
	whole = json.Unmarshal(data, &a) == nil
	return a, whole, nil
}
