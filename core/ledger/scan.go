package ledger

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reaper/reaper/sdk"
)

// fileGroup is the files in a records folder that share a stem.
type fileGroup struct {
	stem  string
	kinds []sdk.Kind
}

// inventory is what the folders hold, before any file is read.
type inventory struct {
	// owned has a key for each owner file.
	owned   map[RunID][]fileGroup
	foreign []fileGroup
	strange []string
	// marked holds the foreign runs that have an ended mark.
	marked map[RunID]bool
}

// Runs implements [Store].
func (f *Files) Runs(ctx context.Context, query Query) (runs []Run, err error) {
	switch {
	case query.ID != "":
		if run, err := f.Get(ctx, query.ID); err == nil && run.Flaw == nil {
			return []Run{run}, f.checkFolders()
		}
	case f.areChildless(query.DescendantsOf):
		return nil, nil
	case query.DescendantsOf != nil:
		runs, err = f.runsThatSay(ctx, `"parent"`)
		return descendants(sorted(runs), query.DescendantsOf), cmp.Or(err, ctx.Err())
	case query.Watchdog != "":
		runs, err = f.runsThatSay(ctx, query.Watchdog)
		return slices.DeleteFunc(sorted(runs), func(run Run) bool { return !run.mayBeWatchedBy(query.Watchdog) }), cmp.Or(err, ctx.Err())
	}
	found, err := f.takeInventory(ctx)
	if err != nil {
		return nil, err
	}
	wanted := func(id RunID) bool { return query.ID == "" || query.ID == id }
	var readers []func() (Run, bool)
	for id, groups := range found.owned {
		if wanted(id) {
			readers = append(readers, func() (Run, bool) { return f.readOwned(ctx, id, groups) })
		}
	}
	for _, group := range found.foreign {
		if wanted(RunID(filepath.Base(group.stem))) {
			readers = append(readers, func() (Run, bool) {
				run, exists := group.readForeign()
				if found.marked[run.ID] {
					run.Ended = f.markOfForeign(run)
				}
				return run, exists
			})
		}
	}
	runs = readAll(ctx, readers)
	for _, path := range found.strange {
		if id := RunID(filepath.Base(path)); wanted(id) {
			runs = append(runs, Run{ID: id, Foreign: &Foreign{}, Flaw: &Flaw{Reason: Unrecognised, Detail: path + " is not a ledger file"}})
		}
	}
	return sorted(runs), ctx.Err()
}

func sorted(runs []Run) []Run {
	slices.SortFunc(runs, func(a, b Run) int { return cmp.Compare(a.ID, b.ID) })
	return runs
}

func readAll(ctx context.Context, readers []func() (Run, bool)) []Run {
	runs := make([]Run, len(readers))
	workers := min(runtime.GOMAXPROCS(0), 1+len(readers)/64)
	var done sync.WaitGroup
	for worker := range workers {
		done.Go(func() {
			for i := worker; i < len(readers) && ctx.Err() == nil; i += workers {
				if run, exists := readers[i](); exists {
					runs[i] = run
				}
			}
		})
	}
	done.Wait()
	return slices.DeleteFunc(runs, func(run Run) bool { return run.ID == "" })
}

func descendants(runs []Run, ancestors []RunID) []Run {
	children := map[RunID][]Run{}
	for _, run := range runs {
		if run.Parent != "" {
			children[run.Parent] = append(children[run.Parent], run)
		}
	}
	var found []Run
	for queue := slices.Clone(ancestors); len(queue) > 0; queue = queue[1:] {
		for _, child := range children[queue[0]] {
			found, queue = append(found, child), append(queue, child.ID)
		}
		delete(children, queue[0])
	}
	return found
}

