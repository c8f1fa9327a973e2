package contract

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func recordsMerge(t *testing.T, a, b ledger.Store) {
	create(t, a, "r1")
	grown := Docker("e1")
	grown.Kinds = append(grown.Kinds, sdk.Volume)
	grown.Selectors = []ledger.Selector{{Kind: sdk.Volume, Labels: sdk.Labels{"team": "a\x00b"}}}
	second := Docker("e2")
	third := ledger.Record{Backend: "msb", Endpoint: "/state", Program: "/opt/msb", LocalTo: Host, Kinds: []sdk.Kind{sdk.Sandbox}}
	for _, record := range []ledger.Record{Docker("e1"), second, grown, third, grown} {
		rig.Check(t, a.Add(t.Context(), "r1", record, Sandboxes("", "at "+record.Endpoint)))
	}
	second.Index, third.Index = 1, 2
	run := Get(t, b, "r1")
	if want := []ledger.Record{grown, second, third}; !reflect.DeepEqual(run.Records, want) {
		t.Fatalf("got %+v, want %+v", run.Records, want)
	}
	for _, record := range run.Records {
		entries, err := b.Entries(t.Context(), run, record)
		rig.Check(t, err)
		Want(t, record.Endpoint, entries, Sandboxes("", "at "+record.Endpoint)...)
	}
	Want(t, "runs", IDs(t, b, ledger.Query{}), "r1")
}

func badNames(t *testing.T, a, b ledger.Store) {
	ctx := t.Context()
	create(t, a, "r1")
	for _, name := range []string{"", "two\nlines", "cr\r", " web", "web\u00a0", "\uFEFFweb", "nul\x00", "\xff", "\x1b[2J"} {
		if err := a.Add(ctx, "r1", Docker("e"), Sandboxes("", "good", name)); err == nil {
			t.Errorf("%q was taken", name)
		}
	}
	WantError(t, "a long name", a.Add(ctx, "r1", Docker("e"), Sandboxes("", strings.Repeat("n", ledger.MaxNameSize+1))), ledger.ErrNameSize)
	if err := a.Add(ctx, "r1", Docker("e"), []ledger.Entry{{Kind: sdk.Image, Name: "good"}}); err == nil {
		t.Error("a kind that the backend lacks was taken")
	}
	if err := a.Add(ctx, "r1", ledger.Record{Backend: "odd", Kinds: []sdk.Kind{"../up"}}, nil); err == nil {
		t.Error("a kind that is a path was taken")
	}
	if records := Get(t, b, "r1").Records; len(records) > 0 {
		t.Errorf("a refused call left %+v", records)
	}
}

func oddNames(t *testing.T, a, b ledger.Store) {
	ctx := t.Context()
	create(t, a, "r1")
	names := []string{"-rf", "%", "_", "a b", "Web", "web", "wéb", "名前", `"q"`, `back\slash`, "{a,b}", "NULL", "'; --", "../up", strings.Repeat("n", ledger.MaxNameSize)}
	want := sorted(Sandboxes(ledger.Adopted, names...))
	rig.Check(t, a.Add(ctx, "r1", Docker("e"), want))
	Want(t, "entries", Entries(t, b, "r1"), want...)

	// A backend can list names that no ledger could hold.
	run, asked := Get(t, b, "r1"), []string{"%", "we", "nul\x00", "\xff", "", "%"}
	found, err := b.Lookup(ctx, run, run.Records[0], sdk.Sandbox, asked)
	rig.Check(t, err)
	Want(t, "looked up", found, Sandboxes(ledger.Adopted, "%")...)
	Want(t, "covers", coverage(t, b, ledger.CoverQuery{Place: Docker("e"), Kind: sdk.Sandbox, Names: asked}), "r1/0: [{sandbox % adopted}]")
	rig.Check(t, b.Drop(ctx, run, run.Records[0], Sandboxes("", asked...)))
	Want(t, "entries", Entries(t, a, "r1"), slices.DeleteFunc(want, func(e ledger.Entry) bool { return e.Name == "%" })...)
}

