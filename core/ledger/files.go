package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/reaper/reaper/core/internal/reserve"
	"github.com/reaper/reaper/internal/flock"
	"github.com/reaper/reaper/internal/text"
)

const (
	ownersDir     = "owners"
	sharedDir     = "runs"
	privateDir    = "plugin-runs"
	writingDir    = "reaper/writing"
	removingDir   = "reaper/removing"
	endedDir      = "reaper/ended"
	writeLockWait = 30 * time.Second
)

var runFolders = []string{ownersDir, sharedDir, privateDir}

// Files is the ledger in a cache folder.
type Files struct {
	dir      string
	reserve  reserve.Reserve
	indexes  indexCache
	covers   coverBatcher
	checked  atomic.Bool
	youngest youngest
	// putBack is set by OnMissing.
	putBack func(RunID) bool
}

var _ Store = (*Files)(nil)

// NewFiles returns the ledger in dir, which is made at the first write.
func NewFiles(dir string) *Files { return &Files{dir: dir, reserve: reserve.In(dir)} }

func (f *Files) ownerPath(id RunID, ext string) string {
	return filepath.Join(f.dir, ownersDir, string(id)+ext)
}

// stem is the path of a record's files, less their endings.
func (f *Files) stem(run Run, record Record) string {
	if record.stem != "" {
		return record.stem
	}
	folder := func(r Record) string {
		if run.Owner != nil && (r.Backend == "docker" || r.Backend == "msb") {
			return sharedDir
		}
		return privateDir
	}
	earlier := 0
	for _, r := range run.Records[:record.Index] {
		if folder(r) == folder(record) {
			earlier++
		}
	}
	stem := filepath.Join(f.dir, folder(record), string(run.ID))
	if earlier > 0 {
		stem += "." + strconv.Itoa(earlier)
	}
	return stem
}

// LockPath implements [Store].
func (f *Files) LockPath(id RunID) string { return f.ownerPath(id, ".lock") }

// Shared implements [Store].
func (*Files) Shared() bool { return false }

// Close implements [Store].
func (*Files) Close() error { return nil }

// Claim implements [Store]. Sweeps of one folder simply race.
func (*Files) Claim(_ context.Context, ids []RunID) ([]RunID, func(), error) {
	return ids, func() {}, nil
}

// locked runs write under the write lock called name, which is not the liveness lock.
func (f *Files) locked(ctx context.Context, name RunID, write func() error) error {
	if !isFileName(name) {
		return notFound(name)
	}
	if err := f.Check(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, writeLockWait)
	defer cancel()
	path := filepath.Join(f.dir, writingDir, string(name))
	lock, err := inFolder(path, func() (*flock.Lock, error) { return flock.Acquire(ctx, path) })
	if err != nil {
		return writeFailure(err)
	}
	defer lock.Remove()
	return write()
}

// reaping is locked for a write that reaping needs, which may use the reserve.
func (f *Files) reaping(ctx context.Context, name RunID, write func() error) error {
	return f.reserve.Spend(func() error { return f.locked(ctx, name, write) })
}

func isFileName(id RunID) bool {
	return filepath.IsLocal(string(id)) && len(id) <= 250 && !strings.ContainsAny(string(id), "\x00/"+string(filepath.Separator))
}

func notFound(id RunID) error {
	return fmt.Errorf("run %s %w", text.Printable(string(id)), ErrNotFound)
}

// Create implements [Store].
func (f *Files) Create(ctx context.Context, run Run) error {
	if run.Lease > 0 {
		run.Renewed = time.Now().UTC()
	}
	err := f.locked(ctx, run.ID, func() error {
		if err := f.checkFolders(); err != nil {
			return err
		}
		if _, err := os.Lstat(f.ownerPath(run.ID, ".json")); err == nil {
			return fmt.Errorf("run %s exists already", run.ID)
		}
		defer f.noteCreated(run.ID)
		return f.writeOwner(run)
	})
	if err == nil && isFileName(run.Parent) && f.IsCrowded() {
		if err = f.showChild(ctx, run.Parent); err != nil {
			err = errors.Join(err, f.Forget(context.WithoutCancel(ctx), run))
		}
	}
	return err
}

func (f *Files) writeOwner(run Run) error {
	data, err := Encode(run)
	if err == nil {
		err = f.noteSelectors(run)
	}
	if err != nil {
		return writeFailure(err)
	}
	lasts := wholeOrNot
	if len(run.Records) == 0 || slices.ContainsFunc(run.Records, func(r Record) bool { return lifespanOf(run, r) == forGood }) {
		lasts = forGood
	}
	return writeFailure(replaceFile(f.ownerPath(run.ID, ".json"), run.ID, append(data, '\n'), lasts))
}

// Get implements [Store].
func (f *Files) Get(_ context.Context, id RunID) (Run, error) {
	if !isFileName(id) {
		return Run{}, notFound(id)
	}
	path := f.ownerPath(id, ".json")
	data, _, err := readRecordFile(path)
	if errors.Is(err, fs.ErrNotExist) && f.putBack != nil && f.putBack(id) {
		data, _, err = readRecordFile(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return Run{}, notFound(id)
	}
	var run Run
	if err == nil {
		run, err = Decode(id, data)
	} else {
		run = flawed(id, Refused, err, skimFile(path))
	}
	if err != nil {
		run.Flaw.Detail = withPath(path, err).Error()
	}
	run.ReadAt = time.Now()
	run.Lapsed = run.Lease > 0 && run.ReadAt.After(run.Renewed.Add(run.Lease))
	return run, nil
}

// getToWrite refuses a flawed run, whose file must stay as it is.
func (f *Files) getToWrite(ctx context.Context, id RunID) (Run, error) {
	run, err := f.Get(ctx, id)
	return run, cmp.Or(err, run.CheckWhole())
}

// Update implements [Store].
func (f *Files) Update(ctx context.Context, id RunID, change func(*Run) error) (run Run, err error) {
	locked := false
	update := func() error {
		locked = true
		if run, err = f.getToWrite(ctx, id); err != nil {
			return err
		}
		before := slices.Clone(run.Records)
		if err := change(&run); err != nil {
			return err
		}
		if err := f.checkDone(ctx, run, before); err != nil {
			return err
		}
		if run.Ended == nil {
			return f.writeOwner(run)
		}
		f.noteEnding(id)
		return f.reserve.SpendOn(tempPath(filepath.Join(f.dir, ownersDir), id), func() error { return f.writeOwner(run) })
	}
	// With no inode left, even the lock takes room.
	if err = f.locked(ctx, id, update); !locked && reserve.IsFull(err) {
		err = f.reaping(ctx, id, update)
	}
	return run, err
}

// Renew implements [Store].
func (f *Files) Renew(ctx context.Context, id RunID) error {
	_, err := f.Update(ctx, id, func(run *Run) error {
		run.Renewed = time.Now().UTC()
		return run.CheckOpen()
	})
	return err
}
