package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/reaper/reaper/internal/text"
	"github.com/reaper/reaper/sdk"
)

// Encode returns a run's JSON form, or fails with ErrRecordSize.
func Encode(run Run) ([]byte, error) {
	data, err := json.Marshal(run)
	// There must always be room left for the marks that end it.
	if run.Ended == nil && len(data)+2048+len(run.Records)*len(`,"done":true`) > MaxRecordSize {
		return nil, fmt.Errorf("run %s has too many endpoints and selectors: %w", run.ID, ErrRecordSize)
	}
	return data, err
}

// Decode reads a run from its JSON form. With an error it returns a flawed run, never a dead one.
func Decode(id RunID, data []byte) (Run, error) {
	var run Run
	err := decodeJSON(data, &run)
	switch {
	case run.Version > FormatVersion:
		err = fmt.Errorf("format %d is newer than this reaper's %d; upgrade reaper", run.Version, FormatVersion)
	case err != nil:
	case run.Version < 1 || run.ID != id || run.Began.IsZero():
		err = errors.New("it lacks a version, its own id or the time it began")
	case run.Owner != nil && (run.Owner.PID <= 0 || run.Owner.Start == 0 && run.Owner.Started.IsZero()):
		err = errors.New("its owner is no process")
	case run.Job != nil && (run.Job.ID == "" || run.Job.Nonce == "" || run.Job.Dir == "" || run.Deadline.IsZero() || len(run.Records) == 0):
		err = errors.New("its job lacks an id, a nonce, a folder, a deadline or a backend")
	default:
		err = checkRecords(run.Records)
	}
	if err != nil {
		return Run{ID: id, Flaw: &Flaw{Reason: OwnerUnknown, Detail: err.Error()}}, err
	}
	return run, nil
}

func checkRecords(records []Record) error {
	for i, record := range records {
		if record.Index != i || record.Backend == "" {
			return fmt.Errorf("record %d lacks its index or backend", i)
		}
		for _, kind := range record.Kinds {
			if err := checkKind(kind); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkKind refuses a kind that cannot end a list's file name.
func checkKind(kind sdk.Kind) error {
	if kind == "" || strings.Trim(string(kind), "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return fmt.Errorf("kind %q must be made of a-z, 0-9 and -", kind)
	}
	return nil
}

func decodeJSON[T Run | recordFile](data []byte, into *T) error {
	decoded, err := text.Decode(data)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(decoded), into)
}

// recordFile is rightsize's record, with its keys in rightsize's order.
type recordFile struct {
	PID        json.Number `json:"pid"`
	StartedISO string      `json:"startedIso"`
	Backend    string      `json:"backend"`
	MsbPath    string      `json:"msbPath,omitempty"`
}

func encodeRecord(run Run, record Record) ([]byte, error) {
	pid, started := 0, run.Began
	if run.Owner != nil {
		pid, started = run.Owner.PID, run.Owner.Started
	}
	file := recordFile{PID: json.Number(fmt.Sprint(pid)), StartedISO: started.UTC().Format("2006-01-02T15:04:05.000Z"), Backend: record.Backend}
	if record.Backend == "msb" {
		file.MsbPath = record.Program
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(file)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

func decodeRecord(data []byte) (Foreign, Record, error) {
	var file recordFile
	if err := decodeJSON(data, &file); err != nil {
		return Foreign{}, Record{}, err
	}
	pid, err := file.PID.Float64()
	if err != nil || pid < 1 || pid > math.MaxInt32 || pid != math.Trunc(pid) {
		return Foreign{}, Record{}, fmt.Errorf("pid %q is not a process id", file.PID)
	}
	started, err := parseTime(file.StartedISO)
	if err != nil {
		return Foreign{}, Record{}, fmt.Errorf("startedIso %q is not an RFC 3339 time", file.StartedISO)
	}
	backend := BackendName(file.Backend)
	if backend == "" {
		return Foreign{}, Record{}, errors.New("it names no backend")
	}
	return Foreign{PID: int(pid), Started: started.UTC()}, Record{Backend: backend, Program: file.MsbPath}, nil
}

// BackendName returns the one spelling of a backend's name.
func BackendName(name string) string {
	name = strings.ToLower(strings.TrimSpace(name))
	if name == "microsandbox" {
		return "msb"
	}
	return name
}

var (
	leapSecond = regexp.MustCompile(`(T\d\d:\d\d):60`)
	bareOffset = regexp.MustCompile(`([+-]\d\d)(\d\d)$`)
)

// parseTime also takes what RFC 3339 allows and Go does not: lower case, a space, a leap second.
// And it takes the offset of `date +%z`, which has no colon.
func parseTime(s string) (time.Time, error) {
	if t, err := time.Parse(time.RFC3339, s); err == nil {
		return t, nil
	}
	s = strings.Replace(strings.ToUpper(strings.TrimSpace(s)), " ", "T", 1)
	s = bareOffset.ReplaceAllString(s, "$1:$2")
	return time.Parse(time.RFC3339, leapSecond.ReplaceAllString(s, "$1:59"))
}
