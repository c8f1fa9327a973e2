package story

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/group"
	"github.com/reaper/reaper/sdk"
)

// namesShown is how many names a sentence has room for, of each kind.
const namesShown = 3

// Item is what became of one thing that a user would count: a resource, or one process of a tree.
type Item struct {
	Backend string `json:"backend"`
	sdk.Ref
	Outcome ledger.Outcome `json:"outcome"`
	Reason  ledger.Reason  `json:"reason,omitempty"`
	Detail  string         `json:"detail,omitempty"`
}

// ItemsIn returns the items of some records' results.
func ItemsIn(records []core.RecordResult) (items []Item) {
	for _, record := range records {
		for _, r := range record.Resources {
			items = append(items, Item{record.Backend, r.Ref, r.Outcome, r.Reason, r.Detail}.opened(r.Tree)...)
		}
	}
	return items
}

// ItemsOf returns the items of a receipt. One about a whole record has none.
func ItemsOf(r core.Receipt) []Item {
	if r.Name == "" || r.Outcome == ledger.Recorded {
		return nil
	}
	return Item{r.Backend, sdk.Ref{Kind: r.Kind, Name: r.Name, ID: r.ID}, r.Outcome, r.Reason, r.Detail}.opened(r.Tree)
}

// opened puts a tree's processes in the place of the tree.
func (i Item) opened(tree *ledger.Tree) (items []Item) {
	if tree == nil {
		return []Item{i}
	}
	for _, process := range tree.Killed {
		items = append(items, Item{Backend: i.Backend, Ref: process, Outcome: ledger.Removed})
	}
	return items
}

// Noun is what the item's users call it.
func (i Item) Noun() string { return Noun(i.Backend, i.Kind) }

// Label is the item's name, as its backend's own tools would show it.
func (i Item) Label() string {
	switch {
	case i.Kind == Process && i.ID != "":
		return fmt.Sprintf("%s, pid %s", i.Name, i.ID)
	case i.Kind == sdk.Exec:
		return "in " + i.Name
	case isDigest(i.Name):
		return strings.TrimPrefix(i.Name, "sha256:")[:12]
	}
	return i.Name
}

func isDigest(name string) bool {
	name = strings.TrimPrefix(name, "sha256:")
	return len(name) == 64 && strings.Trim(name, "0123456789abcdef") == ""
}

// Why says why the item stays or has failed, with the backend's word for a sandbox.
func (i Item) Why() string {
	why := cmp.Or(i.Detail, Explain(i.Reason, "").Why, string(i.Reason))
	if rest, found := strings.CutPrefix(why, "sandbox "); found {
		return Noun(i.Backend, sdk.Sandbox) + " " + rest
	}
	return why
}

// IsOwn is false for what turned out to be absent, or never to have been the run's, and for what reaper itself made.
func (i Item) IsOwn() bool {
	return i.Kind != sdk.Anchor && i.Outcome != ledger.AlreadyGone && i.Outcome != ledger.Unmatched && !slices.Contains([]ledger.Reason{ledger.Namesake, ledger.OtherRun, ledger.NotCovered, ledger.Borrowed}, i.Reason)
}

// IsLeak is true of what a command left, unless its user asked for that.
func (i Item) IsLeak() bool {
	return i.IsOwn() && !slices.Contains([]ledger.Reason{ledger.Released, ledger.KeepAlive, ledger.LetGo, ledger.Lingering}, i.Reason)
}

func byNoun(items []Item) [][]Item {
	items = slices.Clone(items)
	processesLast := map[sdk.Kind]int{Process: 1}
	slices.SortStableFunc(items, func(a, b Item) int { return processesLast[a.Kind] - processesLast[b.Kind] })
	return group.By(items, Item.Noun)
}

// Tally counts items: "2 containers, 1 network".
func Tally(items []Item) string {
	var parts []string
	for _, alike := range byNoun(items) {
		parts = append(parts, Count(len(alike), alike[0].Noun()))
	}
	return strings.Join(parts, ", ")
}

// Phrase counts and names items: "1 container (db) and 1 process (tmux, pid 4121)".
func Phrase(items []Item) string {
	var parts []string
	for _, alike := range byNoun(items) {
		var names []string
		for _, item := range alike[:min(len(alike), namesShown)] {
			names = append(names, item.Label())
		}
		if more := len(alike) - namesShown; more > 0 {
			names = append(names, fmt.Sprint(more, " more"))
		}
		separator := ", "
		if alike[0].Kind == Process {
			separator = "; "
		}
		parts = append(parts, fmt.Sprintf("%s (%s)", Count(len(alike), alike[0].Noun()), strings.Join(names, separator)))
	}
	return and(parts)
}

// Line is one sentence about the items that met one fate.
type Line struct {
	Text  string
	Items []Item
}

// Lines tells what became of items, with what was removed first. leftBy is said of that.
func Lines(items []Item, leftBy string) (lines []Line) {
	type fate struct {
		outcome ledger.Outcome
		why     string
	}
	items = slices.DeleteFunc(slices.Clone(items), func(i Item) bool { return i.Outcome == ledger.AlreadyGone })
	removedFirst := map[ledger.Outcome]int{ledger.Removed: -1}
	slices.SortStableFunc(items, func(a, b Item) int { return removedFirst[a.Outcome] - removedFirst[b.Outcome] })
	for _, alike := range group.By(items, func(i Item) fate {
		if i.Outcome == ledger.Removed && i.Reason != ledger.Released {
			return fate{outcome: i.Outcome}
		}
		return fate{i.Outcome, i.Why()}
	}) {
		line := Line{Items: alike}
		switch first := alike[0]; {
		case first.Outcome == ledger.Removed && first.Reason == ledger.Released:
			line.Text = "removed " + Phrase(alike) + " when asked to"
		case first.Outcome == ledger.Removed:
			line.Text = strings.TrimSpace("removed " + Phrase(alike) + " " + leftBy)
		case first.Outcome == ledger.Failed:
			line.Text = "could not remove " + Phrase(alike) + ": " + first.Why()
		default:
			line.Text = "left " + Phrase(alike) + ": " + first.Why()
		}
		lines = append(lines, line)
	}
	return lines
}

// Owned returns what a run has now. Where its backend was not heard, that is the names that it lists.
func Owned(run core.RunStatus) (items []Item) {
	for _, record := range run.Records {
		refs := record.Processes
		for _, resource := range record.Resources {
			if record.Backend != string(Process) {
				refs = append(refs, resource.Ref)
			}
		}
		for _, entry := range record.Names {
			if entry.Mark != ledger.Disowned && (record.Error != "" || record.WaitingFor != "") {
				refs = append(refs, sdk.Ref{Kind: entry.Kind, Name: entry.Name})
			}
		}
		for _, ref := range refs {
			items = append(items, Item{Backend: record.Backend, Ref: ref})
		}
	}
	return items
}
