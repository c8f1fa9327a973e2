package contain

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reaper/reaper/internal/trust"
)

// store is the folder of records.
type store string

func storeIn(cacheDir string) store { return store(filepath.Join(cacheDir, "reaper", "trees")) }

func (s store) path(name string) string {
	sum := sha256.Sum256([]byte(name))
	return filepath.Join(string(s), hex.EncodeToString(sum[:idBytes])+recordSuffix)
}

// create writes a new record, and returns its file open for appending.
func (s store) create(r *record) (*os.File, error) {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return nil, err
	}
	r.path = s.path(r.Name)
	file, err := os.OpenFile(r.path, os.O_RDWR|os.O_APPEND|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("there is a process tree called %q already", r.Name)
	}
	if err != nil {
		return nil, err
	}
	if err := appendLine(file, *r); err != nil {
		return nil, errors.Join(err, file.Close(), r.remove())
	}
	return file, nil
}

// find returns the tree with this name, or an error that wraps [fs.ErrNotExist].
func (s store) find(name string) (*record, error) {
	r, err := readRecord(s.path(name))
	if err == nil {
		r.Name = name // A starter killed before its first write left none.
	}
	return r, err
}

// all passes over a bad file, which is an error only for whoever asks for its tree by name.
func (s store) all() ([]*record, error) {
	entries, err := os.ReadDir(string(s))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var records []*record
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), recordSuffix) || !entry.Type().IsRegular() {
			continue
		}
		r, err := readRecord(filepath.Join(string(s), entry.Name()))
		if err == nil {
			records = append(records, r)
		} else if !slices.ContainsFunc([]error{fs.ErrNotExist, fs.ErrPermission, trust.ErrUntrusted, errDamaged}, func(bad error) bool { return errors.Is(err, bad) }) {
			return nil, err
		}
	}
	return records, nil
}

// RecordPath is the file without which only its starter can end a tree.
func RecordPath(cacheDir, name string) string { return storeIn(cacheDir).path(name) }