func concurrentWriters(t *testing.T, a, b ledger.Store) {
	ctx := t.Context()
	create(t, a, "r1")
	rig.Check(t, a.Add(ctx, "r1", Docker("e"), nil))
	run := Get(t, a, "r1")
	var writers errgroup.Group
	var want []ledger.Entry
	for i, store := range slices.Repeat([]ledger.Store{a, b}, 12) {
		kept, dropped := Sandboxes("", fmt.Sprint("kept-", i)), Sandboxes(ledger.Adopted, fmt.Sprint("dropped-", i))
		want = append(want, kept...)
		writers.Go(func() error {
			return errors.Join(store.Add(ctx, "r1", Docker("e"), dropped), store.Add(ctx, "r1", Docker("e"), kept), store.Drop(ctx, run, run.Records[0], dropped))
		})
	}
	rig.Check(t, writers.Wait())
	Want(t, "entries", Entries(t, a, "r1"), sorted(want)...)
}

// A remover reads the names once, after it has marked the run.
func addRacesEnd(t *testing.T, a, b ledger.Store) {
	create(t, a, "r1")
	var added []ledger.Entry
	var adder errgroup.Group
	adder.Go(func() error {
		for i := 0; ; i++ {
			entries := Sandboxes("", fmt.Sprint("web-", i))
			if err := a.Add(t.Context(), "r1", Docker("e"), entries); err != nil {
				return err
			}
			added = append(added, entries...)
			time.Sleep(time.Millisecond) // File locks are not fair.
		}
	})
	rig.Eventually(t, "names are being added", func() bool { return len(Entries(t, b, "r1")) > 2 })
	End(t, b, "r1")
	seen := Entries(t, b, "r1")
	WantError(t, "Add", adder.Wait(), ledger.ErrEnded)
	Want(t, "entries straight after the end", seen, sorted(added)...)
}

func coverage(t testing.TB, store ledger.Store, query ledger.CoverQuery) (lines []string) {
	t.Helper()
	covers, err := store.Covers(t.Context(), query)
	rig.Check(t, err)
	for _, cover := range covers {
		lines = append(lines, fmt.Sprintf("%s/%d: %v", cover.Run.ID, cover.Record.Index, sorted(cover.Entries)))
	}
	slices.Sort(lines)
	return lines
}

func covers(t *testing.T, a, b ledger.Store) {
	selecting := func(kind sdk.Kind) ledger.Record {
		record := Docker("e")
		record.Selectors = []ledger.Selector{{Kind: kind, Labels: sdk.Labels{"team": "a"}}}
		return record
	}
	add := func(id ledger.RunID, record ledger.Record, entries []ledger.Entry) {
		if _, err := a.Get(t.Context(), id); err != nil {
			create(t, a, id)
		}
		rig.Check(t, a.Add(t.Context(), id, record, entries))
	}
	add("asker", Docker("e"), Sandboxes("", "web"))
	add("lists", Docker("other"), Sandboxes("", "db"))
	add("lists", Docker("e"), Sandboxes(ledger.Inherited, "web", "unasked"))
	add("over", Docker("e"), Sandboxes("", "db"))
	add("selects", selecting(sdk.Sandbox), Sandboxes(ledger.Disowned, "db", "unasked"))
	add("let-go", Docker("e"), Sandboxes(ledger.Disowned, "web"))
	add("prefix", Docker("e"), Sandboxes("", "we", "web-1"))
	add("other-kind", selecting(sdk.Network), []ledger.Entry{{Kind: sdk.Network, Name: "web"}})
	add("other-backend", ledger.Record{Backend: "msb", Endpoint: "e", Kinds: []sdk.Kind{sdk.Sandbox}}, Sandboxes("", "web"))
	End(t, a, "over")

	Want(t, "covers", coverage(t, b, ledger.CoverQuery{Place: Docker("e"), Kind: sdk.Sandbox, Names: []string{"web", "db"}, Except: "asker"}),
		"lists/1: [{sandbox web inherited}]", "over/0: [{sandbox db }]", "selects/0: [{sandbox db disowned}]")
}
