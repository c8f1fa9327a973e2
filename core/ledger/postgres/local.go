package postgres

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
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/durable"
	"github.com/reaper/reaper/internal/flock"
	"github.com/reaper/reaper/internal/trust"
)

// localFiles is the cache folder, which holds what no row can be trusted to say:
//
//	reaper/locks/RUN.lock              locked for as long as the owner lives
//	reaper/recorded/LEDGER/RUN/DIGEST  this machine wrote a record with that endpoint and program
type localFiles string

// settling is longer than any call between a run's folder being made and its row being committed.
const settling = 10 * time.Minute

func isPlain(name string) bool {
	return name != "" && len(name) <= 128 && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") == ""
}

// fileName keeps what a row says from becoming a path.
func fileName[T ~string](name T) string {
	if isPlain(string(name)) {
		return string(name)
	}
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:])
}

func (s *store) LockPath(id ledger.RunID) string { return s.local.lockPath(id) }

func (l localFiles) locksDir() string    { return filepath.Join(string(l), "reaper", "locks") }
func (l localFiles) recordedDir() string { return filepath.Join(string(l), "reaper", "recorded") }

func (l localFiles) lockPath(id ledger.RunID) string {
	return filepath.Join(l.locksDir(), fileName(id)+".lock")
}

func (l localFiles) runDir(ledgerID string, id ledger.RunID) string {
	return filepath.Join(l.recordedDir(), fileName(ledgerID), fileName(id))
}

func voucher(dir string, r ledger.Record) string {
	return filepath.Join(dir, fileName(fmt.Sprintf("%q", []string{r.Backend, r.Endpoint, r.Identity, r.Program})))
}

// vouch notes that this machine has had a hand in a run, and wrote these records of it.
func (l localFiles) vouch(ledgerID string, id ledger.RunID, records ...ledger.Record) error {
	dir := l.runDir(ledgerID, id)
	err := os.MkdirAll(dir, 0o700)
	for _, record := range records {
		path := voucher(dir, record)
		if _, missing := os.Lstat(path); err == nil && missing != nil {
			err = os.WriteFile(path, nil, 0o600)
			// A record that has lost its voucher is still reaped where it is configured.
			_, _ = durable.SyncFolder(dir), durable.SyncFolder(filepath.Dir(dir))
		}
	}
	if err != nil {
		return fmt.Errorf("cannot write the cache folder: %w; free some space, or set REAPER_CACHE_DIR to a writable folder", err)
	}
	return nil
}

func (l localFiles) markUntrusted(ledgerID string, run *ledger.Run) {
	if len(run.Records) == 0 {
		return
	}
	dir := l.runDir(ledgerID, run.ID)
	ours := trust.Path(dir) == nil
	for i, record := range run.Records {
		run.Records[i].Untrusted = !ours || trust.Path(voucher(dir, record)) != nil
	}
}

// forget leaves what it cannot remove to Tidy: Windows keeps a lock that is held.
func (l localFiles) forget(ledgerID string, id ledger.RunID) {
	_ = os.RemoveAll(l.runDir(ledgerID, id))
	_ = os.Remove(l.lockPath(id))
}

// settledRuns returns the runs known here whose rows are committed, if they ever will be.
func (l localFiles) settledRuns(ledgerID string) (ids []string) {
	folders, _ := os.ReadDir(filepath.Join(l.recordedDir(), fileName(ledgerID)))
	for _, folder := range folders {
		if info, err := folder.Info(); err == nil && isPlain(folder.Name()) && time.Since(info.ModTime()) > settling {
			ids = append(ids, folder.Name())
		}
	}
	return ids
}

// removeStrayLocks removes the free locks of runs that no ledger of this cache folder knows.
func (l localFiles) removeStrayLocks() {
	isStray := func(id ledger.RunID) bool {
		ledgers, err := os.ReadDir(l.recordedDir())
		return (err == nil || errors.Is(err, fs.ErrNotExist)) && !slices.ContainsFunc(ledgers, func(folder fs.DirEntry) bool {
			_, err := os.Lstat(l.runDir(folder.Name(), id))
			return !errors.Is(err, fs.ErrNotExist)
		})
	}
	files, _ := os.ReadDir(l.locksDir())
	for _, file := range files {
		name, isLock := strings.CutSuffix(file.Name(), ".lock")
		id := ledger.RunID(name)
		// Asked first too, since a lock that is held here for a moment makes a dead owner look alive.
		if !isLock || !isPlain(name) || !isStray(id) {
			continue
		}
		if lock, err := flock.Try(l.lockPath(id)); err == nil && isStray(id) {
			lock.Remove()
		} else if err == nil {
			lock.Release()
		}
	}
}
