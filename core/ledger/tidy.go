package ledger

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/reaper/reaper/internal/flock"
)

// Tidy implements [Store]. It removes only files that reaper makes, and only under their lock.
func (f *Files) Tidy(ctx context.Context) {
	if f.checkFolders() != nil {
		return
	}
	for _, folder := range runFolders {
		f.tidyLedgerFolder(filepath.Join(f.dir, folder))
	}
	f.tidyLocks(writingDir, func(string) bool { return true })
	f.tidyLocks(removingDir, func(path string) bool {
		a, whole, _ := readAnnouncement(path)
		if whole && a.Until.IsZero() && len(a.Resources) > 0 {
			// Its remover was killed, perhaps a moment ago and with a request on its way.
			return f.Abandon(ctx, a.Removal, LongestLanding) == nil
		}
		return !a.mayLand()
	})
	f.tidyForeignMarks()
}

func (f *Files) tidyLocks(folder string, isStray func(path string) bool) {
	names, _ := fileNames(filepath.Join(f.dir, folder))
	for _, name := range names {
		path := filepath.Join(f.dir, folder, name)
		removeIfFree(path, func() bool { return isStray(path) })
	}
}

func (f *Files) tidyLedgerFolder(dir string) {
	names, _ := fileNames(dir)
	present := make(map[string]bool, len(names))
	for _, name := range names {
		present[name] = true
	}
	for _, name := range names {
		if writer, ok := strings.CutSuffix(name, tempSuffix); ok && len(writer) > 1 {
			_ = makeFolder(filepath.Join(f.dir, writingDir))
			removeIfFree(filepath.Join(f.dir, writingDir, writer[1:]), func() bool {
				_ = os.Remove(filepath.Join(dir, name))
				return true
			})
		}
		if id, ok := strings.CutSuffix(name, ".lock"); ok && !present[id+".json"] && filepath.Base(dir) == ownersDir {
			removeIfFree(f.LockPath(RunID(id)), func() bool { return isAbsent(f.ownerPath(RunID(id), ".json")) })
		}
		if id, ok := strings.CutSuffix(name, selectsExt); ok && !present[id+".json"] && filepath.Base(dir) == ownersDir {
			removeIfFree(filepath.Join(f.dir, writingDir, id), func() bool {
				if isAbsent(f.ownerPath(RunID(id), ".json")) {
					_ = os.Remove(filepath.Join(dir, name))
				}
				return true
			})
		}
	}
}

// removeIfFree takes the lock at path if it can, and removes the file if isStray then says so.
func removeIfFree(path string, isStray func() bool) {
	lock, err := flock.Try(path)
	if err != nil {
		return
	}
	if isStray() {
		lock.Remove()
	} else {
		lock.Release()
	}
}
