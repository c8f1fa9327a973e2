package ledger_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/ledger/internal/contract"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// folder is a cache folder, with the store on it.
type folder struct {
	*ledger.Files
	t   testing.TB
	dir string
}

func newFolder(t testing.TB, files map[string]string) folder {
	f := folderAt(t, t.TempDir())
	for path, content := range files {
		f.write(path, content)
	}
	return f
}

func folderAt(t testing.TB, dir string) folder { return folder{ledger.NewFiles(dir), t, dir} }

func (f folder) path(name string) string { return filepath.Join(f.dir, filepath.FromSlash(name)) }

func (f folder) write(name, content string) {
	f.t.Helper()
	rig.Check(f.t, os.MkdirAll(filepath.Dir(f.path(name)), 0o700))
	rig.Check(f.t, os.WriteFile(f.path(name), []byte(content), 0o600))
}

// contents returns every file, by its path within the folder.
func (f folder) contents() map[string]string {
	f.t.Helper()
	files := map[string]string{}
	rig.Check(f.t, fs.WalkDir(os.DirFS(f.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(f.path(name))
		files[name] = string(content)
		return err
	}))
	return files
}

func (f folder) wantFiles(want ...string) {
	f.t.Helper()
	contract.Want(f.t, "files", slices.Sorted(maps.Keys(f.contents())), want...)
}

// only returns the folder's one run.
func (f folder) only() ledger.Run {
	f.t.Helper()
	runs, err := f.Runs(f.t.Context(), ledger.Query{})
	if rig.Check(f.t, err); len(runs) != 1 {
		f.t.Fatalf("got %+v, want one run", runs)
	}
	return runs[0]
}

func (f folder) entries() ([]ledger.Entry, error) {
	run := f.only()
	return f.Entries(f.t.Context(), run, run.Records[0])
}

func (f folder) wantEntries(want ...ledger.Entry) {
	f.t.Helper()
	got, err := f.entries()
	rig.Check(f.t, err)
	contract.Want(f.t, "entries", got, want...)
}

func (f folder) protects(name string) bool {
	f.t.Helper()
	covers, err := f.Covers(f.t.Context(), ledger.CoverQuery{Place: contract.Docker("e"), Kind: sdk.Sandbox, Names: []string{name}})
	rig.Check(f.t, err)
	return len(covers) > 0
}

// begin makes the run r1, with some names.
func (f folder) begin(names ...string) ledger.Run {
	f.t.Helper()
	rig.Check(f.t, f.Create(f.t.Context(), contract.Run("r1")))
	f.add(names...)
	return contract.Get(f.t, f, "r1")
}

func (f folder) add(names ...string) {
	f.t.Helper()
	rig.Check(f.t, f.Add(f.t.Context(), "r1", contract.Docker("e"), tracked(names...)))
}

func (f folder) drop(run ledger.Run, names ...string) {
	f.t.Helper()
	rig.Check(f.t, f.Drop(f.t.Context(), run, run.Records[0], tracked(names...)))
}

func tracked(names ...string) []ledger.Entry { return contract.Sandboxes(ledger.Tracked, names...) }

func numbered(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint("rz-1c84b7a8-", i)
	}
	return names
}

func TestContract(t *testing.T) {
	t.Parallel()
	contract.Test(t, func(t *testing.T) (a, b ledger.Store) {
		dir := t.TempDir()
		return ledger.NewFiles(dir), ledger.NewFiles(dir)
	})
}

func TestARecordGoesWithItsLastNameAndComesBack(t *testing.T) {
	t.Parallel()
	f := newFolder(t, nil)
	run := f.begin("web")
	f.drop(run, "web")
	f.wantFiles("owners/r1.json")
	f.add("db")
	f.wantFiles("owners/r1.json", "runs/r1.json", "runs/r1.sandboxes")
	rig.Check(t, f.Forget(t.Context(), run))
	f.wantFiles()
}

func TestTheOwnerFileIsTheRun(t *testing.T) {
	t.Parallel()
	for _, torn := range []string{"", `{"pid":42`} {
		f := newFolder(t, nil)
		f.begin("web")
		f.write("runs/r1.json", torn)
		if run := f.only(); run.Flaw != nil || run.Foreign != nil {
			t.Errorf("with the record %q: %+v", torn, run)
		}
		f.wantEntries(tracked("web")...)
	}
}

func TestARunThatCannotBeReadIsLeftAloneAndProtects(t *testing.T) {
	t.Parallel()
	for content, cause := range map[string]string{
		``: "JSON", `{"version":1,"id":"r1"`: "JSON", `{}`: "lacks a version",
		`{"version":2,"id":7}`: "upgrade reaper",
		`{"version":1,"id":"r1","began":"2026-03-01T12:00:00Z","owner":{}}`:                                 "no process",
		`{"version":1,"id":"r1","began":"2026-03-01T12:00:00Z","records":[{"index":3,"backend":"docker"}]}`: "index",
	} {
		f := newFolder(t, nil)
		f.begin("web")
		f.write("owners/r1.json", content)
		before := f.contents()
		if flaw := f.only().Flaw; flaw == nil || flaw.Reason != ledger.OwnerUnknown || !strings.Contains(flaw.Detail, cause) {
			t.Errorf("%s: got %+v, want %q", content, flaw, cause)
		}
		if f.Renew(t.Context(), "r1") == nil || !f.protects("web") || !maps.Equal(f.contents(), before) {
			t.Errorf("%s: it was written to, or does not protect", content)
		}
	}
}

func TestReadingChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFolder(t, nil)
	absent := folderAt(t, f.path("absent"))
	contract.Want(t, "runs", contract.IDs(t, absent, ledger.Query{}))
	absent.Tidy(t.Context())
	if _, err := os.Stat(absent.dir); err == nil {
		t.Error("reading made the folder")
	}

	f.begin("web")
	before, long := f.contents(), time.Now().Add(-time.Hour).Truncate(time.Second)
	for name := range before {
		rig.Check(t, os.Chtimes(f.path(name), long, long))
	}
	f.wantEntries(tracked("web")...)
	f.protects("web")
	f.Tidy(t.Context())
	for name, content := range f.contents() {
		if info, err := os.Stat(f.path(name)); err != nil || !info.ModTime().Equal(long) || content != before[name] {
			t.Errorf("%s has changed", name)
		}
	}
}

func TestARunIsForgottenWithWhatItsOwnerWasWritingWhenKilled(t *testing.T) {
	t.Parallel()
	f := newFolder(t, nil)
	run := f.begin("web")
	for _, name := range []string{"owners/.r1", "runs/.r1", "runs/.r2"} {
		f.write(name+".reaper-tmp", "half")
	}
	rig.Check(t, f.Forget(t.Context(), run))
	f.wantFiles("runs/.r2.reaper-tmp")
}

func TestALongLivedListStaysSmall(t *testing.T) {
	t.Parallel()
	f := newFolder(t, nil)
	run := f.begin("stays")
	for _, name := range numbered(50) {
		name += strings.Repeat("x", 900)
		f.add(name)
		f.drop(run, name)
	}
	if size := len(f.contents()["runs/r1.sandboxes"]); size > 8<<10 {
		t.Errorf("a list of one name has %d bytes", size)
	}
	f.wantEntries(tracked("stays")...)
}

func TestARunsReceiptsAreFoundAnywhereInALongLog(t *testing.T) {
	t.Parallel()
	f, names, now := newFolder(t, nil), numbered(5000), time.Now()
	receipts := make([]ledger.Receipt, len(names))
	for i, name := range names {
		receipts[i] = ledger.Receipt{Time: now.Add(time.Duration(i-len(names)) * time.Second), Run: "r<1>", Name: name, Outcome: ledger.Removed}
	}
	rig.Check(t, f.WriteReceipts(t.Context(), receipts))
	for first := 0; first < len(names); first += 98 {
		got, err := f.Receipts(t.Context(), ledger.ReceiptQuery{Run: "r<1>", Since: receipts[first].Time})
		if rig.Check(t, err); len(got) != len(names)-first || got[0].Name != names[first] {
			t.Fatalf("since receipt %d of %d, got %d", first, len(names), len(got))
		}
	}
}

func TestReceiptsSurviveATornLineAndStayBounded(t *testing.T) {
	t.Parallel()
	f := newFolder(t, map[string]string{"reaper/receipts.ndjson": `{"name":"first","outcome":"removed"}` + "\n" + `{"name":"to`})
	names := func() (names []string) {
		receipts, err := f.Receipts(t.Context(), ledger.ReceiptQuery{})
		rig.Check(t, err)
		for _, receipt := range receipts {
			names = append(names, receipt.Name)
		}
		return names
	}
	rig.Check(t, f.WriteReceipts(t.Context(), []ledger.Receipt{{Name: "next", Outcome: ledger.Removed}}))
	contract.Want(t, "receipts", names(), "first", "next")

	var many []ledger.Receipt
	for _, name := range numbered(200) {
		many = append(many, ledger.Receipt{Name: name, Outcome: ledger.Failed, Detail: strings.Repeat("x", 100<<10)})
	}
	rig.Check(t, f.WriteReceipts(t.Context(), many))
	kept := names()
	if len(kept) < 70 || len(kept) > 164 {
		t.Fatalf("%d receipts of 100 KiB are kept, want one or two files of 8 MiB", len(kept))
	}
	contract.Want(t, "receipts", kept, numbered(200)[200-len(kept):]...)
}

// BenchmarkAddAndDrop tracks names one by one, and then releases them. Ten times the names should
// take at most twelve times as long.
func BenchmarkAddAndDrop(b *testing.B) {
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("names=", count), func(b *testing.B) {
			f, names := newFolder(b, nil), numbered(count)
			run := f.begin()
			for b.Loop() {
				for _, name := range names {
					f.add(name)
				}
				for _, name := range names {
					f.drop(run, name)
				}
			}
			f.wantFiles("owners/r1.json")
		})
	}
}
