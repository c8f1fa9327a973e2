package ledger

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/reaper/reaper/internal/flock"
)

// Announce implements [Store], with a file that is locked for as long as the remover lives.
func (f *Files) Announce(ctx context.Context, removal Removal) (func(), error) {
	path := filepath.Join(f.dir, removingDir, rand.Text())
	lock, err := inFolder(path, func() (*flock.Lock, error) { return flock.Acquire(ctx, path) })
	if err != nil {
		return nil, writeFailure(err)
	}
	if err := json.NewEncoder(lock.File).Encode(removal); err != nil {
		lock.Remove()
		return nil, writeFailure(err)
	}
	return lock.Remove, nil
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
		data, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
		var removal Removal
		// The remover of a half-written one has yet to look for covers.
		if json.Unmarshal(data, &removal) == nil {
			held, _, _ := flock.Probe(path)
			removal.Abandoned = !held
			removals = append(removals, removal)
		}
	}
	return removals, nil
}
