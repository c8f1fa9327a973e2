package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/reaper/reaper/internal/durable"
	shell "github.com/reaper/reaper/internal/journal"
	"github.com/reaper/reaper/internal/sharing"
)

// Save durably stores a transcript, with as many of the journal's bytes as its status counts, and
// sets its time. The caller holds the run's lock, and has found none saved.
func (t Transcripts) Save(ctx context.Context, transcript *Transcript, journal shell.Journal) error {
	folder := t.folder(transcript.Run)
	saving := folder + savingExt
	defer os.RemoveAll(saving)
	err := fill(ctx, saving, transcript, journal)
	if err == nil {
		err = os.RemoveAll(folder) // What a person left of it, with no status, is no transcript.
	}
	if err == nil {
		err = sharing.Retry(func() error { return os.Rename(saving, folder) })
	}
	if err == nil {
		err = errors.Join(durable.SyncFolder(t.dir()), durable.SyncFolder(filepath.Dir(t.dir())))
	}
	if err != nil {
		return fmt.Errorf("cannot save the transcript: %w", err)
	}
	return nil
}

func fill(ctx context.Context, folder string, transcript *Transcript, journal shell.Journal) error {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	for stream, size := range map[shell.Stream]int64{shell.Stdout: transcript.StdoutBytes, shell.Stderr: transcript.StderrBytes} {
		err := writeFile(filepath.Join(folder, fileOf(stream)), func(w io.Writer) error {
			_, err := journal.Copy(ctx, w, stream, 0, size)
			return err
		})
		if err != nil {
			return err
		}
	}
	transcript.Saved = time.Now().UTC()
	if err := writeFile(filepath.Join(folder, statusFile), func(w io.Writer) error { return json.NewEncoder(w).Encode(transcript) }); err != nil {
		return err
	}
	return durable.SyncFolder(folder)
}

func writeFile(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
