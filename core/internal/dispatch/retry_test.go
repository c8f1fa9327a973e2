package dispatch

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reaper/reaper/sdk"
)

func TestRetryObeysTheVerdict(t *testing.T) {
	failure := errors.New("it failed")
	for name, test := range map[string]struct {
		err       error
		verdict   sdk.Verdict
		wantTries int
		wantClass sdk.Class
	}{
		"permanent":               {failure, sdk.Verdict{}, 1, sdk.Permanent},
		"gone":                    {failure, sdk.Verdict{Class: sdk.Gone}, 1, sdk.Gone},
		"transient":               {failure, sdk.Verdict{Class: sdk.Transient}, attempts, sdk.Transient},
		"a wait that fits twice":  {failure, sdk.Verdict{Class: sdk.Transient, Wait: 12 * time.Second}, 3, sdk.Transient},
		"a wait that is too long": {failure, sdk.Verdict{Class: sdk.Transient, Wait: time.Hour}, 1, sdk.Transient},
		"a time-out called gone":  {context.DeadlineExceeded, sdk.Verdict{Class: sdk.Gone}, 1, sdk.Transient},
		"ErrGone called an error": {sdk.ErrGone, sdk.Verdict{}, 1, sdk.Permanent},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var tries []time.Time
				err := retry(t.Context(), callPatience, func(error) sdk.Verdict { return test.verdict }, func() error {
					tries = append(tries, time.Now())
					return test.err
				})
				if len(tries) != test.wantTries || err == nil || sdk.Classify(err).Class != test.wantClass {
					t.Errorf("%d tries gave %v, which is %s", len(tries), err, sdk.Classify(err).Class)
				}
				for i := 1; i < len(tries); i++ {
					if pause, least := tries[i].Sub(tries[i-1]), test.verdict.Wait+firstBackOff<<(i-1)/2; pause < least {
						t.Errorf("pause %d was %s, want at least %s", i, pause, least)
					}
				}
			})
		})
	}
}

func TestACancelledCallProvesNothingGone(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	err := retry(ctx, callPatience, sdk.Classify, func() error {
		cancel()
		return sdk.ErrGone
	})
	if !errors.Is(err, context.Canceled) || sdk.Classify(err).Class == sdk.Gone {
		t.Errorf("got %v", err)
	}
}
