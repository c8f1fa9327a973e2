package ledger_test

import (
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/test/rig"
)

// Windows refuses to open a file while it is being deleted.
func TestAnnouncementsAreReadWhileOthersAreWithdrawn(t *testing.T) {
	t.Parallel()
	store := ledger.NewFiles(t.TempDir())
	var removers errgroup.Group
	for range 8 {
		removers.Go(func() error {
			for range 50 {
				withdraw, err := store.Announce(t.Context(), ledger.Removal{Run: "r1"})
				if err != nil {
					return err
				}
				_, err = store.Removals(t.Context())
				if withdraw(); err != nil {
					return err
				}
			}
			return nil
		})
	}
	rig.Check(t, removers.Wait())
}
