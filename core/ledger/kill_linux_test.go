// The victim has one thread, so the race detector would only slow its many starts.

//go:build (amd64 || arm64) && !race

package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/ledger/internal/contract"
	"github.com/reaper/reaper/internal/test/rig"
)

const victimVariable = "REAPER_TEST_VICTIM_IN"

// step is one call in the life of the run r1, with the entries that it leaves.
type step struct {
	do     func(context.Context, ledger.Store) error
	leaves []ledger.Entry
}

func life() []step {
	withRun := func(do func(context.Context, ledger.Store, ledger.Run) error) func(context.Context, ledger.Store) error {
		return func(ctx context.Context, s ledger.Store) error {
			run, err := s.Get(ctx, "r1")
			if errors.Is(err, ledger.ErrNotFound) {
				return nil
			}
			return errors.Join(err, do(ctx, s, run))
		}
	}
	add := func(entries []ledger.Entry) func(context.Context, ledger.Store) error {
		return func(ctx context.Context, s ledger.Store) error {
			return s.Add(ctx, "r1", contract.Docker("e"), entries)
		}
	}
	drop := func(names ...string) func(context.Context, ledger.Store) error {
		return withRun(func(ctx context.Context, s ledger.Store, run ledger.Run) error {
			return s.Drop(ctx, run, run.Records[0], tracked(names...))
		})
	}
	adopted, disowned := contract.Sandboxes(ledger.Adopted, "db"), contract.Sandboxes(ledger.Disowned, "web-2")
	return []step{
		{func(ctx context.Context, s ledger.Store) error {
			if _, err := s.Get(ctx, "r1"); err == nil {
				return nil
			}
			return s.Create(ctx, contract.Run("r1"))
		}, nil},
		{add(tracked("first")), tracked("first")},
		{drop("first"), nil},
		{add(tracked("web-1")), tracked("web-1")},
		{add(tracked("web-2", "web-3", "web-4")), tracked("web-1", "web-2", "web-3", "web-4")},
		{add(adopted), slices.Concat(adopted, tracked("web-1", "web-2", "web-3", "web-4"))},
		{add(disowned), slices.Concat(adopted, disowned, tracked("web-1", "web-3", "web-4"))},
		{drop("web-1", "web-3"), slices.Concat(adopted, disowned, tracked("web-4"))},
		{func(ctx context.Context, s ledger.Store) error {
			_, err := s.Update(ctx, "r1", func(run *ledger.Run) error {
				run.Ended = &ledger.Ending{Reason: ledger.Closed}
				return nil
			})
			return err
		}, slices.Concat(adopted, disowned, tracked("web-4"))},
		{func(ctx context.Context, s ledger.Store) error {
			return s.WriteReceipts(ctx, []ledger.Receipt{{Name: "web-4", Outcome: ledger.Removed}})
		}, slices.Concat(adopted, disowned, tracked("web-4"))},
		{drop("web-4"), slices.Concat(adopted, disowned)},
		{withRun(func(ctx context.Context, s ledger.Store, run ledger.Run) error { return s.Forget(ctx, run) }), nil},
	}
}

// The victim lives in init, which stays on the thread that is traced. It prints a dot for each step.
func init() {
	dir := os.Getenv(victimVariable)
	if dir == "" {
		return
	}
	store := ledger.NewFiles(dir)
	for _, step := range life() {
		if err := step.do(context.Background(), store); err != nil {
			panic(err)
		}
		fmt.Print(".")
	}
	os.Exit(0)
}

// changeMadeBy gives a letter to each system call that changes the disk, and a dot to the victim's.
func changeMadeBy(pid int) string {
	var number int
	var args [3]uint64
	state, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", pid))
	_, _ = fmt.Sscanf(string(state), "%d %v %v %v", &number, &args[0], &args[1], &args[2])
	switch {
	case number == unix.SYS_WRITE && args[0] == 1:
		return "."
	case number == unix.SYS_WRITE && !isFile(pid, args[0]), number == unix.SYS_OPENAT && args[2]&unix.O_CREAT == 0:
		return ""
	}
	return map[int]string{
		unix.SYS_WRITE: "w", unix.SYS_PWRITE64: "w", unix.SYS_FSYNC: "s", unix.SYS_RENAMEAT: "r", unix.SYS_RENAMEAT2: "r",
		unix.SYS_OPENAT: "c", unix.SYS_MKDIRAT: "c", unix.SYS_UNLINKAT: "u", unix.SYS_FTRUNCATE: "u",
	}[number]
}

