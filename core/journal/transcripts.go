package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/flock"
	shell "github.com/reaper/reaper/internal/journal"
	"github.com/reaper/reaper/internal/text"
	"github.com/reaper/reaper/internal/trust"
)

const (
	statusFile = "job.json"
	// No encoded name holds a ~.
	savingExt = "~saving"
	lockExt   = "~lock"
)

// Transcripts are the saved jobs in the cache folder that it names. Each is a folder that appears
// whole or not at all, and then never changes:
//
//	reaper/transcripts/RUN/{job.json,stdout,stderr}
type Transcripts string

// Transcript is what job.json holds.
type Transcript struct {
	Status
	Job   ledger.Job    `json:"job"`
	Place ledger.Record `json:"place"`
}

// HostDir is where jobs that run on this machine write their journals.
func (t Transcripts) HostDir() string { return filepath.Join(string(t), "reaper", "journals") }

func (t Transcripts) dir() string { return filepath.Join(string(t), "reaper", "transcripts") }

func (t Transcripts) folder(run ledger.RunID) string {
	return filepath.Join(t.dir(), shell.Encode(string(run)))
}

func fileOf(stream shell.Stream) string {
	if stream == shell.Stderr {
		return "stderr"
	}
	return "stdout"
}

// Get returns the transcript of a job's run, or nil if none is saved.
func (t Transcripts) Get(run ledger.RunID) (*Transcript, error) { return read(t.folder(run)) }

func read(folder string) (*Transcript, error) {
	path := filepath.Join(folder, statusFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		err = trust.Path(path)
	}
	if err != nil {
		return nil, err
	}
	transcript := &Transcript{}
	decoded, err := text.Decode(data)
	if err == nil {
		err = json.Unmarshal([]byte(decoded), transcript)
	}
	if err == nil && (transcript.Saved.IsZero() || transcript.State == "") {
		err = errors.New("it lacks a status or the time it was saved")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; mend it, or delete its folder", path, err)
	}
	return transcript, nil
}

// All returns every transcript that can be read. The error is about the others.
func (t Transcripts) All() (all []Transcript, err error) {
	entries, err := os.ReadDir(t.dir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.IsDir() && !strings.Contains(entry.Name(), "~") {
			transcript, readErr := read(filepath.Join(t.dir(), entry.Name()))
			if err = errors.Join(err, readErr); transcript != nil {
				all = append(all, *transcript)
			}
		}
	}
	return all, err
}

// Copy writes a saved stream from an offset on.
func (t Transcripts) Copy(w io.Writer, run ledger.RunID, stream shell.Stream, from int64) error {
	file, err := os.Open(filepath.Join(t.folder(run), fileOf(stream)))
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil && from < info.Size() {
		_, err = io.Copy(w, io.NewSectionReader(file, from, info.Size()-from))
	}
	return err
}

// Lock waits until no other process is saving the run's transcript.
func (t Transcripts) Lock(ctx context.Context, run ledger.RunID) (unlock func(), err error) {
	return t.lock(ctx, t.folder(run)+lockExt)
}

// LockPruning makes prunes take turns. An id is free again once its journal is deleted, and a second
// prune that had judged the old journal would then delete the new one.
func (t Transcripts) LockPruning(ctx context.Context) (unlock func(), err error) {
	return t.lock(ctx, filepath.Join(t.dir(), lockExt))
}

func (t Transcripts) lock(ctx context.Context, path string) (unlock func(), err error) {
	if err := os.MkdirAll(t.dir(), 0o700); err != nil {
		return nil, err
	}
	lock, err := flock.Acquire(ctx, path)
	if err != nil {
		return nil, err
	}
	return lock.Remove, nil
}
