package postgres

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/ledger/internal/contract"
	"github.com/reaper/reaper/internal/test/pgrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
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

func TestContractThroughPgBouncer(t *testing.T) {
	t.Parallel()
	newLedger := pgrig.Shared(t).Bouncer(t)
	contract.Test(t, func(t *testing.T) (a, b ledger.Store) {
		url, cacheDir := newLedger(t), t.TempDir()
		return openIn(t, url, cacheDir), openIn(t, url, cacheDir)
	})
}

func TestManyHostsMigrateAtOnce(t *testing.T) {
	t.Parallel()
	url := pgrig.Shared(t).Ledger(t)
	var hosts errgroup.Group
	var want []ledger.RunID
	for i := range 10 {
		s, id := open(t, url), ledger.RunID(fmt.Sprint("r", i))
		want = append(want, id)
		hosts.Go(func() error { return s.Create(t.Context(), contract.Run(id)) })
	}
	rig.Check(t, hosts.Wait())
	contract.Want(t, "runs", contract.IDs(t, open(t, url), ledger.Query{}), want...)
}

func TestANewerSchemaIsRefused(t *testing.T) {
	t.Parallel()
	url := pgrig.Shared(t).Ledger(t)
	lease(t, open(t, url), "r1", "host-a", 0)
	pgrig.Exec(t, url, `UPDATE reaper_schema SET version = version + 1`)
	if _, err := open(t, url).Runs(t.Context(), ledger.Query{}); err == nil || !strings.Contains(err.Error(), "upgrade reaper") {
		t.Errorf("got %v", err)
	}
}

func TestReadsWriteNothing(t *testing.T) {
	t.Parallel()
	url := pgrig.Shared(t).Ledger(t)
	writer := open(t, url)
	lease(t, writer, "r1", "host-a", time.Hour)
	rig.Check(t, writer.Add(t.Context(), "r1", contract.Docker("e"), contract.Sandboxes("", "web")))

	cacheDir := filepath.Join(t.TempDir(), "cache")
	reader := openIn(t, url+"&default_transaction_read_only=on", cacheDir)
	contract.Want(t, "runs", contract.IDs(t, reader, ledger.Query{}), "r1")
	contract.Want(t, "entries", contract.Entries(t, reader, "r1"), contract.Sandboxes("", "web")...)
	_, coversErr := reader.Covers(t.Context(), ledger.CoverQuery{Kind: sdk.Sandbox, Names: []string{"web"}})
	_, removalsErr := reader.Removals(t.Context())
	_, receiptsErr := reader.Receipts(t.Context(), ledger.ReceiptQuery{})
	rig.Check(t, errors.Join(coversErr, removalsErr, receiptsErr))
	_, err := os.Stat(cacheDir)
	contract.WantError(t, "the cache folder", err, fs.ErrNotExist)
}

func TestARunOfANewerFormatIsLeftAloneAndProtects(t *testing.T) {
	t.Parallel()
	url := pgrig.Shared(t).Ledger(t)
	s := open(t, url)
	lease(t, s, "r1", "host-a", 0)
	rig.Check(t, s.Add(t.Context(), "r1", contract.Docker("e"), contract.Sandboxes("", "web")))
	pgrig.Exec(t, url, `UPDATE reaper_runs SET body = '{"version":2}'`)

	if _, err := s.Update(t.Context(), "r1", func(*ledger.Run) error { return nil }); err == nil {
		t.Error("it was rewritten")
	}
	covers, err := s.Covers(t.Context(), ledger.CoverQuery{Place: contract.Docker("other"), Kind: sdk.Sandbox, Names: []string{"web"}})
	if rig.Check(t, err); len(covers) != 1 || covers[0].Run.Flaw == nil || covers[0].Run.Flaw.Reason != ledger.OwnerUnknown {
		t.Fatalf("got %+v", covers)
	}
	contract.Want(t, "protected", covers[0].Entries, contract.Sandboxes("", "web")...)
}

func TestTheLimitOnAListCountsWhatIsListedNow(t *testing.T) {
	t.Parallel()
	s := open(t, pgrig.Shared(t).Ledger(t))
	s.maxListNames = 3
	lease(t, s, "r1", "host-a", 0)
	add := func(names ...string) error {
		return s.Add(t.Context(), "r1", contract.Docker("e"), contract.Sandboxes("", names...))
	}
	rig.Check(t, errors.Join(add("a", "b"), add("a", "b")))
	contract.WantError(t, "past the limit", add("c", "d"), ledger.ErrListSize)
	rig.Check(t, s.Drop(t.Context(), contract.Run("r1"), contract.Docker("e"), contract.Sandboxes("", "a")))
	rig.Check(t, add("e", "f"))
	contract.Want(t, "entries", contract.Entries(t, s, "r1"), contract.Sandboxes("", "b", "e", "f")...)
}

func TestOldReceiptsGo(t *testing.T) {
	t.Parallel()
	url := pgrig.Shared(t).Ledger(t)
	s := open(t, url)
	receipts := []ledger.Receipt{{Name: "too old"}, {Name: "oldest kept"}, {Name: "newest"}}
	rig.Check(t, s.WriteReceipts(t.Context(), receipts[:2]))
	pgrig.Exec(t, url, fmt.Sprint(`ALTER TABLE reaper_receipts ALTER seq RESTART WITH `, keptReceipts+1))
	rig.Check(t, s.WriteReceipts(t.Context(), receipts[2:]))
	s.Tidy(t.Context())
	got, err := s.Receipts(t.Context(), ledger.ReceiptQuery{})
	rig.Check(t, err)
	contract.Want(t, "receipts", got, receipts[1:]...)
}

func TestMoreOwnersThanConnectionsTakeTurns(t *testing.T) {
	t.Parallel()
	url := pgrig.Shared(t).Ledger(t)
	_, schema, _ := strings.Cut(url, "search_path=")
	pgrig.Exec(t, url, fmt.Sprintf(`CREATE ROLE %[1]s LOGIN PASSWORD '%[2]s' CONNECTION LIMIT 1; ALTER SCHEMA %[1]s OWNER TO %[1]s`, schema, pgrig.Password))
	url = strings.Replace(url, "//reaper:", "//"+schema+":", 1)
	first, second := open(t, url), open(t, url)
	lease(t, first, "r1", "host-a", time.Hour)
	rig.Check(t, second.Renew(t.Context(), "r1"))
}
