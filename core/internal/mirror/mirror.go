// Package mirror keeps, on this machine, what a shared ledger says of this machine's process trees.
// Only this machine can cover those, so the copy is enough to end them by while the ledger is down.
package mirror

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/ledger"
)

// Store is a shared ledger with such a copy.
type Store struct {
	ledger.Store
	// Files is the copy, and Dir its folder.
	Files *ledger.Files
	Dir   string
}

// dirOf is where a cache folder has the copy of the ledger at a URL.
func dirOf(cacheDir, ledgerURL string) string {
	if parsed, err := url.Parse(ledgerURL); err == nil {
		parsed.User = nil // Not even a digest of a password is stored.
		query := parsed.Query()
		maps.DeleteFunc(query, func(name string, _ []string) bool { return strings.Contains(name, "password") })
		parsed.RawQuery = query.Encode()
		ledgerURL = parsed.String()
	}
	return filepath.Join(cacheDir, "reaper", "mirror", fmt.Sprintf("%.8x", sha256.Sum256([]byte(ledgerURL))))
}

// New adds the copy to a shared ledger.
func New(shared ledger.Store, cacheDir, ledgerURL string) Store {
	dir := dirOf(cacheDir, ledgerURL)
	return Store{Store: shared, Files: ledger.NewFiles(dir), Dir: dir}
}

// Add writes the copy first: a claim that is in it alone can only spare a tree for longer.
func (s Store) Add(ctx context.Context, id ledger.RunID, record ledger.Record, entries []ledger.Entry) error {
	if decide.IsTrees(record) {
		if err := s.copy(ctx, id, record, entries); err != nil {
			return err
		}
	}
	return s.Store.Add(ctx, id, record, entries)
}

func (s Store) copy(ctx context.Context, id ledger.RunID, record ledger.Record, entries []ledger.Entry) error {
	if _, err := s.Files.Get(ctx, id); err != nil {
		run, err := s.Get(ctx, id)
		if err != nil || run.Flaw != nil || run.Ended != nil {
			return err // The ledger has its own words for the others.
		}
		record.Index = 0
		run.Records, run.Lease = []ledger.Record{record}, 0
		if err := s.Files.Create(ctx, run); err != nil {
			if _, missing := s.Files.Get(ctx, id); missing != nil {
				return err
			}
		}
	}
	return s.Files.Add(ctx, id, record, entries)
}

// Amend implements [ledger.Amender], if the ledger does. A tree has no parts.
func (s Store) Amend(ctx context.Context, id ledger.RunID, record ledger.Record, entries []ledger.Entry) error {
	if amender, ok := s.Store.(ledger.Amender); ok {
		return amender.Amend(ctx, id, record, entries)
	}
	return nil
}

// Drop leaves what it cannot take out of the copy until the run is forgotten.
func (s Store) Drop(ctx context.Context, run ledger.Run, record ledger.Record, entries []ledger.Entry) error {
	err := s.Store.Drop(ctx, run, record, entries)
	if err == nil && decide.IsTrees(record) {
		copied, _ := s.Files.Get(ctx, run.ID)
		if record, found := copied.Find(record); found {
			_ = s.Files.Drop(ctx, copied, record, entries)
		}
	}
	return err
}

// Forget leaves what it cannot take out of the copy to Tidy.
func (s Store) Forget(ctx context.Context, run ledger.Run) error {
	err := s.Store.Forget(ctx, run)
	if copied, missing := s.Files.Get(ctx, run.ID); err == nil && missing == nil {
		_ = s.Files.Forget(ctx, copied)
	}
	return err
}

// Tidy also drops the copies of runs that another machine has forgotten.
func (s Store) Tidy(ctx context.Context) {
	s.Store.Tidy(ctx)
	copies, _ := s.Files.Runs(ctx, ledger.Query{})
	for _, copied := range copies {
		if _, err := s.Get(ctx, copied.ID); errors.Is(err, ledger.ErrNotFound) {
			_ = s.Files.Forget(ctx, copied)
		}
	}
	s.Files.Tidy(ctx)
}

// Local returns the copy as a ledger, in which owners are judged as they are in the shared one.
func (s Store) Local() ledger.Store { return local{s.Files, s.Store} }

type local struct {
	*ledger.Files
	shared ledger.Store
}

func (l local) LockPath(id ledger.RunID) string { return l.shared.LockPath(id) }
func (local) Shared() bool                      { return true }
