package decide

import (
	"slices"

	"github.com/reaper/reaper/core/ledger"
)

// treeBackend is the backend whose sandboxes are process trees, and so can create.
const treeBackend = "process"

// IsTrees reports whether a record is one of process trees.
func IsTrees(record ledger.Record) bool { return record.Backend == treeBackend }

// Family is a run that is over, and those of its descendants that are reaped with it.
type Family struct {
	Run      ledger.RunID
	Records  []ledger.Record
	Children []Family
}

// Verb is what a step does.
type Verb string

// The verbs.
const (
	Open      Verb = "open" // Reach a record's backend.
	Look      Verb = "look" // Remove what the record covers now.
	NoteTrees Verb = "note-trees"
	Settle    Verb = "settle" // Look again when no create can land any more.
	Finish    Verb = "finish" // Forget the run, or note how far it has got.
	Join      Verb = "join"   // Nothing: it stands for the steps that it waits for.
)

// Step is one piece of work on a run, or on one of its records.
type Step struct {
	Verb   Verb
	Run    ledger.RunID
	Record int
	// After holds the places of the earlier steps that it waits for.
	After []int
}

// Order returns the steps that reap a family: process trees first, so that nothing is left that
// could create more, then children, then parents.
func Order(f Family) []Step {
	var p plan
	treesEnded := p.add(Step{Verb: Join, After: p.endTrees(f)})
	p.reap(f, treesEnded)
	return p
}

type plan []Step

func (p *plan) add(step Step) int {
	*p = append(*p, step)
	return len(*p) - 1
}

func (p *plan) look(f Family, record int, after ...int) int {
	opened := p.add(Step{Verb: Open, Run: f.Run, Record: record})
	return p.add(Step{Verb: Look, Run: f.Run, Record: record, After: append([]int{opened}, after...)})
}

func (p *plan) endTrees(f Family) (looks []int) {
	for i, record := range f.Records {
		if IsTrees(record) {
			looks = append(looks, p.look(f, i))
		}
	}
	for _, child := range f.Children {
		looks = append(looks, p.endTrees(child)...)
	}
	return looks
}

// reap returns the step by which the run and its descendants have had their first looks, and its last.
func (p *plan) reap(f Family, treesEnded int, ancestorsNoted ...int) (looked, finished int) {
	// A child is forgotten only once the end of its trees is in its ancestors' marks.
	noted := p.add(Step{Verb: NoteTrees, Run: f.Run, After: append([]int{treesEnded}, ancestorsNoted...)})
	before, last := []int{treesEnded}, []int{noted}
	for _, child := range f.Children {
		looked, finished := p.reap(child, treesEnded, noted)
		before, last = append(before, looked), append(last, finished)
	}
	looks := slices.Clone(before)
	for i, record := range f.Records {
		look := treesEnded
		if !IsTrees(record) {
			look = p.look(f, i, before...)
		}
		looks, last = append(looks, look), append(last, p.add(Step{Verb: Settle, Run: f.Run, Record: i, After: []int{look, noted}}))
	}
	return p.add(Step{Verb: Join, After: looks}), p.add(Step{Verb: Finish, Run: f.Run, After: last})
}