func isFile(pid int, fd uint64) bool {
	target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, fd))
	return filepath.IsAbs(target)
}

// liveUntil lets a victim make so many changes, kills it as it begins the next, and returns them.
func liveUntil(t *testing.T, dir string, most int) (changes string) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), victimVariable+"="+dir), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	if err := cmd.Start(); err != nil {
		rig.Missing(t, "killing a writer at each system call needs ptrace: "+err.Error())
	}
	defer cmd.Process.Release() //nolint:errcheck // It has been waited for.
	const systemCallStop = unix.SIGTRAP | 0x80
	for pid, entering := cmd.Process.Pid, false; ; {
		var status unix.WaitStatus
		if _, err := unix.Wait4(pid, &status, 0, nil); errors.Is(err, unix.EINTR) {
			continue
		} else if rig.Check(t, err); !status.Stopped() {
			return changes
		}
		if status.StopSignal() != systemCallStop {
			_ = unix.PtraceSetOptions(pid, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_EXITKILL)
		} else if entering = !entering; entering {
			change := changeMadeBy(pid)
			if change != "" && len(changes) == most {
				rig.Check(t, cmd.Process.Kill())
				continue
			}
			changes += change
		}
		_ = unix.PtraceSyscall(pid, 0) // It fails only if the victim is exiting.
	}
}

func TestAKillAtEachChangeToTheDisk(t *testing.T) {
	t.Parallel()
	steps := life()
	whole := liveUntil(t, t.TempDir(), -1)
	if strings.Count(whole, ".") != len(steps) || !strings.Contains(whole, "wsr") {
		t.Fatalf("a whole life was traced as %s", whole)
	}
	// A power cut cannot be staged, but what guards against it can be seen.
	if unsynced := regexp.MustCompile(`w[^s]*[r.]|r[^s]*\.`).FindString(whole); unsynced != "" {
		t.Errorf("%s in %s: a write or a rename was not synced in time", unsynced, whole)
	}
	for most := range len(whole) {
		t.Run(fmt.Sprint(most), func(t *testing.T) {
			t.Parallel()
			f := newFolder(t, nil)
			changes := liveUntil(t, f.dir, most)
			if changes != whole[:most] {
				t.Fatalf("it made the changes %s, want %s", changes, whole[:most])
			}
			done := strings.Count(changes, ".")
			var before []ledger.Entry
			if done > 0 {
				before = steps[done-1].leaves
			}
			f.wantBetween(before, steps[done].leaves)
			for _, step := range steps[done:] {
				rig.Check(t, step.do(t.Context(), f))
				f.wantBetween(step.leaves, step.leaves)
			}
			f.Tidy(t.Context())
			f.wantFiles("reaper/receipts.ndjson")
		})
	}
}

// wantBetween checks that a step which was cut short has lost nothing and invented nothing.
func (f folder) wantBetween(before, after []ledger.Entry) {
	f.t.Helper()
	var got []ledger.Entry
	var stillReaps bool
	if len(contract.IDs(f.t, f, ledger.Query{})) > 0 {
		run := f.only()
		if run.Flaw != nil || run.Foreign != nil {
			f.t.Fatalf("the run is %+v", run)
		}
		stillReaps = slices.ContainsFunc(run.Records, func(record ledger.Record) bool { return !record.Done })
		got = contract.Entries(f.t, f, "r1")
	}
	for _, entry := range got {
		if !slices.Contains(before, entry) && !slices.Contains(after, entry) {
			f.t.Errorf("%v has appeared", entry)
		}
	}
	for _, entry := range before {
		same := func(other ledger.Entry) bool { return other.Name == entry.Name }
		// Without its mark, the run's label would cover what it has disowned.
		needed := slices.ContainsFunc(after, same) || stillReaps && entry.Mark == ledger.Disowned
		if needed && !slices.ContainsFunc(got, same) {
			f.t.Errorf("%v is lost", entry)
		}
	}
	files := f.contents()
	if files["runs/r1.sandboxes"] != "" && files["runs/r1.json"] != dockerRecord {
		f.t.Errorf("rightsize would find a list without its record in %v", slices.Sorted(maps.Keys(files)))
	}
}
