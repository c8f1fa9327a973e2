package contract

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Every run of the tests is the same, unless flags such as -rapid.seed say otherwise.
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "20", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

// afterAdding spells out the marks' rules: from the old mark, by the added one, to the new.
var afterAdding = map[ledger.Mark]map[ledger.Mark]ledger.Mark{
	ledger.Tracked:   {ledger.Tracked: ledger.Tracked, ledger.Adopted: ledger.Adopted, ledger.Inherited: ledger.Inherited, ledger.Disowned: ledger.Disowned},
	ledger.Adopted:   {ledger.Tracked: ledger.Adopted, ledger.Adopted: ledger.Adopted, ledger.Inherited: ledger.Inherited, ledger.Disowned: ledger.Disowned},
	ledger.Inherited: {ledger.Tracked: ledger.Inherited, ledger.Adopted: ledger.Inherited, ledger.Inherited: ledger.Inherited, ledger.Disowned: ledger.Disowned},
	ledger.Disowned:  {ledger.Tracked: ledger.Tracked, ledger.Adopted: ledger.Adopted, ledger.Inherited: ledger.Inherited, ledger.Disowned: ledger.Disowned},
}

// model is one run, with a map for each of its records.
type model struct {
	*rapid.T
	stores []ledger.Store
	run    ledger.Run
	marks  []map[sdk.Ref]ledger.Mark
}

// The long ones make lists cross pages.
var modelNames = []string{"w", "web", "web-1", "db", "0 sandbox adopted db", strings.Repeat("x", 1000), strings.Repeat("y", 1024), strings.Repeat("z", 999)}

func followsModel(t *testing.T, a, b ledger.Store) {
	runs := 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		m := &model{T: t, stores: []ledger.Store{a, b}, run: Run(ledger.RunID(fmt.Sprint("r", runs)))}
		m.must(a.Create(t.Context(), m.run))
		for _, endpoint := range []string{"e1", "e2"} {
			m.must(a.Add(t.Context(), m.run.ID, Docker(endpoint), nil))
			m.marks = append(m.marks, map[sdk.Ref]ledger.Mark{})
		}
		var err error
		m.run, err = a.Get(t.Context(), m.run.ID)
		m.must(err)
		t.Repeat(map[string]func(*rapid.T){"add": m.add, "drop": m.drop, "look up": m.lookUp, "": m.compare})
		m.run, err = a.Update(t.Context(), m.run.ID, end)
		m.must(err)
		for range 3 {
			m.drop(t)
			m.compare(t)
		}
		m.must(b.Forget(t.Context(), m.run))
	})
}

func (m *model) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m *model) draw(t *rapid.T) (ledger.Store, ledger.Record, []ledger.Entry) {
	entry := rapid.Custom(func(t *rapid.T) ledger.Entry {
		return ledger.Entry{
			Kind: rapid.SampledFrom(Docker("").Kinds).Draw(t, "kind"),
			Name: rapid.SampledFrom(modelNames).Draw(t, "name"),
			Mark: rapid.SampledFrom([]ledger.Mark{ledger.Tracked, ledger.Adopted, ledger.Inherited, ledger.Disowned}).Draw(t, "mark"),
		}
	})
	return m.stores[rapid.IntRange(0, 1).Draw(t, "store")], m.run.Records[rapid.IntRange(0, 1).Draw(t, "record")],
		rapid.SliceOfN(entry, 1, 8).Draw(t, "entries")
}

func (m *model) add(t *rapid.T) {
	store, record, entries := m.draw(t)
	m.must(store.Add(t.Context(), m.run.ID, record, entries))
	last := map[sdk.Ref]ledger.Mark{}
	for _, entry := range entries {
		last[sdk.Ref{Kind: entry.Kind, Name: entry.Name}] = entry.Mark
	}
	for ref, mark := range last {
		m.marks[record.Index][ref] = afterAdding[m.marks[record.Index][ref]][mark]
	}
}

func (m *model) drop(t *rapid.T) {
	store, record, entries := m.draw(t)
	m.must(store.Drop(t.Context(), m.run, record, entries))
	for _, entry := range entries {
		delete(m.marks[record.Index], sdk.Ref{Kind: entry.Kind, Name: entry.Name})
	}
}

func (m *model) lookUp(t *rapid.T) {
	store, record, entries := m.draw(t)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	got, err := store.Lookup(t.Context(), m.run, record, entries[0].Kind, names)
	m.must(err)
	m.want(got, record, func(ref sdk.Ref) bool { return ref.Kind == entries[0].Kind && slices.Contains(names, ref.Name) })
}

func (m *model) compare(t *rapid.T) {
	for i, record := range m.run.Records {
		got, err := m.stores[i].Entries(t.Context(), m.run, record)
		m.must(err)
		m.want(got, record, func(sdk.Ref) bool { return true })
	}
}

func (m *model) want(got []ledger.Entry, record ledger.Record, asked func(sdk.Ref) bool) {
	m.Helper()
	var want []ledger.Entry
	for ref, mark := range m.marks[record.Index] {
		if asked(ref) {
			want = append(want, ledger.Entry{Kind: ref.Kind, Name: ref.Name, Mark: mark})
		}
	}
	if !slices.Equal(sorted(got), sorted(want)) {
		m.Fatalf("record %d: got %.24v, want %.24v", record.Index, sorted(got), sorted(want))
	}
}
