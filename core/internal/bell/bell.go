// Package bell tells whoever watches over a run that the ledger has news of it, so that nobody has to
// poll hard. A ring proves nothing, and may be lost: outside Linux it does not leave the process.
package bell

import (
	"context"
	"sync"

	"github.com/reaper/reaper/core/ledger"
)

// Tone is what has happened.
type Tone byte

// The tones.
const (
	Changed Tone = 'c' // The run has gained or lost something, or is being looked for.
	Dropped Tone = 'd' // It has let go of names, so a list that has gone was emptied.
	Ended   Tone = 'e'
)

// listeners holds this process's func(Tone), by run.
var listeners sync.Map

// Listen calls hear, which must not block, for each ring until stop is called. With far set it also
// hears other processes, and catchUp returns once it has heard all that they have rung so far.
// One that calls [Await] is answered when act has returned.
func Listen(id ledger.RunID, far bool, hear func(Tone), act func()) (catchUp, stop func()) {
	listeners.Store(id, hear)
	catchUp, stopFar := func() {}, func() {}
	if far {
		catchUp, stopFar = listenFar(id, hear, act)
	}
	return catchUp, func() {
		listeners.Delete(id)
		stopFar()
	}
}

// Await rings, and if another process listens, waits until it has acted or gone, or ctx is done. It reports
// whether anyone has heard.
func Await(ctx context.Context, id ledger.RunID, tone Tone) bool {
	if _, near := listeners.Load(id); near {
		return Ring(id, tone)
	}
	return awaitFar(ctx, id, tone)
}

// Ring reports whether anyone listens.
func Ring(id ledger.RunID, tone Tone) bool {
	if hear, near := listeners.Load(id); near {
		hear.(func(Tone))(tone)
		return true
	}
	return ringFar(id, tone)
}
