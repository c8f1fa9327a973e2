package dispatch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/reaper/reaper/internal/sleep"
	"github.com/reaper/reaper/sdk"
)

const (
	attempts     = 6
	firstBackOff = 50 * time.Millisecond
)

// retry repeats call while it fails as transient, for no longer than patience. What it returns
// carries the last verdict, for [sdk.Classify] to read.
func retry(ctx context.Context, patience time.Duration, classify func(error) sdk.Verdict, call func() error) error {
	giveUp := time.Now().Add(patience)
	for attempt, backOff := 1, firstBackOff; ; attempt, backOff = attempt+1, 2*backOff {
		err := call()
		if err == nil || ctx.Err() != nil {
			return unclassified(ctx, err)
		}
		if errors.Is(err, context.DeadlineExceeded) {
			return sdk.Retry(abridged(err), 0) // It has had its time. A later pass may try again.
		}
		verdict := classify(err)
		pause := verdict.Wait + backOff/2 + jitter(backOff)
		if verdict.Class != sdk.Transient || attempt == attempts || time.Now().Add(pause).After(giveUp) {
			return classified(err, verdict)
		}
		if sleep.For(ctx, pause) != nil {
			return unclassified(ctx, err)
		}
	}
}

// jitter is seeded by the clock, so that a simulation with a clock of its own replays exactly.
func jitter(limit time.Duration) time.Duration {
	return time.Duration(rand.NewPCG(uint64(time.Now().UnixNano()), 0).Uint64() % uint64(limit))
}

// unclassified keeps the error of a cancelled call from being read as a verdict.
func unclassified(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return ctx.Err()
}

// longestError bounds what a backend's words can take of a receipt, a log or a terminal.
const longestError = 2 << 10

type abridgedError struct {
	error
	message string
}

func (e abridgedError) Error() string { return e.message }
func (e abridgedError) Unwrap() error { return e.error }

func abridged(err error) error {
	message := err.Error()
	if len(message) <= longestError {
		return err
	}
	return abridgedError{err, fmt.Sprintf("%s… (%d more bytes)", strings.ToValidUTF8(message[:longestError], ""), len(message)-longestError)}
}

func classified(err error, verdict sdk.Verdict) error {
	switch err = abridged(err); {
	case verdict.Class == sdk.Classify(err).Class:
		return err
	case verdict.Class == sdk.Transient:
		return sdk.Retry(err, verdict.Wait)
	case verdict.Class == sdk.Gone:
		return errors.Join(sdk.ErrGone, errors.New(err.Error()))
	}
	return errors.New(err.Error())
}
