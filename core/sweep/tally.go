package sweep

import (
	"maps"
	"sync"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// tally is what a pass has done so far, across its runs.
type tally struct {
	mu sync.Mutex
	// spent holds the removals that count towards a limit, and planned those of a dry run.
	spent, planned map[placed]bool
	spared         map[sparer]decide.Names
}

type placed struct {
	backend, place string
	ref            sdk.Ref
}

type sparer struct {
	run               ledger.RunID
	backend, endpoint string
}

func newTally() *tally {
	return &tally{spent: map[placed]bool{}, planned: map[placed]bool{}, spared: map[sparer]decide.Names{}}
}

func placedAt(place ledger.Record, ref sdk.Ref) placed {
	if ref.ID != "" && place.Identity != "" { // It is one resource, by whichever endpoint it is met.
		return placed{place.Backend, place.Identity, keyOf(ref)}
	}
	return placed{place.Backend, place.Endpoint, keyOf(ref)}
}

func (t *tally) lock() (unlock func()) {
	t.mu.Lock()
	return t.mu.Unlock
}

// spend counts a removal, unless that would pass the limit.
func (t *tally) spend(place ledger.Record, ref sdk.Ref, limit *int) bool {
	defer t.lock()()
	key := placedAt(place, ref)
	if !t.spent[key] && limit != nil && len(t.spent) >= *limit {
		return false
	}
	t.spent[key] = true
	return true
}

// plan stands in for a removal in a dry run, whose later listings then leave the resource out.
func (t *tally) plan(place ledger.Record, ref sdk.Ref) ResourceResult {
	defer t.lock()()
	t.planned[placedAt(place, ref)] = true
	return ResourceResult{Ref: ref, Outcome: ledger.Removed}
}

func (t *tally) isPlanned(place ledger.Record, ref sdk.Ref) bool {
	defer t.lock()()
	return t.planned[placedAt(place, ref)]
}

// note remembers what a run has spared, so that nothing waits for that run to remove it.
func (t *tally) note(run ledger.RunID, place ledger.Record, verdicts []*verdict) {
	defer t.lock()()
	key := sparer{run, place.Backend, place.Endpoint}
	for _, v := range verdicts {
		if v.result.action == decide.Spare {
			if t.spared[key] == nil {
				t.spared[key] = decide.Names{}
			}
			t.spared[key][keyOf(v.resource.Ref)] = ledger.Tracked
		}
	}
}

func (t *tally) sparedFor(run ledger.RunID, place ledger.Record) decide.Names {
	defer t.lock()()
	return maps.Clone(t.spared[sparer{run, place.Backend, place.Endpoint}])
}

func (t *tally) removals() int { return len(t.spent) }

// size grows whenever the pass gets anywhere.
func (t *tally) size() int {
	defer t.lock()()
	size := len(t.spent)
	for _, names := range t.spared {
		size += len(names)
	}
	return size
}
