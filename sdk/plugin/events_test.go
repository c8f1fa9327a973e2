package plugin_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

type hostFunc func(context.Context, sdk.CaptureEvent) error

func (tell hostFunc) Tell(ctx context.Context, event sdk.CaptureEvent) error { return tell(ctx, event) }

func TestEachEventGetsItsOwnAnswerAndNoneWaitsForAnother(t *testing.T) {
	t.Parallel()
	client, dir := launchPuppet(t)
	var arrived atomic.Int32
	all, proceed := make(chan struct{}), make(chan struct{})
	host := hostFunc(func(_ context.Context, event sdk.CaptureEvent) error {
		equal(t, event.Resources, []sdk.Resource{resource})
		if arrived.Add(1) == 3 {
			close(all)
		}
		<-all
		switch event.Step {
		case sdk.WillUse:
			<-proceed
			return errors.New("late")
		case sdk.WillCreate:
			return errors.New("refused")
		default:
			return nil
		}
	})
	ctx, cancel := context.WithCancel(t.Context())
	capture, err := client.Capture(ctx, sdk.CaptureRequest{Labels: sdk.Labels{"tell": "will-use will-create did-create"}, Host: host})
	cancel() // The events must outlive it.
	rig.Check(t, err)
	equal(t, awaitNote(t, dir, "told-will-create"), "refused")
	equal(t, awaitNote(t, dir, "told-did-create"), "<nil>")
	close(proceed)
	equal(t, awaitNote(t, dir, "told-will-use"), "late")
	rig.Check(t, capture.Stop(t.Context()))
}

func TestAnOpenEventEndsOnBothSidesWithItsCapture(t *testing.T) {
	t.Parallel()
	client, dir := launchPuppet(t)
	var returned atomic.Bool
	host := hostFunc(func(ctx context.Context, _ sdk.CaptureEvent) error {
		note(dir, "heard", "")
		<-ctx.Done()
		returned.Store(true)
		return nil
	})
	capture, err := client.Capture(t.Context(), sdk.CaptureRequest{Labels: sdk.Labels{"tell": "will-use"}, Host: host})
	rig.Check(t, err)
	awaitNote(t, dir, "heard")
	rig.Check(t, capture.Stop(t.Context()))
	equal(t, returned.Load(), true)
	equal(t, awaitNote(t, dir, "told-will-use"), "the run no longer answers")
}
