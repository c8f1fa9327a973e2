package contain

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/sharing"
	"github.com/reaper/reaper/internal/trust"
	"github.com/reaper/reaper/sdk"
)

const (
	recordSuffix  = ".tree"
	largestRecord = 64 << 10
	idBytes       = 16
)

// record is all that a stranger needs to end a tree. Its file holds JSON objects, one a line, each
// adding fields to those before. It is never synced: a tree does not outlive its boot.
type record struct {
	Name string `json:"name,omitempty"`
	// ID is random. It names the cgroup, the keeper and the job, and is the inherited marker.
	ID      string        `json:"id,omitempty"`
	Labels  sdk.Labels    `json:"labels,omitempty"`
	Created time.Time     `json:"created,omitzero"`
	Grace   time.Duration `json:"grace,omitempty"`
	Starter proc.Identity `json:"starter,omitzero"`
	// Depth is how often the starter's ancestors were detached. Deeper processes are not the tree's.
	Depth  uint64        `json:"depth,omitempty"`
	Cgroup string        `json:"cgroup,omitempty"`
	Keeper proc.Identity `json:"keeper,omitzero"`
	Root   proc.Identity `json:"root,omitzero"`
	// Warned is when the tree got its TERM, so that a second remover neither repeats it nor
	// starts the grace period again.
	Warned time.Time `json:"warned,omitzero"`
	// Empty means that the tree is proven to have no process left.
	Empty bool `json:"empty,omitempty"`

	path string
}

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
	file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|os.O_EXCL, 0o600)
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

func appendLine(file io.Writer, fields record) error {
	line, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	if len(line) > largestRecord/2 {
		return fmt.Errorf("a tree's name and labels may take %d KiB at most", largestRecord/2>>10)
	}
	_, err = file.Write(append(line, '\n'))
	return err
}

// note adds fields to the record's file, if it has one. It never brings a removed one back.
func (r *record) note(fields record) error {
	if r.path == "" {
		return nil
	}
	return sharing.Retry(func() error {
		file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		return errors.Join(appendLine(file, fields), file.Close())
	})
}

func (r *record) remove() error {
	if r.path == "" {
		return nil
	}
	if err := sharing.Retry(func() error { return os.Remove(r.path) }); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// find returns the tree with this name, or an error that wraps [fs.ErrNotExist].
func (s store) find(name string) (*record, error) {
	r, err := readRecord(s.path(name))
	if err == nil {
		r.Name = name // A starter killed before its first write left none.
	}
	return r, err
}

func (s store) all() ([]*record, error) {
	entries, err := os.ReadDir(string(s))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var records []*record
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), recordSuffix) {
			continue
		}
		r, err := readRecord(filepath.Join(string(s), entry.Name()))
		if err == nil {
			records = append(records, r)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return records, nil
}

func readRecord(path string) (r *record, err error) {
	err = sharing.Retry(func() error {
		r, err = readRecordOnce(path)
		return err
	})
	return r, err
}

func readRecordOnce(path string) (*record, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := trust.Path(path); err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, largestRecord+1))
	if err != nil {
		return nil, err
	}
	r, err := parseRecord(data)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w); end its processes by hand, then delete it", path, err)
	}
	r.path = path
	return r, nil
}

func parseRecord(data []byte) (*record, error) {
	if len(data) > largestRecord {
		return nil, fmt.Errorf("it is over %d KiB", largestRecord>>10)
	}
	// An unfinished line was never acted on.
	data = data[:bytes.LastIndexByte(data, '\n')+1]
	if len(data) == 0 {
		return &record{}, nil
	}
	r := &record{}
	for line := range bytes.Lines(data) {
		if err := json.Unmarshal(line, r); err != nil {
			return nil, err
		}
	}
	if id, err := hex.DecodeString(r.ID); err != nil || len(id) != idBytes {
		return nil, errors.New("it has no valid id")
	}
	if r.Cgroup != "" && (!filepath.IsAbs(r.Cgroup) || filepath.Base(r.Cgroup) != cgroupPrefix+r.ID) {
		return nil, errors.New("its cgroup is not this tree's")
	}
	return r, nil
}
