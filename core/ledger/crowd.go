package ledger

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

// The ways in which one run's cost is kept from growing with the others. There is no index, since the
// first release and rightsize would write past it.

// crowd is the number of files in a folder from which reading them all is work.
const crowd = 512

// IsCrowded reports whether the ledger has hundreds of runs, at a cost that does not grow with them.
func (f *Files) IsCrowded() bool {
	return slices.ContainsFunc([]string{ownersDir, sharedDir}, func(name string) bool {
		folder, err := os.Open(filepath.Join(f.dir, name))
		if err != nil {
			return false
		}
		defer folder.Close()
		names, _ := folder.Readdirnames(crowd + 1)
		return len(names) > crowd
	})
}

// youngest follows the last run that was created here. If no owner file is written between its
// creation and its end, it has no child: see showChild. Only a crowded ledger goes by this.
type youngest struct {
	mu sync.Mutex
	id RunID
	// since is the time of the owners folder just after it was created.
	since     time.Time
	childless bool
}

// ownersTime is zero on a file system whose times are too coarse to tell by.
func (f *Files) ownersTime() time.Time {
	info, err := os.Stat(filepath.Join(f.dir, ownersDir))
	if err != nil || info.ModTime().Nanosecond()%int(time.Millisecond) == 0 {
		return time.Time{}
	}
	return info.ModTime()
}

func (f *Files) noteCreated(id RunID) {
	y := &f.youngest
	y.mu.Lock()
	defer y.mu.Unlock()
	y.id, y.since, y.childless = id, f.ownersTime(), false
}

// showChild gives the owners folder a time that is finer than the file system's tick, under the parent's lock.
// So either the parent's end sees that time, or its mark is there for the child to read.
func (f *Files) showChild(ctx context.Context, parent RunID) error {
	return f.locked(ctx, parent, func() error { return os.Chtimes(filepath.Join(f.dir, ownersDir), time.Time{}, time.Now()) })
}

// noteEnding comes just before the write of an end mark.
func (f *Files) noteEnding(id RunID) {
	y := &f.youngest
	y.mu.Lock()
	defer y.mu.Unlock()
	if y.id == id {
		y.childless = !y.since.IsZero() && f.ownersTime().Equal(y.since) && f.IsCrowded()
	}
}

func (f *Files) areChildless(ids []RunID) bool {
	y := &f.youngest
	y.mu.Lock()
	defer y.mu.Unlock()
	return y.childless && slices.Equal(ids, []RunID{y.id})
}

// runsThatSay returns the runs whose owner files hold some text, and those that may. It decodes no other.
func (f *Files) runsThatSay(ctx context.Context, text string) ([]Run, error) {
	if err := f.checkFolders(); err != nil {
		return nil, err
	}
	names, err := fileNames(filepath.Join(f.dir, ownersDir))
	var readers []func() (Run, bool)
	for _, name := range names {
		if id, ok := strings.CutSuffix(name, ".json"); ok && !strings.HasPrefix(name, ".") {
			readers = append(readers, func() (Run, bool) {
				data, _, err := readRecordFile(f.ownerPath(RunID(id), ".json"))
				if err == nil && utf8.Valid(data) && !bytes.ContainsAny(data, "\x00") && !bytes.Contains(data, []byte(text)) && !bytes.Contains(data, []byte(`\u`)) {
					return Run{}, false
				}
				run, err := f.Get(ctx, RunID(id))
				return run, err == nil
			})
		}
	}
	return readAll(ctx, readers), err
}
