package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// foreignMark is the ended mark of a foreign run, whose own files have no room for one.
type foreignMark struct {
	// PID and Started tell the run from a later one with the same id.
	PID     int       `json:"pid"`
	Started time.Time `json:"started"`
	Ended   Ending    `json:"ended"`
}

var _ ForeignMarker = (*Files)(nil)

func (f *Files) foreignMarkPath(id RunID) string { return filepath.Join(f.dir, endedDir, string(id)) }

// MarkForeign implements [ForeignMarker]. It does not sync: without its mark, a run is marked again.
func (f *Files) MarkForeign(_ context.Context, run Run, ended Ending) error {
	data, err := json.Marshal(foreignMark{PID: run.Foreign.PID, Started: run.Foreign.Started, Ended: ended})
	if err != nil {
		return err
	}
	path := f.foreignMarkPath(run.ID)
	return writeFailure(f.reserve.Spend(func() error {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		return os.WriteFile(path, data, 0o600)
	}))
}

func (f *Files) markOfForeign(run Run) *Ending {
	var mark foreignMark
	data, _, err := readRecordFile(f.foreignMarkPath(run.ID))
	if err != nil || json.Unmarshal(data, &mark) != nil || run.Flaw != nil || mark.PID != run.Foreign.PID || !mark.Started.Equal(run.Foreign.Started) {
		return nil
	}
	return &mark.Ended
}

func (f *Files) unmarkForeign(run Run) error {
	if run.Ended == nil {
		return nil
	}
	return removeFiles(f.foreignMarkPath(run.ID))
}

// tidyForeignMarks removes the marks of runs that rightsize, or a person, has deleted.
func (f *Files) tidyForeignMarks() {
	names, _ := fileNames(filepath.Join(f.dir, endedDir))
	for _, name := range names {
		if isAbsent(filepath.Join(f.dir, sharedDir, name+".json")) && isAbsent(filepath.Join(f.dir, privateDir, name+".json")) {
			_ = os.Remove(f.foreignMarkPath(RunID(name)))
		}
	}
}

func isAbsent(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
