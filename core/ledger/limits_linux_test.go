// The race detector's own memory would count against the cap.

//go:build !race

package ledger_test

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/ledger/internal/contract"
	"github.com/reaper/reaper/internal/test/rig"
)

const aloneVariable = "REAPER_TEST_ALONE_IN"

// alone runs check in a process of its own, which may set limits, on the folder that prepare fills.
func alone(t *testing.T, prepare, check func(folder)) {
	if dir := os.Getenv(aloneVariable); dir != "" {
		check(folderAt(t, dir))
		return
	}
	t.Parallel()
	f := newFolder(t, nil)
	prepare(f)
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Env = append(os.Environ(), aloneVariable+"="+f.dir)
	if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fatalf("%v\n%.2000s", err, output)
	}
}

// capMemory leaves the process less room than any of the files below would take.
func capMemory(t testing.TB) {
	sizes, err := os.ReadFile("/proc/self/statm")
	rig.Check(t, err)
	dataPages, err := strconv.Atoi(strings.Fields(string(sizes))[5])
	rig.Check(t, err)
	most := uint64(dataPages*os.Getpagesize() + 40<<20)
	rig.Check(t, unix.Setrlimit(unix.RLIMIT_DATA, &unix.Rlimit{Cur: most, Max: most}))
}

func (f folder) grow(name string, size int64) {
	rig.Check(f.t, os.Truncate(f.path(name), size))
}

func TestAHugeRecordIsRefusedUnread(t *testing.T) {
	for _, name := range []string{"runs/a.json", "owners/a.json"} {
		t.Run(strings.TrimSuffix(name, "/a.json"), func(t *testing.T) {
			alone(t, func(f folder) {
				f.write(name, dockerRecord)
				f.grow(name, 1<<40)
			}, func(f folder) {
				capMemory(t)
				if flaw := f.only().Flaw; flaw.Reason != ledger.Refused || !strings.Contains(flaw.Detail, ledger.ErrRecordSize.Error()) {
					t.Errorf("got %+v", flaw)
				}
			})
		})
	}
}

func TestAListPastALimitIsRefusedInLittleMemory(t *testing.T) {
	const list = "runs/a.sandboxes"
	for name, test := range map[string]struct {
		prepare func(folder)
		want    error
	}{
		"one_byte_more": {func(f folder) { f.write(list, "web\n"+strings.Repeat("n", ledger.MaxNameSize+1)) }, ledger.ErrNameSize},
		"one_huge_line": {func(f folder) { f.write(list, "web\n"+strings.Repeat("n", 1024)); f.grow(list, 1<<30) }, ledger.ErrNameSize},
		"one_name_more": {func(f folder) { f.write(list, "web\n"+strings.Join(numbered(ledger.MaxListNames), "\n")) }, ledger.ErrListSize},
		"a_terabyte":    {func(f folder) { f.write(list, "web\n"); f.grow(list, 1<<40) }, ledger.ErrListSize},
	} {
		t.Run(name, func(t *testing.T) {
			alone(t, func(f folder) {
				f.write("runs/a.json", dockerRecord)
				test.prepare(f)
			}, func(f folder) {
				capMemory(t)
				_, err := f.entries()
				contract.WantError(t, "reading", err, test.want)
				run := f.only()
				contract.WantError(t, "dropping", f.Drop(t.Context(), run, run.Records[0], tracked("web")), test.want)
			})
		})
	}
}

func TestAFullListTakesNoMore(t *testing.T) {
	t.Parallel()
	f := newFolder(t, nil)
	f.begin("replaced")
	f.write("runs/r1.sandboxes", strings.Join(numbered(ledger.MaxListNames-1), "\n")+"\n")
	f.add("last")
	contract.WantError(t, "Add", f.Add(t.Context(), "r1", contract.Docker("e"), tracked("one-more")), ledger.ErrListSize)
}

func TestAnAppendToAFullDiskIsUndone(t *testing.T) {
	alone(t, func(f folder) { f.begin("db") }, func(f folder) {
		limit := unix.Rlimit{Cur: uint64(len("db\nweb")), Max: unix.RLIM_INFINITY}
		rig.Check(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &limit))
		err := f.Add(t.Context(), "r1", contract.Docker("e"), tracked("web-1"))
		limit.Cur = limit.Max
		rig.Check(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &limit))
		if err == nil || !strings.Contains(err.Error(), "free some space") {
			t.Errorf("got %v", err)
		}
		f.wantEntries(tracked("db")...)
		f.add("web-1")
		f.wantEntries(tracked("db", "web-1")...)
	})
}