// takeInventory lists records before owners. An owner file is written before its records and
// deleted after them, so a record of ours is never taken for a foreign one.
func (f *Files) takeInventory(ctx context.Context) (inventory, error) {
	if err := f.checkFolders(); err != nil {
		return inventory{}, err
	}
	found := inventory{owned: map[RunID][]fileGroup{}, marked: map[RunID]bool{}}
	var groups []fileGroup
	for _, folder := range []string{sharedDir, privateDir} {
		more, strange, err := groupFiles(ctx, filepath.Join(f.dir, folder))
		if err != nil {
			return inventory{}, err
		}
		groups, found.strange = append(groups, more...), append(found.strange, strange...)
	}
	names, err := listFolder(ctx, filepath.Join(f.dir, ownersDir))
	if err != nil {
		return inventory{}, err
	}
	for _, name := range names {
		if id, ok := strings.CutSuffix(name, ".json"); ok && !strings.HasPrefix(name, ".") {
			found.owned[RunID(id)] = nil
		}
	}
	for _, group := range groups {
		if id, ok := f.ownerOf(filepath.Base(group.stem), found.owned); ok {
			found.owned[id] = append(found.owned[id], group)
		} else {
			found.foreign = append(found.foreign, group)
		}
	}
	if len(found.foreign) > 0 {
		names, err = fileNames(filepath.Join(f.dir, endedDir))
		for _, name := range names {
			found.marked[RunID(name)] = true
		}
	}
	return found, err
}

func (f *Files) ownerOf(name string, known map[RunID][]fileGroup) (RunID, bool) {
	ids := []RunID{RunID(name)}
	if ext := filepath.Ext(name); len(ext) > 1 && strings.Trim(ext[1:], "0123456789") == "" {
		ids = append(ids, RunID(strings.TrimSuffix(name, ext)))
	}
	for _, id := range ids {
		if _, ok := known[id]; ok {
			return id, true
		}
		// A listing can miss a file that is being replaced.
		if _, err := os.Lstat(f.ownerPath(id, ".json")); !errors.Is(err, fs.ErrNotExist) {
			return id, true
		}
	}
	return "", false
}

func groupFiles(ctx context.Context, dir string) (groups []fileGroup, strange []string, err error) {
	names, err := listFolder(ctx, dir)
	places := make(map[string]int, len(names))
	for _, name := range names {
		ext := filepath.Ext(name)
		kind, isList := kindOfList(ext)
		if strings.HasSuffix(name, tempSuffix) {
			continue
		}
		if strings.HasPrefix(name, ".") || ext != ".json" && !isList {
			strange = append(strange, filepath.Join(dir, name))
			continue
		}
		stem := strings.TrimSuffix(name, ext)
		place, ok := places[stem]
		if !ok {
			place, places[stem] = len(groups), len(groups)
			groups = append(groups, fileGroup{stem: filepath.Join(dir, stem)})
		}
		if isList {
			groups[place].kinds = append(groups[place].kinds, kind)
		}
	}
	return groups, strange, err
}

func (f *Files) readOwned(ctx context.Context, id RunID, groups []fileGroup) (Run, bool) {
	run, err := f.Get(ctx, id)
	if run.Flaw != nil {
		for i, group := range groups {
			run.Records = append(run.Records, Record{Index: i, Kinds: group.kinds, stem: group.stem})
		}
	}
	return run, err == nil
}

func (g fileGroup) readForeign() (Run, bool) {
	var (
		foreign Foreign
		record  Record
		flaw    *Flaw
	)
	path := g.stem + ".json"
	data, info, err := readRecordFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		flaw = &Flaw{Reason: NoRecord, Detail: path + " is missing"}
	case err != nil:
		flaw = &Flaw{Reason: Refused, Detail: err.Error()}
	default:
		if foreign, record, err = decodeRecord(data); err != nil {
			flaw = &Flaw{Reason: Unparseable, Detail: withPath(path, err).Error()}
		}
		foreign.Modified = info.ModTime()
	}
	exists := flaw == nil || flaw.Reason != NoRecord
	for _, kind := range g.kinds {
		if info, err := os.Lstat(listPath(g.stem, kind)); err == nil {
			exists = true
			if info.ModTime().After(foreign.Modified) {
				foreign.Modified = info.ModTime()
			}
		}
	}
	record.Kinds, record.stem = g.kinds, g.stem
	return Run{
		ID: RunID(filepath.Base(g.stem)), Began: foreign.Started, Records: []Record{record},
		ReadAt: time.Now(), Foreign: &foreign, Flaw: flaw,
	}, exists
}
