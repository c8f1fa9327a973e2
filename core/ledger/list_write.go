package ledger

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
)

// pageSize is the most that a kill or a power cut is sure to leave whole, so no line crosses it.
const pageSize = 4096

// index spares a writer from reading a list again while nobody else has changed it.
type index struct {
	info    fs.FileInfo
	offsets map[string]int64
	// used counts the bytes of lines that are not blank.
	used  int64
	plain bool
}

type indexCache struct{ byPath sync.Map }

func (c *indexCache) forget(path string) { c.byPath.Delete(path) }

// list is a set of lines in a file, open under its run's write lock.
type list struct {
	*index
	path  string
	run   RunID
	file  *os.File // Nil while there is no such file.
	cache *indexCache
	lasts lifespan
}

func (c *indexCache) open(path string, run RunID) (*list, error) {
	l := &list{path: path, run: run, cache: c, index: &index{offsets: map[string]int64{}, plain: true}}
	cached, _ := c.byPath.LoadAndDelete(path) // Only a clean close puts it back.
	file, info, err := openTrusted(path, os.O_RDWR)
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	}
	if err != nil {
		return nil, err
	}
	l.file = file
	if old, ok := cached.(*index); ok && os.SameFile(old.info, info) && old.info.Size() == info.Size() && old.info.ModTime().Equal(info.ModTime()) {
		l.index = old
		return l, nil
	}
	if err := l.read(info); err != nil {
		_ = file.Close()
		return nil, err
	}
	return l, nil
}

func (l *list) read(info fs.FileInfo) error {
	fresh, unique := &index{info: info, offsets: map[string]int64{}}, true
	plain, err := scanList(l.file, info.Size(), func(line string, offset int64) {
		if _, repeated := fresh.offsets[line]; repeated {
			unique = false
			return
		}
		fresh.offsets[line] = offset
		fresh.used += int64(len(line)) + 1
	})
	fresh.plain = plain && unique
	l.index = fresh
	return err
}

// close keeps the index unless failure says that it may be wrong.
func (l *list) close(failure error) {
	if l.file == nil {
		return
	}
	var err error
	if l.info, err = l.file.Stat(); err == nil && failure == nil {
		l.cache.byPath.Store(l.path, l.index)
	}
	_ = l.file.Close()
}

// has checks the file too: another process can blank a line within one tick of the file's clock.
func (l *list) has(line string) bool {
	offset, indexed := l.offsets[line]
	if !indexed || !l.plain {
		return indexed
	}
	stored := make([]byte, len(line))
	if _, err := l.file.ReadAt(stored, offset); err == nil && string(stored) != line {
		delete(l.offsets, line)
		return false
	}
	return true
}

// place indexes a line at the end of data, which will be written at base.
func (x *index) place(data []byte, base int64, line string) []byte {
	if room := pageSize - int(base+int64(len(data)))%pageSize; len(line)+1 > room {
		data = append(data, bytes.Repeat([]byte{'\n'}, room)...)
	}
	x.offsets[line] = base + int64(len(data))
	x.used += int64(len(line)) + 1
	return append(append(data, line...), '\n')
}

func (l *list) add(lines []string) error {
	seen := map[string]bool{}
	lines = slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		repeated := seen[line]
		seen[line] = true
		return repeated || l.has(line)
	})
	switch {
	case len(lines) == 0:
		return nil
	case len(l.offsets)+len(lines) > MaxListNames:
		return withPath(l.path, ErrListSize)
	case l.file == nil || !l.plain:
		return l.rewrite(append(l.lines(), lines...))
	}
	var data []byte
	end := l.info.Size()
	for _, line := range lines {
		data = l.place(data, end, line)
	}
	_, err := l.file.WriteAt(data, end)
	if err == nil {
		err = l.lasts.syncFile(l.file)
	}
	if err != nil {
		// Half of web-1 is somebody's web.
		return errors.Join(err, l.file.Truncate(end))
	}
	l.info, err = l.file.Stat()
	return err
}

// drop blanks lines in place if it may. A reader without the write lock could then see half a
// name, so the lists of a run that is being reaped are replaced whole.
func (l *list) drop(lines []string, inPlace bool) error {
	blanks := map[int64]int{}
	for _, line := range lines {
		if l.has(line) {
			blanks[l.offsets[line]] = len(line)
			l.used -= int64(len(line)) + 1
			delete(l.offsets, line)
		}
	}
	if len(blanks) == 0 {
		return nil
	}
	mostlyBlank := l.info.Size() > 4*l.used+pageSize
	if !inPlace || !l.plain || mostlyBlank || len(l.offsets) == 0 {
		// The index may hold lines that another process has blanked.
		if err := l.read(l.info); err != nil {
			return err
		}
		for _, line := range lines {
			delete(l.offsets, line)
		}
		return l.rewrite(l.lines())
	}
	for offset, size := range blanks {
		if _, err := l.file.WriteAt(bytes.Repeat([]byte{'\n'}, size), offset); err != nil {
			return err
		}
	}
	return l.lasts.syncFile(l.file)
}

func (l *list) lines() []string {
	return slices.SortedFunc(maps.Keys(l.offsets), func(a, b string) int { return cmp.Compare(l.offsets[a], l.offsets[b]) })
}

// rewrite replaces the file, or removes it if there are no lines.
func (l *list) rewrite(lines []string) (err error) {
	if l.file != nil {
		_ = l.file.Close()
	}
	l.file, l.index = nil, &index{offsets: make(map[string]int64, len(lines)), plain: true}
	if len(lines) == 0 {
		if err := removeFiles(l.path); err != nil {
			return err
		}
		return l.lasts.syncFolderOf(l.path)
	}
	var data []byte
	for _, line := range lines {
		data = l.place(data, 0, line)
	}
	if err := replaceFile(l.path, l.run, data, l.lasts); err != nil {
		return err
	}
	l.file, l.info, err = openTrusted(l.path, os.O_RDWR)
	return err
}

func (c *indexCache) edit(path string, run RunID, lasts lifespan, change func(*list) error) error {
	l, err := c.open(path, run)
	if err != nil {
		return writeFailure(err)
	}
	l.lasts = lasts
	err = change(l)
	l.close(err)
	return writeFailure(err)
}
