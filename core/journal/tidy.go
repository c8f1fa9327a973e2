package journal

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/reaper/reaper/internal/flock"
	shell "github.com/reaper/reaper/internal/journal"
)

// Tidy deletes the transcripts that are past their retention, and what killed savers left half
// done. It is best effort.
func (t Transcripts) Tidy() {
	entries, _ := os.ReadDir(t.dir())
	for _, entry := range entries {
		name, _, _ := strings.Cut(entry.Name(), "~")
		folder := filepath.Join(t.dir(), name)
		switch entry.Name() {
		case lockExt:
		case name + lockExt, name + savingExt:
			discard(folder, false)
		case name:
			if transcript, _ := read(folder); transcript != nil && time.Since(transcript.Saved) > transcript.Job.Retain {
				t.deleteHostJournal(transcript)
				discard(folder, true)
			}
		}
	}
}

// discard moves a saved folder aside first, so that no reader meets half of it.
func discard(folder string, saved bool) {
	lock, err := flock.Try(folder + lockExt)
	if err != nil {
		return
	}
	defer lock.Remove()
	if saved {
		_ = os.Rename(folder, folder+savingExt)
	}
	_ = os.RemoveAll(folder + savingExt)
}

// deleteHostJournal keeps the cache folder from growing for want of a prune.
func (t Transcripts) deleteHostJournal(transcript *Transcript) {
	if transcript.Job.Dir != t.HostDir() || transcript.State == shell.Lost {
		return
	}
	for _, stream := range []shell.Stream{shell.Stderr, shell.Stdout} {
		path := filepath.Join(t.HostDir(), shell.Encode(transcript.ID)+string(stream))
		// A newer file is that of a later job with the same id.
		if info, err := os.Stat(path); err == nil && !info.ModTime().After(transcript.Saved) {
			_ = os.Remove(path)
		}
	}
}
