package ledger

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/reaper/reaper/internal/durable"
	"github.com/reaper/reaper/internal/sharing"
	"github.com/reaper/reaper/internal/trust"
)

const tempSuffix = ".reaper-tmp"

// openTrusted opens a plain file that nobody else could have written.
func openTrusted(path string, flags int) (*os.File, fs.FileInfo, error) {
	file, err := openFile(path, flags)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a plain file", path)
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

// replaceFile writes a whole file, atomically and durably. The caller holds the write lock of id.
func replaceFile(path string, id RunID, data []byte) error {
	temp := filepath.Join(filepath.Dir(path), "."+string(id)+tempSuffix)
	file, err := inFolder(temp, func() (*os.File, error) { return openFile(temp, os.O_WRONLY|os.O_CREATE|os.O_TRUNC) })
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = sharing.Retry(func() error { return os.Rename(temp, path) })
	}
	if err != nil {
		_ = os.Remove(temp)
		return err
	}
	return durable.SyncFolder(filepath.Dir(path))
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
func fileNames(dir string) ([]string, error) {
	folder, err := os.Open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.Readdirnames(0)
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
