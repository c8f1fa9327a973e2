package journal

import (
	"errors"
	"time"

	"github.com/reaper/reaper/sdk"
)

// State is how a job stands.
type State string

// A job is Producing or Unknown until it comes to one of the other states, which last.
const (
	Producing State = "producing"
	Unknown   State = "unknown"
	Finished  State = "finished"
	// Expired jobs passed their TTL, and Stopped ones were ended by a call.
	Expired State = "expired"
	Stopped State = "stopped"
	// Lost jobs have no transcript.
	Lost State = "lost"
)

// Clock is where a job stands in time.
type Clock struct {
	// Overdue is the time since the end of its TTL, and negative before that.
	Overdue time.Duration
	// LostAfter is how overdue a job may be whose probe fails.
	LostAfter time.Duration
	// Starting means that its journal may be yet to be made.
	Starting bool
}

// Judge says what the result of a probe means.
func Judge(tail Tail, err error, clock Clock) State {
	switch {
	case err == nil && tail.Finished:
		return Finished
	case err == nil && clock.Overdue < 0:
		return Producing
	case err == nil:
		return Expired
	case sdk.Classify(err).Class == sdk.Gone, clock.Overdue >= clock.LostAfter,
		errors.Is(err, ErrMissing) && clock.Overdue >= 0 && !clock.Starting:
		return Lost
	}
	return Unknown
}
