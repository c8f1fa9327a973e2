package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/reaper/reaper/internal/flock"
	"github.com/reaper/reaper/internal/text"
)

const (
	ownersDir     = "owners"
	sharedDir     = "runs"
	privateDir    = "plugin-runs"
	writingDir    = "reaper/writing"
	removingDir   = "reaper/removing"
	writeLockWait = 30 * time.Second
)

// Files is the ledger in a cache folder.
type Files struct {
	dir     string
	indexes indexCache
	covers  coverBatcher
}

var _ Store = (*Files)(nil)

// NewFiles returns the ledger in dir, which is made at the first write.
func NewFiles(dir string) *Files { return &Files{dir: dir} }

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
	return f.locked(ctx, run.ID, func() error {
		if err := f.checkFolders(); err != nil {
			return err
		}
		if _, err := os.Lstat(f.ownerPath(run.ID, ".json")); err == nil {
			return fmt.Errorf("run %s exists already", run.ID)
		}
		return f.writeOwner(run)
	})
}

func (f *Files) writeOwner(run Run) error {
	data, err := Encode(run)
	if err != nil {
		return err
	}
	return writeFailure(replaceFile(f.ownerPath(run.ID, ".json"), run.ID, append(data, '\n')))
}

// Get implements [Store].
func (f *Files) Get(_ context.Context, id RunID) (Run, error) {
	if !isFileName(id) {
		return Run{}, notFound(id)
	}
	path := f.ownerPath(id, ".json")
	data, _, err := readRecordFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Run{}, notFound(id)
	}
	run := Run{ID: id, Flaw: &Flaw{Reason: Refused}}
	if err == nil {
		run, err = Decode(id, data)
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
	if err == nil && run.Flaw != nil {
		err = errors.New(run.Flaw.Detail)
	}
	return run, err
}

// Update implements [Store].
func (f *Files) Update(ctx context.Context, id RunID, change func(*Run) error) (run Run, err error) {
	err = f.locked(ctx, id, func() error {
		if run, err = f.getToWrite(ctx, id); err != nil {
			return err
		}
		if err := change(&run); err != nil {
			return err
		}
		return f.writeOwner(run)
	})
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

// Forget implements [Store].
func (f *Files) Forget(ctx context.Context, run Run) error {
	if run.Foreign != nil {
		return f.removeRecords(run)
	}
	return f.locked(ctx, run.ID, func() error {
		if now, err := f.Get(ctx, run.ID); err == nil && now.Flaw == nil {
			if len(now.Records) > len(run.Records) {
				return fmt.Errorf("run %s %w", run.ID, ErrChanged)
			}
			if err := f.retire(now); err != nil {
				return err
			}
		}
		if err := f.removeRecords(run); err != nil {
			return err
		}
		f.indexes.forget(f.ownerPath(run.ID, marksExt))
		if err := removeFiles(f.ownerPath(run.ID, marksExt), f.ownerPath(run.ID, ".json")); err != nil {
			return err
		}
		_ = os.Remove(f.LockPath(run.ID)) // Windows refuses while it is held. Its holder or Tidy removes it then.
		return nil
	})
}

// retire calls every record done before the run's marks go. Killed just after that, the run would
// otherwise be reaped again, with nothing left to say what it had disowned.
func (f *Files) retire(run Run) error {
	if _, err := os.Lstat(f.ownerPath(run.ID, marksExt)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for i := range run.Records {
		run.Records[i].Done = true
	}
	return f.writeOwner(run)
}

// removeRecords takes the lists first: left without their record, they would be kept for ever.
func (f *Files) removeRecords(run Run) error {
	for _, record := range run.Records {
		stem := f.stem(run, record)
		for _, kind := range record.Kinds {
			f.indexes.forget(listPath(stem, kind))
			if err := removeFiles(listPath(stem, kind)); err != nil {
				return err
			}
		}
		if err := removeFiles(stem + ".json"); err != nil {
			return err
		}
	}
	return nil
}
