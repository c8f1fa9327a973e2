package ledger

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/reaper/reaper/internal/durable"
	"github.com/reaper/reaper/internal/sharing"
	"github.com/reaper/reaper/internal/trust"
)

const tempSuffix = ".reaper-tmp"

var errNotPlain = errors.New("is not a plain file")

// isBadFile tells a fault of one file from one of the machine, which may pass.
func isBadFile(err error) bool {
	return slices.ContainsFunc([]error{errNotPlain, trust.ErrUntrusted, fs.ErrPermission, syscall.EISDIR, syscall.ELOOP, syscall.ENXIO},
		func(bad error) bool { return errors.Is(err, bad) })
}

// openTrusted opens a plain file that nobody else could have written.
func openTrusted(path string, flags int) (*os.File, fs.FileInfo, error) {
	file, err := openFile(path, flags)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s %w", path, errNotPlain)
	}
	if err == nil {
		err = trust.Info(path, info)
	}
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func readRecordFile(path string) ([]byte, fs.FileInfo, error) {
	file, info, err := openTrusted(path, os.O_RDONLY)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	if info.Size() > MaxRecordSize {
		return nil, nil, fmt.Errorf("%s has %d bytes: %w", path, info.Size(), ErrRecordSize)
	}
	data := make([]byte, info.Size())
	n, err := io.ReadFull(file, data)
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		err = nil // Someone is rewriting it in place. It is then unparseable, and recent.
	}
	return data[:n], info, err
}

// checkFolders refuses a ledger whose files someone else could replace or delete.
func (f *Files) checkFolders() error {
	for _, name := range []string{".", ownersDir, sharedDir, privateDir, "reaper"} {
		path := filepath.Join(f.dir, name)
		info, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = trust.Info(path, info)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Check refuses a cache folder that is not this user's alone. Every write does so first, since a
// file that root made there would lock its user out.
func (f *Files) Check() error {
	if f.checked.Load() {
		return nil
	}
	err := f.checkFolders()
	f.checked.Store(err == nil)
	return err
}

// inFolder calls open, and makes path's folder first if that is what it lacks.
func inFolder[T any](path string, open func() (T, error)) (T, error) {
	opened, err := open()
	if !errors.Is(err, fs.ErrNotExist) {
		return opened, err
	}
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return opened, err
	}
	return open()
}

func makeFolder(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return durable.SyncFolder(filepath.Dir(dir))
}

// lifespan is how long a write has to last.
type lifespan int

const (
	forGood lifespan = iota
	// wholeOrNot may be undone by a power cut, but not torn.
	wholeOrNot
	// thisBoot is for what is about process trees alone, which a power cut ends too.
	thisBoot
)

func lifespanOf(run Run, record Record) lifespan {
	if record.Backend == "process" && run.Owner != nil && run.Job == nil {
		return thisBoot
	}
	return forGood
}

func (l lifespan) syncFile(file *os.File) error {
	if l == thisBoot {
		return nil
	}
	return file.Sync()
}

func (l lifespan) syncFolderOf(path string) error {
	if l != forGood {
		return nil
	}
	return durable.SyncFolder(filepath.Dir(path))
}

// replaceFile writes a whole file atomically. The caller holds the write lock of id.
func replaceFile(path string, id RunID, data []byte, lasts lifespan) error {
	temp := tempPath(filepath.Dir(path), id)
	file, err := inFolder(temp, func() (*os.File, error) { return openFile(temp, os.O_WRONLY|os.O_CREATE) })
	if err != nil {
		return err
	}
	if err = writeOver(file, data); err == nil {
		err = lasts.syncFile(file)
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = sharing.Retry(func() error { return os.Rename(temp, path) })
	}
	if err != nil {
		_ = os.Remove(temp)
		return err
	}
	return lasts.syncFolderOf(path)
}

func tempPath(dir string, id RunID) string {
	return filepath.Join(dir, "."+string(id)+tempSuffix)
}

// writeOver uses the room that the file has, which may be a piece of the reserve.
func writeOver(file *os.File, data []byte) error {
	info, err := file.Stat()
	if err == nil {
		_, err = file.Write(data)
	}
	if err == nil && info.Size() > int64(len(data)) {
		err = file.Truncate(int64(len(data)))
	}
	return err
}

func removeFiles(paths ...string) error {
	for _, path := range paths {
		if err := sharing.Retry(func() error { return os.Remove(path) }); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return writeFailure(err)
		}
	}
	return nil
}

// fileNames lists a folder, which need not exist.
func fileNames(dir string) ([]string, error) { return listFolder(context.Background(), dir) }

func listFolder(ctx context.Context, dir string) (names []string, err error) {
	folder, err := os.Open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	for ctx.Err() == nil {
		more, err := folder.Readdirnames(crowd)
		if names = append(names, more...); errors.Is(err, io.EOF) {
			return names, nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
}

func writeFailure(err error) error {
	_, onPath := errors.AsType[*fs.PathError](err)
	if _, onLink := errors.AsType[*os.LinkError](err); !onPath && !onLink {
		return err
	}
	return fmt.Errorf("cannot write the ledger: %w; free some space, or set REAPER_CACHE_DIR to a writable folder", err)
}

func withPath(path string, err error) error {
	if strings.Contains(err.Error(), path) {
		return err
	}
	return fmt.Errorf("%s: %w", path, err)
}
