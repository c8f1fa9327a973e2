package sweep

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/flock"
)

func (s *Sweeper) postsDir() string { return filepath.Join(s.Catalog.CacheDir, "reaper", "watchdogs") }

// Post is a lock that a run's own watchdog holds, and removes when it leaves.
func (s *Sweeper) Post(id ledger.RunID) string {
	return filepath.Join(s.postsDir(), filepath.Base(string(id)))
}

// HasLostWatchdog reports whether a run had a watchdog of its own on this machine, which was killed.
func (s *Sweeper) HasLostWatchdog(id ledger.RunID) bool {
	held, _, err := flock.Probe(s.Post(id))
	return err == nil && !held
}

func (s *Sweeper) tidyPosts(ctx context.Context) {
	posts, _ := os.ReadDir(s.postsDir())
	for _, post := range posts {
		if id := ledger.RunID(post.Name()); s.HasLostWatchdog(id) {
			if _, err := s.Store.Get(ctx, id); errors.Is(err, ledger.ErrNotFound) {
				_ = os.Remove(s.Post(id))
			}
		}
	}
}
