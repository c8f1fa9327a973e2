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
)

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
