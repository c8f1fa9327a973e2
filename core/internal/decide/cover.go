package decide

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Cover is what one record of a run covers: its names, its selectors and the run's label.
type Cover struct {
	Run    ledger.Run
	Record ledger.Record
	Names  Names
	// Settle is the backend's.
	Settle time.Duration
	// TreesStand means that the run, though it has ended, may still be creating.
	TreesStand bool
}

// Names holds a record's entries by kind and name.
type Names map[sdk.Ref]ledger.Mark

// NamesOf indexes entries.
func NamesOf(entries []ledger.Entry) Names {
	names := make(Names, len(entries))
	for _, entry := range entries {
		names[sdk.Ref{Kind: entry.Kind, Name: entry.Name}] = entry.Mark
	}
	return names
}

// Note says more of a name than its mark can. It is stored as a disowned name that no resource has,
// which every store keeps and the first release passes over.
type Note string

const (
	// Held names were only used by the run. It keeps them alive, and removes one only if it inherits it.
	Held Note = "(held) "
	// Part names came with a resource that the run has removed, whatever their age seems to be.
	Part Note = ledger.PartNote
)

// On returns the entries that list a resource with the note.
func (n Note) On(ref sdk.Ref) []ledger.Entry {
	return []ledger.Entry{{Kind: ref.Kind, Name: string(n) + Key(ref), Mark: ledger.Disowned}, {Kind: ref.Kind, Name: Key(ref)}}
}

// IsNote tells a note from a name.
func IsNote(e ledger.Entry) bool {
	return e.Mark == ledger.Disowned && (strings.HasPrefix(e.Name, string(Held)) || strings.HasPrefix(e.Name, string(Part)))
}

// Key is a resource's id, which cannot come to mean a namesake, or else its name.
func Key(ref sdk.Ref) string { return cmp.Or(ref.ID, ref.Name) }

// Spellings returns every name under which a record can have an entry for a resource.
func Spellings(ref sdk.Ref) []string {
	return slices.Compact([]string{ref.Name, Key(ref), string(Held) + Key(ref), string(Part) + Key(ref)})
}

// Entries returns those that are about a resource, notes included.
func (n Names) Entries(ref sdk.Ref) (entries []ledger.Entry) {
	for _, name := range Spellings(ref) {
		if mark, listed := n[sdk.Ref{Kind: ref.Kind, Name: name}]; listed {
			entries = append(entries, ledger.Entry{Kind: ref.Kind, Name: name, Mark: mark})
		}
	}
	return entries
}

func (n Names) has(ref sdk.Ref, mark ledger.Mark) bool {
	return slices.ContainsFunc(n.Entries(ref), func(e ledger.Entry) bool { return e.Mark == mark && !IsNote(e) })
}

func (n Names) lists(ref sdk.Ref) bool {
	return slices.ContainsFunc(n.Entries(ref), func(e ledger.Entry) bool { return e.Mark != ledger.Disowned })
}

func (n Names) noted(ref sdk.Ref, note Note) bool {
	return slices.Contains(n.Entries(ref), note.On(ref)[0])
}

// Covers reports whether the run lists, selects or has labelled a resource, and has not disowned it.
func (c Cover) Covers(r sdk.Resource) bool {
	return !c.Names.has(r.Ref, ledger.Disowned) && (c.selects(r) || c.labels(r) || c.Names.lists(r.Ref))
}

func (c Cover) labels(r sdk.Resource) bool {
	return c.Run.ID != "" && c.Run.Foreign == nil && r.Labels[sdk.LabelRun] == string(c.Run.ID)
}

func (c Cover) selects(r sdk.Resource) bool {
	return slices.ContainsFunc(c.Record.Selectors, func(s ledger.Selector) bool { return s.Matches(r) })
}

func (c Cover) inherits(r sdk.Resource) bool { return c.Names.has(r.Ref, ledger.Inherited) }

func (c Cover) adopts(r sdk.Resource) bool {
	return c.Names.has(r.Ref, ledger.Adopted) || c.inherits(r) || c.Names.noted(r.Ref, Part) ||
		slices.ContainsFunc(c.Record.Selectors, func(s ledger.Selector) bool { return s.Adopt && s.Matches(r) })
}

// onlyHolds is true if the run has no claim on a resource but that it used it.
func (c Cover) onlyHolds(r sdk.Resource) bool {
	_, named := c.Names[sdk.Ref{Kind: r.Kind, Name: r.Name}]
	return c.Names.noted(r.Ref, Held) && !c.adopts(r) && !c.labels(r) && !c.selects(r) && (!named || r.Name == Key(r.Ref))
}

// worksIn is true of the sandbox of the run's job.
func (c Cover) worksIn(r sdk.Resource) bool {
	job := c.Run.Job
	return job != nil && r.Kind == sdk.Sandbox && (r.Is(job.Sandbox.ID) || r.Is(job.Sandbox.Name))
}

// Bequest returns the entries that make the run remove a resource which from hands over.
func (c Cover) Bequest(from Cover, r sdk.Resource) []ledger.Entry {
	entries := []ledger.Entry{{Kind: r.Kind, Name: Key(r.Ref), Mark: ledger.Inherited}}
	if _, named := c.Names[sdk.Ref{Kind: r.Kind, Name: r.Name}]; named {
		entries[0].Name = r.Name
	}
	if from.Names.noted(r.Ref, Part) {
		entries = append(entries, Part.On(r.Ref)[0])
	}
	return entries
}

// SurelySamePlace is the other side of [ledger.Record.SamePlace]: here a doubt counts as no. Cloned
// machines share an engine's id, and one engine can have two addresses.
func SurelySamePlace(a, b ledger.Record, sharedLedger bool) bool {
	// Containers that share a cache folder differ in host name, as does a laptop from day to day.
	sameHost := a.LocalTo == b.LocalTo || !sharedLedger && a.Identity != ""
	return a.Backend == b.Backend && a.Endpoint == b.Endpoint && a.Identity == b.Identity && sameHost
}

// Parts returns the entries that make a resource's parts the run's, unless it has disowned them.
func (c Cover) Parts(ties sdk.Ties) (entries []ledger.Entry) {
	for _, part := range ties.Parts {
		if !c.Names.has(part, ledger.Disowned) {
			entries = append(entries, Part.On(part)...)
		}
	}
	return entries
}

// IsPart reports whether a resource came with one that the run has removed.
func (c Cover) IsPart(ref sdk.Ref) bool { return c.Names.noted(ref, Part) }
