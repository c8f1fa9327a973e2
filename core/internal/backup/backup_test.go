package backup

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

const id = "0123456789abcdef0123456789abcdef"

var entries = []ledger.Entry{{Kind: sdk.Sandbox, Name: "db"}, {Kind: sdk.Sandbox, Name: "kept", Mark: ledger.Disowned}}

// keptRun returns the keeper of a run with those entries. It looks only when it is called.
func keptRun(t *testing.T) *Keeper {
	dir := filepath.Join(t.TempDir(), "cache")
	store := ledger.NewFiles(dir)
	rig.Check(t, store.Create(t.Context(), ledger.Run{Version: ledger.FormatVersion, ID: id, Began: time.Now()}))
	rig.Check(t, store.Add(t.Context(), id, ledger.Record{Backend: "files", Kinds: []sdk.Kind{sdk.Sandbox}}, entries))
	k := New(store, dir, "host", hclog.NewNullLogger())
	t.Cleanup(k.Close)
	k.Will()
	k.runs[id] = &kept{catchUp: func() {}}
	k.Copy(id)
	return k
}

func listed(t *testing.T, k *Keeper) []ledger.Entry {
	t.Helper()
	run, err := k.files.Get(t.Context(), id)
	rig.Check(t, err)
	got, err := k.files.Entries(t.Context(), run, run.Records[0])
	rig.Check(t, err)
	return got
}

func TestALookInTheMiddleOfAWipeLosesNothing(t *testing.T) {
	t.Parallel()
	for _, first := range [][]string{{"plugin-runs"}, {"owners/" + id + ".marks"}, {"reaper", "plugin-runs"}} {
		k := keptRun(t)
		for _, path := range first {
			rig.Check(t, os.Rename(filepath.Join(k.cacheDir, path), filepath.Join(t.TempDir(), "gone")))
			k.Copy(id)
		}
		rig.Check(t, os.RemoveAll(k.cacheDir))
		k.Execute(k.Will())
		if got := listed(t, k); !slices.Equal(got, entries) {
			t.Errorf("after a wipe that began with %q the run has %v", first, got)
		}
	}
}

func TestAWipeThatPausesForLongLosesNothing(t *testing.T) {
	t.Parallel()
	for _, folders := range [][]string{{"owners", "plugin-runs"}, {"plugin-runs", "owners"}} {
		synctest.Test(t, func(t *testing.T) {
			k := keptRun(t)
			for _, folder := range folders {
				rig.Check(t, os.RemoveAll(filepath.Join(k.cacheDir, folder)))
				k.Copy(id)
				time.Sleep(time.Minute)
				k.Copy(id)
			}
			if got := listed(t, k); !slices.Equal(got, entries) {
				t.Errorf("after a wipe of %q the run has %v", folders, got)
			}
		})
	}
}

// The folders stay, as when another run has been put back first.
func TestAWipeThatPausesAmidARunsFilesIsSatOut(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		k := keptRun(t)
		owner := filepath.Join(k.cacheDir, "owners", id+".json")
		rest := slices.DeleteFunc(slices.Clone(k.runs[id].copy.Ledger), func(f file) bool { return f.Path == owner })
		rig.Check(t, os.Remove(k.stampPath()))
		rig.Check(t, os.Remove(owner))
		go k.Copy(id)
		time.Sleep(wipeLength / 2)
		for _, f := range rest {
			rig.Check(t, os.Remove(f.Path))
		}
		time.Sleep(wipeLength)
		k.Execute(k.Will())
		if got := listed(t, k); !slices.Equal(got, entries) {
			t.Errorf("the run has %v", got)
		}
	})
}

func TestAWipeThatTakesTheStampFirstIsStillAWipe(t *testing.T) {
	t.Parallel()
	for _, isWipe := range []bool{true, false} {
		k := keptRun(t)
		if isWipe {
			rig.Check(t, os.Remove(k.stampPath()))
			k.Copy(id)
		}
		for _, f := range k.runs[id].copy.Ledger { // Their folders stay, as where a lock cannot be deleted.
			rig.Check(t, os.Remove(f.Path))
		}
		if k.PutBack(id); k.lacks(id) == isWipe {
			t.Errorf("the stamp went: %t, but the run is back: %t", isWipe, !k.lacks(id))
		}
	}
}

func TestAListThatWasEmptiedLeavesTheCopy(t *testing.T) {
	t.Parallel()
	k := keptRun(t)
	run, err := k.files.Get(t.Context(), id)
	rig.Check(t, err)
	rig.Check(t, k.files.Drop(t.Context(), run, run.Records[0], entries[:1]))
	k.Copy(id)
	rig.Eventually(t, "it is copied anew", func() bool { return k.Copy(id) })
	rig.Check(t, os.RemoveAll(k.cacheDir))
	k.PutBack(id)
	if got := listed(t, k); !slices.Equal(got, entries[1:]) {
		t.Errorf("the run has %v", got)
	}
}

func TestTheDraftOfAKilledOwnerIsRemoved(t *testing.T) {
	t.Parallel()
	k := keptRun(t)
	owners := filepath.Join(k.cacheDir, "owners")
	ours, theirs := filepath.Join(owners, draftPrefix(id)+"1"+draftSuffix), filepath.Join(owners, draftPrefix("another")+"1"+draftSuffix)
	rig.Check(t, os.RemoveAll(k.cacheDir))
	rig.Check(t, os.MkdirAll(owners, 0o700))
	rig.Check(t, os.WriteFile(ours, nil, 0o600))
	rig.Check(t, os.WriteFile(theirs, nil, 0o600))
	k.Execute(k.Will())
	if got := listed(t, k); !slices.Equal(got, entries) || !isAbsent(ours) || isAbsent(theirs) {
		t.Errorf("the run has %v; its draft has gone: %t, and another's: %t", got, isAbsent(ours), isAbsent(theirs))
	}
}
