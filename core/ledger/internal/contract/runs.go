package contract

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/flock"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func runReadsBack(t *testing.T, a, b ledger.Store) {
	want := Run("r1")
	want.Parent, want.Watchdog, want.Deadline = "p1", "w1", want.Began.Add(time.Hour)
	rig.Check(t, a.Create(t.Context(), want))
	if err := b.Create(t.Context(), Run("r1")); err == nil {
		t.Error("a second run took the same id")
	}
	got := Get(t, b, "r1")
	if time.Since(got.ReadAt).Abs() > rig.Patience {
		t.Errorf("it was read at %v", got.ReadAt)
	}
	if got.ReadAt = (time.Time{}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func absentRun(t *testing.T, a, _ ledger.Store) {
	ctx := t.Context()
	Want(t, "an empty ledger's runs", IDs(t, a, ledger.Query{}))
	create(t, a, "r1")
	// Ids come from labels and command lines too.
	for _, id := range []ledger.RunID{"r", "../owners/r1", "r1\x00", "\xff", "r%", "' OR ''='", ledger.RunID(strings.Repeat("r", 5000))} {
		_, err := a.Get(ctx, id)
		WantError(t, "Get", err, ledger.ErrNotFound)
		_, err = a.Update(ctx, id, end)
		WantError(t, "Update", err, ledger.ErrNotFound)
		WantError(t, "Renew", a.Renew(ctx, id), ledger.ErrNotFound)
		WantError(t, "Add", a.Add(ctx, id, Docker("e"), Sandboxes("", "web")), ledger.ErrNotFound)
		Want(t, "Runs", IDs(t, a, ledger.Query{ID: id}))
	}
	_, err := a.Get(ctx, "")
	WantError(t, "Get of no id", err, ledger.ErrNotFound)
	rig.Check(t, a.Drop(ctx, Run("r2"), Docker("e"), Sandboxes("", "web")))
	rig.Check(t, a.Forget(ctx, Run("r2")))
	Want(t, "runs", IDs(t, a, ledger.Query{}), "r1")
}

func queries(t *testing.T, a, b ledger.Store) {
	for id, change := range map[ledger.RunID]func(*ledger.Run){
		"top":        func(r *ledger.Run) { r.Watchdog = "w1" },
		"child":      func(r *ledger.Run) { r.Parent, r.Watchdog = "top", "w2" },
		"grandchild": func(r *ledger.Run) { r.Parent = "child" },
		"loop1":      func(r *ledger.Run) { r.Parent = "loop2" },
		"loop2":      func(r *ledger.Run) { r.Parent = "loop1" },
		"ended":      func(r *ledger.Run) { r.Host, _ = "far", end(r) },
		"late":       func(r *ledger.Run) { r.Host, r.Deadline = "far", time.Now().Add(-time.Second) },
		"lapsed":     func(r *ledger.Run) { r.Host, r.Lease = "far", time.Millisecond },
	} {
		run := Run(id)
		change(&run)
		rig.Check(t, a.Create(t.Context(), run))
	}
	all := []ledger.RunID{"child", "ended", "grandchild", "lapsed", "late", "loop1", "loop2", "top"}
	Want(t, "all", IDs(t, b, ledger.Query{}), all...)
	Want(t, "by id", IDs(t, b, ledger.Query{ID: "child"}), "child")
	Want(t, "by watchdog", IDs(t, b, ledger.Query{Watchdog: "w1"}), "top")
	Want(t, "descendants", IDs(t, b, ledger.Query{DescendantsOf: []ledger.RunID{"top"}}), "child", "grandchild")
	Want(t, "descendants of two", IDs(t, b, ledger.Query{DescendantsOf: []ledger.RunID{"top", "child"}}), "child", "grandchild")
	Want(t, "descendants of none", IDs(t, b, ledger.Query{DescendantsOf: []ledger.RunID{}}))
	Want(t, "descendants in a loop", IDs(t, b, ledger.Query{DescendantsOf: []ledger.RunID{"loop1"}}), "loop1", "loop2")
	rig.Eventually(t, "the lease lapses", func() bool { return Get(t, b, "lapsed").Lapsed })
	Want(t, "due", IDs(t, b, ledger.Query{DueOn: Host}), all...)
}

func updateIsOneStep(t *testing.T, a, b ledger.Store) {
	create(t, a, "r1")
	var writers errgroup.Group
	for _, store := range slices.Repeat([]ledger.Store{a, b}, 10) {
		writers.Go(func() error {
			_, err := store.Update(t.Context(), "r1", func(run *ledger.Run) error {
				run.Watchdog += "x"
				return nil
			})
			return err
		})
	}
	rig.Check(t, writers.Wait())
	refusal := errors.New("refusal")
	_, err := a.Update(t.Context(), "r1", func(run *ledger.Run) error {
		run.Watchdog = "lost"
		return refusal
	})
	WantError(t, "a change that fails", err, refusal)
	Want(t, "runs with every change", IDs(t, b, ledger.Query{Watchdog: strings.Repeat("x", 20)}), "r1")
}

func lease(t *testing.T, a, b ledger.Store) {
	for id, lease := range map[ledger.RunID]time.Duration{"none": 0, "long": time.Hour, "short": 50 * time.Millisecond} {
		run := Run(id)
		run.Lease = lease
		rig.Check(t, a.Create(t.Context(), run))
	}
	rig.Eventually(t, "the short lease lapses", func() bool { return Get(t, b, "short").Lapsed })
	if Get(t, b, "none").Lapsed || Get(t, b, "long").Lapsed {
		t.Error("a run lapsed that had no lease, or time left")
	}
	before, err := b.Update(t.Context(), "short", func(run *ledger.Run) error {
		if !run.Lapsed {
			return errors.New("a change cannot see that the lease has lapsed")
		}
		return nil
	})
	rig.Check(t, err)
	if after := Get(t, b, "short"); !after.Lapsed || !after.Renewed.Equal(before.Renewed) {
		t.Errorf("an update renewed the lease: %+v", after)
	}
	// Until the run is marked, it is not too late.
	rig.Eventually(t, "a renewal revives the lease", func() bool {
		rig.Check(t, a.Renew(t.Context(), "short"))
		run := Get(t, b, "short")
		return !run.Lapsed && run.Renewed.After(before.Renewed)
	})
}

func endedRun(t *testing.T, a, b ledger.Store) {
	ctx := t.Context()
	create(t, a, "r1")
	rig.Check(t, a.Add(ctx, "r1", Docker("e"), Sandboxes("", "db", "web")))
	run := End(t, b, "r1")
	for what, err := range map[string]error{"Add": a.Add(ctx, "r1", Docker("e"), Sandboxes("", "late")), "Renew": a.Renew(ctx, "r1")} {
		if WantError(t, what, err, ledger.ErrEnded); !strings.Contains(err.Error(), string(ledger.LeaseLapsed)) {
			t.Errorf("%s does not say why the run ended: %v", what, err)
		}
	}
	rig.Check(t, b.Drop(ctx, run, run.Records[0], Sandboxes("", "db")))
	Want(t, "entries", Entries(t, a, "r1"), Sandboxes("", "web")...)
}

func partsHoldARecord(t *testing.T, a, b ledger.Store) {
	ctx := t.Context()
	create(t, a, "r1")
	for _, endpoint := range []string{"with", "without"} {
		rig.Check(t, a.Add(ctx, "r1", Docker(endpoint), Sandboxes(ledger.Adopted, "web")))
	}
	run := End(t, a, "r1")
	part := Sandboxes(ledger.Tracked, "part")
	// A kill between two writes can leave a note with no name.
	notes := Sandboxes(ledger.Disowned, ledger.PartNote+"part", ledger.PartNote+"unlisted")
	rig.Check(t, a.(ledger.Amender).Amend(ctx, "r1", run.Records[0], append(notes, part...)))
	finish := func(record int) error {
		_, err := b.Update(ctx, "r1", func(run *ledger.Run) error {
			run.Records[record].Done = true
			return nil
		})
		return err
	}
	WantError(t, "Forget", b.Forget(ctx, run), ledger.ErrChanged)
	WantError(t, "Update", finish(0), ledger.ErrChanged)
	rig.Check(t, finish(1))
	now := Get(t, a, "r1")
	Want(t, "done", []bool{now.Records[0].Done, now.Records[1].Done}, false, true)
	WantError(t, "Amend", a.(ledger.Amender).Amend(ctx, "r1", run.Records[1], part), ledger.ErrNotFound)

	rig.Check(t, a.Drop(ctx, run, run.Records[0], part))
	rig.Check(t, b.Forget(ctx, run))
	Want(t, "runs", IDs(t, a, ledger.Query{}))
}

func forget(t *testing.T, a, b ledger.Store) {
	ctx := t.Context()
	create(t, a, "r1", "r2")
	stale := Get(t, b, "r1")
	for _, id := range []ledger.RunID{"r1", "r2"} {
		rig.Check(t, a.Add(ctx, id, Docker("e"), Sandboxes(ledger.Adopted, "web")))
	}
	WantError(t, "Forget", b.Forget(ctx, stale), ledger.ErrChanged)
	Want(t, "entries", Entries(t, a, "r1"), Sandboxes(ledger.Adopted, "web")...)

	run := Get(t, b, "r1")
	rig.Check(t, b.Forget(ctx, run))
	rig.Check(t, a.Forget(ctx, run))
	Want(t, "runs", IDs(t, a, ledger.Query{}), "r2")
	Want(t, "the neighbour's entries", Entries(t, a, "r2"), Sandboxes(ledger.Adopted, "web")...)

	create(t, a, "r1")
	rig.Check(t, a.Add(ctx, "r1", Docker("e"), nil))
	Want(t, "the entries of a new run with the old id", Entries(t, a, "r1"))
}

func fullRun(t *testing.T, a, b ledger.Store) {
	create(t, a, "r1")
	for size := ledger.MaxRecordSize; size > 0; size /= 2 {
		record := Docker("e")
		record.Selectors = []ledger.Selector{{Kind: sdk.Sandbox, Labels: sdk.Labels{fmt.Sprint(size): strings.Repeat("v", size)}}}
		if err := a.Add(t.Context(), "r1", record, nil); err != nil || size == ledger.MaxRecordSize {
			WantError(t, "Add", err, ledger.ErrRecordSize)
		}
	}
	End(t, a, "r1")
	if run := Get(t, b, "r1"); run.Flaw != nil || run.Ended == nil || len(run.Records) != 1 {
		t.Errorf("flaw %v, ending %v, %d records", run.Flaw, run.Ended, len(run.Records))
	}
}

func claims(t *testing.T, a, b ledger.Store) {
	create(t, a, "r1", "r2")
	for _, store := range []ledger.Store{a, b} {
		claimed, release, err := store.Claim(t.Context(), []ledger.RunID{"r1", "r2"})
		rig.Check(t, err)
		Want(t, "claimed", slices.Sorted(slices.Values(claimed)), "r1", "r2")
		release()
	}
}

func tidy(t *testing.T, a, b ledger.Store) {
	locks := map[ledger.RunID]*flock.Lock{}
	for _, id := range []ledger.RunID{"live", "dead", "beginning", "stray"} {
		rig.Check(t, os.MkdirAll(filepath.Dir(a.LockPath(id)), 0o700))
		lock, err := flock.Try(a.LockPath(id))
		rig.Check(t, err)
		t.Cleanup(lock.Release)
		locks[id] = lock
	}
	create(t, a, "live", "dead")
	rig.Check(t, a.Add(t.Context(), "dead", Docker("e"), Sandboxes("", "web")))
	locks["dead"].Release()
	locks["stray"].Release()

	b.Tidy(t.Context())
	for id := range locks {
		if _, err := os.Stat(b.LockPath(id)); (err == nil) == (id == "stray") {
			t.Errorf("the lock of %s: %v", id, err)
		}
	}
	Want(t, "entries", Entries(t, b, "dead"), Sandboxes("", "web")...)
	if Get(t, b, "dead").Records[0].Untrusted {
		t.Error("this machine's own record is not trusted")
	}
}
