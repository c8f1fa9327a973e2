package sweep

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/flock"
	"github.com/reaper/reaper/internal/sleep"
)

// longestQueue bounds the wait behind a sweep whose process is stopped, and any time in the notes.
const longestQueue = 5 * time.Minute

// turns is the folder in which start-up sweeps take turns. One works, and one more waits, since the
// first may have read the ledger too early for it.
type turns string

func turnsIn(cacheDir string) turns { return turns(filepath.Join(cacheDir, "reaper", "sweeping")) }

func (t turns) path(name string) string { return filepath.Join(string(t), name) }

// notes are what one start-up sweep leaves for the next. Without them it only does more.
type notes struct {
	RestUntil time.Time                  `json:"restUntil,omitzero"`
	PutOff    map[ledger.RunID]time.Time `json:"putOff,omitempty"`
}

// isAhead does not believe a time that a clock step has put far ahead.
func isAhead(at time.Time) bool { return time.Until(at) > 0 && time.Until(at) < longestQueue }

func (t turns) read() (n notes) {
	if info, err := os.Lstat(t.path("notes")); err == nil && info.Mode().IsRegular() {
		data, _ := os.ReadFile(t.path("notes"))
		_ = json.Unmarshal(data, &n)
	}
	return n
}

// turn has no lock where none can be made, as on a full disk, which is no reason not to sweep.
type turn struct {
	turns turns
	mu    sync.Mutex
	lock  *flock.Lock
}

func (t turns) await(ctx context.Context, patience time.Duration) (*turn, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = os.MkdirAll(string(t), 0o700) // Taking the lock tells.
	lock, err := flock.Acquire(ctx, t.path("working"))
	if errors.Is(err, flock.ErrBusy) {
		return nil, err
	}
	return &turn{turns: t, lock: lock}, nil
}

// queue returns no turn and no error if another sweep is waiting already, and so will do this one's work.
func (t turns) queue(ctx context.Context) (*turn, error) {
	_ = os.MkdirAll(string(t), 0o700)
	place, err := flock.Try(t.path("waiting"))
	if err == nil {
		defer place.Release()
	} else if errors.Is(err, flock.ErrBusy) {
		if isAhead(t.read().RestUntil) {
			return nil, nil
		}
		// If it is not waiting for anything, it may be stopped.
		got, _ := t.await(ctx, 0)
		return got, nil
	}
	for {
		got, err := t.await(ctx, longestQueue)
		rest := t.read().RestUntil
		if err != nil || !isAhead(rest) {
			return got, err
		}
		got.end()
		if err := sleep.For(ctx, time.Until(rest)); err != nil {
			return nil, err
		}
	}
}

func (t *turn) note(change func(*notes)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lock == nil {
		return
	}
	old := t.turns.read()
	n := notes{RestUntil: old.RestUntil, PutOff: map[ledger.RunID]time.Time{}}
	maps.Copy(n.PutOff, old.PutOff)
	maps.DeleteFunc(n.PutOff, func(_ ledger.RunID, until time.Time) bool { return !isAhead(until) })
	change(&n)
	if data, err := json.Marshal(n); err == nil && os.WriteFile(t.turns.path("notes.new"), data, 0o600) == nil {
		_ = os.Rename(t.turns.path("notes.new"), t.turns.path("notes"))
	}
}

func (t *turn) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lock != nil {
		t.lock.Release()
	}
	t.lock = nil
}
