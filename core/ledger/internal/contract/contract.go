// Package contract tests what every [ledger.Store] promises.
package contract

import (
	"cmp"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// NewLedger makes an empty ledger, and returns two stores on it, as two processes would have.
type NewLedger func(t *testing.T) (a, b ledger.Store)

// Test runs every case, each on a ledger of its own.
func Test(t *testing.T, newLedger NewLedger) {
	for name, test := range map[string]func(t *testing.T, a, b ledger.Store){
		"a run reads back as written":           runReadsBack,
		"an absent run is not found":            absentRun,
		"queries select runs":                   queries,
		"an update is one step":                 updateIsOneStep,
		"a lease lapses and is renewed":         lease,
		"an ended run takes nothing more":       endedRun,
		"forget refuses a changed run":          forget,
		"a record with a part is not finished":  partsHoldARecord,
		"a full run can still end":              fullRun,
		"records merge":                         recordsMerge,
		"bad names are refused whole":           badNames,
		"odd names are kept exactly":            oddNames,
		"writers at once lose nothing":          concurrentWriters,
		"an add either precedes the end or not": addRacesEnd,
		"covers":                                covers,
		"names follow a model":                  followsModel,
		"removals are announced":                removals,
		"a released claim is free":              claims,
		"receipts":                              receipts,
		"tidy leaves what is in use":            tidy,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := newLedger(t)
			test(t, a, b)
		})
	}
}

// Host is where [Run] says that a run began.
const Host = "host-a"

// Run returns a run that has an owner, and no records.
func Run(id ledger.RunID) ledger.Run {
	began := time.Date(2026, 3, 1, 12, 0, 0, 123456789, time.UTC)
	return ledger.Run{
		Version: ledger.FormatVersion, ID: id, Began: began, Host: Host,
		Owner: &liveness.Owner{Identity: proc.Identity{PID: 4242, Start: 77, Boot: "boot"}, Started: began.Add(-time.Second), Lock: 1<<63 + 1},
	}
}

// Docker returns the record of an engine.
func Docker(endpoint string) ledger.Record {
	return ledger.Record{Backend: "docker", Endpoint: endpoint, Kinds: []sdk.Kind{sdk.Sandbox, sdk.Network}}
}

// Sandboxes returns an entry for each name.
func Sandboxes(mark ledger.Mark, names ...string) []ledger.Entry {
	entries := make([]ledger.Entry, len(names))
	for i, name := range names {
		entries[i] = ledger.Entry{Kind: sdk.Sandbox, Name: name, Mark: mark}
	}
	return entries
}

// Get returns a run that must be there.
func Get(t testing.TB, store ledger.Store, id ledger.RunID) ledger.Run {
	t.Helper()
	run, err := store.Get(t.Context(), id)
	rig.Check(t, err)
	return run
}

// End marks a run as ended.
func End(t testing.TB, store ledger.Store, id ledger.RunID) ledger.Run {
	t.Helper()
	run, err := store.Update(t.Context(), id, end)
	rig.Check(t, err)
	return run
}

func end(run *ledger.Run) error {
	run.Ended = &ledger.Ending{At: time.Now().UTC(), Reason: ledger.LeaseLapsed}
	return nil
}

// Entries returns the entries of a run's first record, sorted.
func Entries(t testing.TB, store ledger.Store, id ledger.RunID) []ledger.Entry {
	t.Helper()
	run := Get(t, store, id)
	if len(run.Records) == 0 {
		return nil
	}
	entries, err := store.Entries(t.Context(), run, run.Records[0])
	rig.Check(t, err)
	return sorted(entries)
}

// IDs returns the ids of the runs that match, sorted.
func IDs(t testing.TB, store ledger.Store, query ledger.Query) []ledger.RunID {
	t.Helper()
	runs, err := store.Runs(t.Context(), query)
	rig.Check(t, err)
	var ids []ledger.RunID
	for _, run := range runs {
		ids = append(ids, run.ID)
	}
	slices.Sort(ids)
	return ids
}

// Want fails the test unless got holds exactly what is wanted, in order.
func Want[T comparable](t testing.TB, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// WantError fails the test unless err is target.
func WantError(t testing.TB, what string, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("%s: got %v, want %q", what, err, target)
	}
}

func sorted(entries []ledger.Entry) []ledger.Entry {
	return slices.SortedFunc(slices.Values(entries), func(a, b ledger.Entry) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
}

func create(t *testing.T, store ledger.Store, ids ...ledger.RunID) {
	t.Helper()
	for _, id := range ids {
		rig.Check(t, store.Create(t.Context(), Run(id)))
	}
}
