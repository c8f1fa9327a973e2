package dispatch

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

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
			return sdk.Retry(err, 0) // It has had its time. A later pass may try again.
		}
		verdict := classify(err)
		pause := verdict.Wait + backOff/2 + rand.N(backOff)
		if verdict.Class != sdk.Transient || attempt == attempts || time.Now().Add(pause).After(giveUp) {
			return classified(err, verdict)
		}
		select {
		case <-ctx.Done():
			return unclassified(ctx, err)
		case <-time.After(pause):
		}
	}
}

// unclassified keeps the error of a cancelled call from being read as a verdict.
func unclassified(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return ctx.Err()
}

func classified(err error, verdict sdk.Verdict) error {
	switch {
	case verdict.Class == sdk.Classify(err).Class:
		return err
	case verdict.Class == sdk.Transient:
		return sdk.Retry(err, verdict.Wait)
	case verdict.Class == sdk.Gone:
		return errors.Join(sdk.ErrGone, errors.New(err.Error()))
	}
	return errors.New(err.Error())
}
