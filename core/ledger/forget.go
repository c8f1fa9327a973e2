package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Forget implements [Store].
func (f *Files) Forget(ctx context.Context, run Run) error {
	if run.Foreign != nil {
		if err := f.removeRecords(run); err != nil {
			return err
		}
		return f.unmarkForeign(run)
	}
	return f.reaping(ctx, run.ID, func() error {
		if now, err := f.Get(ctx, run.ID); err == nil && now.Flaw == nil {
			if len(now.Records) > len(run.Records) {
				return fmt.Errorf("run %s %w", run.ID, ErrChanged)
			}
			if err := f.retire(ctx, now); err != nil {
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
		// Tidy removes these if this fails. Windows refuses a lock that is held.
		_, _ = os.Remove(f.ownerPath(run.ID, selectsExt)), os.Remove(f.LockPath(run.ID))
		for _, folder := range runFolders {
			_ = os.Remove(tempPath(filepath.Join(f.dir, folder), run.ID)) // Its owner may have died in a write.
		}
		return nil
	})
}

// retire calls every record done before the run's marks go. Killed just after that, the run would
// otherwise be reaped again, with nothing left to say what it had disowned.
func (f *Files) retire(ctx context.Context, run Run) error {
	if _, err := os.Lstat(f.ownerPath(run.ID, marksExt)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	before := slices.Clone(run.Records)
	for i := range run.Records {
		run.Records[i].Done = true
	}
	if err := f.checkDone(ctx, run, before); err != nil {
		return err
	}
	return f.writeOwner(run)
}

func (f *Files) checkDone(ctx context.Context, run Run, before []Record) error {
	return CheckDone(before, run.Records, func(record Record) ([]Entry, error) { return f.Entries(ctx, run, record) })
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
