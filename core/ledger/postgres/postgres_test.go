package postgres

import (
	"testing"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/ledger/internal/contract"
	"github.com/reaper/reaper/internal/rig"
	"github.com/reaper/reaper/internal/rig/pgrig"
)

func openIn(t testing.TB, url, cacheDir string) *store {
	t.Helper()
	opened, err := Open(t.Context(), url, cacheDir)
	rig.Check(t, err)
	t.Cleanup(func() { _ = opened.Close() })
	return opened.(*store)
}

// open returns a store as a new process on a new machine has it.
func open(t testing.TB, url string) *store {
	t.Helper()
	return openIn(t, url, t.TempDir())
}

func lease(t testing.TB, s *store, id ledger.RunID, host string, period time.Duration) {
	t.Helper()
	run := contract.Run(id)
	run.Host, run.Lease = host, period
	rig.Check(t, s.Create(t.Context(), run))
}

func TestContract(t *testing.T) {
	t.Parallel()
	server := pgrig.Shared(t)
	contract.Test(t, func(t *testing.T) (a, b ledger.Store) {
		url, cacheDir := server.Ledger(t), t.TempDir()
		return openIn(t, url, cacheDir), openIn(t, url, cacheDir)
	})
}
