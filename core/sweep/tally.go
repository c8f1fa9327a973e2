package sweep

import (
	"cmp"
	"sync"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// tally is what a pass has decided so far, across its runs.
type tally struct {
	mu    sync.Mutex
	fates map[placed]ledger.Outcome
	spent map[placed]bool
}

type placed struct {
	backend, place string
	kind           sdk.Kind
	key            string
}

func placedAt(place ledger.Record, ref sdk.Ref) placed {
	return placed{place.Backend, place.Endpoint, ref.Kind, cmp.Or(ref.ID, ref.Name)}
}

func (t *tally) note(place ledger.Record, results []ResourceResult) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.fates == nil {
		t.fates = map[placed]ledger.Outcome{}
	}
	for _, result := range results {
		// What one run spares as another's, that one may remove.
		key := placedAt(place, result.Ref)
		if result.Outcome != ledger.Spared || t.fates[key] == "" {
			t.fates[key] = result.Outcome
		}
	}
}

func (t *tally) fate(place ledger.Record, ref sdk.Ref) ledger.Outcome {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.fates[placedAt(place, ref)]
}

// spend counts a removal, unless that would pass the limit.
func (t *tally) spend(place ledger.Record, ref sdk.Ref, limit *int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.spent == nil {
		t.spent = map[placed]bool{}
	}
	key := placedAt(place, ref)
	if !t.spent[key] && limit != nil && len(t.spent) >= *limit {
		return false
	}
	t.spent[key] = true
	return true
}

func (t *tally) removals() int { return len(t.spent) }
