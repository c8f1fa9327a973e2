package postgres

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/ledger/internal/contract"
	"github.com/reaper/reaper/internal/test/pgrig"
	"github.com/reaper/reaper/internal/test/rig"
)

func untrusted(t *testing.T, s *store) (flags []bool) {
	t.Helper()
	for _, record := range contract.Get(t, s, "r1").Records {
		flags = append(flags, record.Untrusted)
	}
	return flags
}

func TestOnlyThisMachinesOwnRecordsAreTrusted(t *testing.T) {
	t.Parallel()
	url := pgrig.Shared(t).Ledger(t)
	here, there := open(t, url), open(t, url)
	run := contract.Run("r1")
	run.Records = []ledger.Record{contract.Docker("e1")}
	rig.Check(t, here.Create(t.Context(), run))
	rig.Check(t, here.Add(t.Context(), "r1", contract.Docker("e2"), nil))
	rig.Check(t, there.Add(t.Context(), "r1", contract.Docker("e3"), nil))
	contract.Want(t, "untrusted here", untrusted(t, here), false, false, true)
	contract.Want(t, "untrusted there", untrusted(t, there), true, true, false)

	theirs := contract.Get(t, here, "r1").Records[2]
	rig.Check(t, here.Add(t.Context(), "r1", theirs, contract.Sandboxes(ledger.Inherited, "web")))
	contract.Want(t, "untrusted after a hand-over", untrusted(t, here), false, false, true)

	if runtime.GOOS != "windows" {
		dir := there.local.runDir(*there.ledgerID.Load(), "r1")
		rig.Check(t, os.Chmod(dir, 0o777))
		contract.Want(t, "untrusted where anyone may vouch", untrusted(t, there), true, true, true)
	}

	_, err := there.Update(t.Context(), "r1", func(run *ledger.Run) error {
		run.Records[0].Program, run.Records[1].Endpoint = "/tmp/other", "other"
		return nil
	})
	rig.Check(t, err)
	contract.Want(t, "untrusted once changed", untrusted(t, here), true, true, true)
}

func TestLocalFilesGoWithTheirRun(t *testing.T) {
	t.Parallel()
	server, cacheDir := pgrig.Shared(t), t.TempDir()
	url := server.Ledger(t)
	here, otherLedger := openIn(t, url, cacheDir), openIn(t, server.Ledger(t), cacheDir)
	rig.Check(t, os.MkdirAll(here.local.locksDir(), 0o700))
	for id, s := range map[ledger.RunID]*store{"stays": here, "reaped-here": here, "reaped-elsewhere": here, "in-other-ledger": otherLedger} {
		lease(t, s, id, "host-a", 0)
		rig.Check(t, os.WriteFile(s.LockPath(id), nil, 0o600))
		rig.Check(t, os.Chtimes(s.local.runDir(*s.ledgerID.Load(), id), time.Time{}, time.Now().Add(-2*settling)))
	}
	rig.Check(t, here.local.vouch(*here.ledgerID.Load(), "not-yet-committed"))
	rig.Check(t, here.Forget(t.Context(), contract.Run("reaped-here")))
	rig.Check(t, open(t, url).Forget(t.Context(), contract.Run("reaped-elsewhere")))
	here.Tidy(t.Context())

	for pattern, want := range map[string][]string{
		filepath.Join(here.local.locksDir(), "*"):                                  {"in-other-ledger.lock", "stays.lock"},
		filepath.Join(here.local.recordedDir(), *here.ledgerID.Load(), "*"):        {"not-yet-committed", "stays"},
		filepath.Join(here.local.recordedDir(), *otherLedger.ledgerID.Load(), "*"): {"in-other-ledger"},
	} {
		paths, err := filepath.Glob(pattern)
		rig.Check(t, err)
		for i, path := range paths {
			paths[i] = filepath.Base(path)
		}
		contract.Want(t, pattern, paths, want...)
	}
	if dir := filepath.Dir(here.LockPath("../../up")); dir != here.local.locksDir() {
		t.Errorf("an id led to %s", dir)
	}
}
