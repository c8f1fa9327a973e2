package contain

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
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
	// Descriptor is where the processes of a loose tree have its token.
	Descriptor int `json:"descriptor,omitempty"`
	// OwnsGroup means that the orphans in the starter's process group are the tree's.
	OwnsGroup bool `json:"ownsGroup,omitempty"`
	// Orphans are descendants that have lost their parents. They add up over the lines.
	Orphans []orphan `json:"orphans,omitempty"`
	// Input is the first process's standard input, which makes no filter of those that inherit it.
	Input pipeID `json:"input,omitempty"`
	// Outer is the record of the tree that the starter is in.
	Outer string `json:"outer,omitempty"`
	// Spare names the programs to leave running. InnerSpare is what trees within this one have named.
	Spare      []string `json:"spare,omitempty"`
	InnerSpare []string `json:"innerSpare,omitempty"`
	// Spared is what was left running. Like InnerSpare, it adds up over the lines.
	Spared []namedProcess `json:"spared,omitempty"`
	// Ended is what had to be signalled. It adds up too.
	Ended []namedProcess `json:"ended,omitempty"`
	// Warned is when the tree got its TERM, so that a second remover neither repeats it nor
	// starts the grace period again.
	Warned time.Time `json:"warned,omitzero"`
	// Empty means that the tree is proven to have no process left.
	Empty bool `json:"empty,omitempty"`

	path string
	// descendants has the ids of those that the starter has seen, in the starter of a loose tree.
	descendants *sync.Map //nolint:unused,nolintlint // Only on other systems.
}

type orphan struct {
	PID   int    `json:"pid"`
	Start uint64 `json:"start"`
}

var errDamaged = errors.New("is damaged")

// pipeID is the same for both ends of a pipe, and is 0 for none.
type pipeID uint64

func appendLine(file io.Writer, fields record) error {
	line, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	if len(line) > largestRecord/2 {
		return fmt.Errorf("a tree's name, labels and spared programs may take %d KiB at most", largestRecord/2>>10)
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

// noteIfRoom is for lists, which must not grow until the record counts as damaged.
func (r *record) noteIfRoom(fields record) error {
	line, _ := json.Marshal(fields)
	if info, err := os.Stat(r.path); err == nil && info.Size()+int64(len(line)) > largestRecord*3/4 {
		return fmt.Errorf("%s is full", r.path)
	}
	return r.note(fields)
}

// reread returns the record with what others have noted since, or as it is if it has gone.
func (r *record) reread() *record {
	if saved, err := readRecord(r.path); err == nil && saved.ID == r.ID {
		return saved
	}
	return r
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
		return nil, fmt.Errorf("%s %w (%w); end its processes by hand, then delete it", path, errDamaged, err)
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
		innerSpare, spared, orphans, ended := r.InnerSpare, r.Spared, r.Orphans, r.Ended
		r.InnerSpare, r.Spared, r.Orphans, r.Ended = nil, nil, nil, nil
		if err := json.Unmarshal(line, r); err != nil {
			return nil, err
		}
		r.InnerSpare, r.Spared = append(innerSpare, r.InnerSpare...), append(spared, r.Spared...)
		r.Orphans, r.Ended = append(orphans, r.Orphans...), append(ended, r.Ended...)
	}
	if id, err := hex.DecodeString(r.ID); err != nil || len(id) != idBytes {
		return nil, errors.New("it has no valid id")
	}
	if r.Cgroup != "" && (!filepath.IsAbs(r.Cgroup) || filepath.Base(r.Cgroup) != cgroupPrefix+r.ID) {
		return nil, errors.New("its cgroup is not this tree's")
	}
	return r, nil
}
