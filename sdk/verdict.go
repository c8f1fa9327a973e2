package sdk

import (
	"errors"
	"time"
)

// Class is what an error means for a retry.
type Class int

const (
	// Permanent errors are not retried. It is the zero value, and right for any unknown error.
	Permanent Class = iota
	// Transient errors may pass on a later try.
	Transient
	// Gone means that the resource is proven absent, so the host forgets it.
	Gone
)

func (c Class) String() string {
	switch c {
	case Transient:
		return "transient"
	case Gone:
		return "gone"
	default:
		return "permanent"
	}
}

// Verdict is the result of classifying an error.
type Verdict struct {
	Class Class
	// Wait is the least time before a transient failure is tried again.
	Wait time.Duration
}

// ErrGone marks an absent resource. Return it, or wrap it with %w.
var ErrGone = errors.New("resource is gone")

// Retry marks err as transient, to be tried again no sooner than wait.
func Retry(err error, wait time.Duration) error {
	return &transientError{error: err, wait: wait}
}

// Classify reads the marks that [ErrGone] and [Retry] leave, and calls the rest permanent. A
// backend that marks its errors where they arise can return it from its own Classify.
func Classify(err error) Verdict {
	if transient, ok := errors.AsType[*transientError](err); ok {
		return Verdict{Class: Transient, Wait: transient.wait}
	}
	if errors.Is(err, ErrGone) {
		return Verdict{Class: Gone}
	}
	return Verdict{}
}

type transientError struct {
	error
	wait time.Duration
}

func (e *transientError) Unwrap() error { return e.error }
