package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/reaper/reaper/internal/text"
	"github.com/reaper/reaper/sdk"
)

// Encode returns a run's JSON form, or fails with ErrRecordSize.
func Encode(run Run) ([]byte, error) {
	data, err := json.Marshal(run)
	if err == nil && run.source != nil {
		data, err = withUnknownFields(data, run.source)
	}
	// There must always be room left for the marks that end it.
	if run.Ended == nil && len(data)+2048+len(run.Records)*len(`,"done":true`) > MaxRecordSize {
		return nil, fmt.Errorf("run %s has too many endpoints and selectors: %w", run.ID, ErrRecordSize)
	}
	return data, err
}

// Decode reads a run from its JSON form. With an error it returns a flawed run, never a dead one.
func Decode(id RunID, data []byte) (Run, error) {
	run, err := decodeRun(data)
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
		return flawed(id, OwnerUnknown, err, data), err
	}
	return run, nil
}

func decodeRun(data []byte) (run Run, err error) {
	decoded, err := text.Decode(data)
	if err != nil {
		return run, err
	}
	strict := json.NewDecoder(strings.NewReader(decoded))
	strict.DisallowUnknownFields()
	if strict.Decode(&run) == nil && strings.TrimSpace(decoded[strict.InputOffset():]) == "" {
		return run, nil
	}
	run = Run{source: []byte(decoded)}
	return run, json.Unmarshal(run.source, &run)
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

func decodeJSON[T salvage | recordFile](data []byte, into *T) error {
	decoded, err := text.Decode(data)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(decoded), into)
}
