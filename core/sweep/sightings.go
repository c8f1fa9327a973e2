package sweep

import (
	"slices"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// sightings holds the latest on each resource of a record, in the order met.
type sightings struct {
	results []ResourceResult
	places  map[sdk.Ref]int
	// recovered means that something failed at one look, and was gone by a later one.
	recovered bool
	// killedAt is when something was last removed which may have been running.
	killedAt time.Time
}

func (s *sightings) has(match func(ResourceResult) bool) bool {
	return slices.ContainsFunc(s.results, match)
}

func (s *sightings) isGone(ref sdk.Ref) bool {
	i, met := s.places[ref]
	return met && s.results[i].isGone()
}

func statesOf(found []sdk.Resource) map[sdk.Ref]sdk.State {
	states := make(map[sdk.Ref]sdk.State, len(found))
	for _, resource := range found {
		states[resource.Ref] = resource.State
	}
	return states
}

// noteVanished needs all that the record covers of a kind.
func (s *sightings) noteVanished(kind sdk.Kind, found []sdk.Resource) {
	states := statesOf(found)
	for i, old := range s.results {
		if _, present := states[old.Ref]; old.Kind == kind && old.isListedStill() && !present {
			s.results[i], s.recovered = ResourceResult{Ref: old.Ref, Outcome: ledger.AlreadyGone}, true
		}
	}
}

func (s *sightings) note(found []sdk.Resource, results []ResourceResult) {
	states := statesOf(found)
	if s.places == nil {
		s.places = map[sdk.Ref]int{}
	}
	for _, result := range results {
		state, wasFound := states[result.Ref]
		if result.isGone() && wasFound && state != sdk.Stopped {
			s.killedAt = now()
		}
		i, met := s.places[result.Ref]
		if !met {
			i, s.results = len(s.results), append(s.results, result)
		}
		s.results[i] = result
		// An absent resource is known only by what was listed: its name, or its id.
		for _, ref := range []sdk.Ref{result.Ref, {Kind: result.Kind, Name: result.Name}, {Kind: result.Kind, Name: result.ID}} {
			s.places[ref] = i
		}
	}
}
