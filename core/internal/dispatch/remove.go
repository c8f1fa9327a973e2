package dispatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// pluginExit is how long a plugin can outlive its host.
const pluginExit = time.Second

// ErrUnanswered marks a removal that was sent and given up, and so may yet land.
var ErrUnanswered = errors.New("the removal was sent, and may yet land")

// LandingTime is how late a removal that nobody waits for can land: as late as a create can.
func (c *Conn) LandingTime() time.Duration {
	return min(max(c.Settle, pluginExit), ledger.LongestLanding)
}

// Remove is Take with no report. The released API exposes it.
func (c *Conn) Remove(ctx context.Context, ref sdk.Ref) error {
	_, err := c.Take(ctx, ref)
	return err
}

// Take removes one resource. Once ctx is done it sends nothing more, but waits for the landing
// time for the answer to what it has sent.
func (c *Conn) Take(ctx context.Context, ref sdk.Ref) (removal sdk.Removal, err error) {
	unanswered, gone := false, false
	err = c.retrying(ctx, func(context.Context) (err error) {
		patient, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.timeout)
		defer cancel()
		defer context.AfterFunc(ctx, func() { time.AfterFunc(c.LandingTime(), cancel) })()
		removal, err = c.send(patient, ref)
		unanswered = err != nil && (patient.Err() != nil || errors.Is(err, context.DeadlineExceeded))
		gone = err != nil && !unanswered && c.backend.Classify(err).Class == sdk.Gone
		return err
	})
	switch {
	case unanswered:
		err = fmt.Errorf("%w; %w", err, ErrUnanswered)
	case gone:
		err = sdk.ErrGone
	}
	return removal, err
}

func (c *Conn) send(ctx context.Context, ref sdk.Ref) (sdk.Removal, error) {
	if remover, err := capability[sdk.Remover](c, c.Capabilities.Remove, "remove"); err == nil {
		return remover.Remove(ctx, sdk.RemoveRequest{Ref: ref})
	}
	return sdk.Removal{}, c.backend.RemoveByName(ctx, ref)
}

// Examine returns the ties of some resources. A backend that cannot tell has none.
func (c *Conn) Examine(ctx context.Context, refs []sdk.Ref) (ties []sdk.Ties, err error) {
	examiner, err := capability[sdk.Examiner](c, c.Capabilities.Examine, "examine")
	if err != nil || len(refs) == 0 {
		return nil, nil
	}
	err = c.retrying(ctx, func(ctx context.Context) (err error) {
		ties, err = examiner.Examine(ctx, refs)
		return err
	})
	return ties, err
}

// Stop takes no turn, since it mostly waits.
func (c *Conn) Stop(ctx context.Context, request sdk.StopRequest) error {
	examiner, err := capability[sdk.Examiner](c, c.Capabilities.Examine, "stop")
	if err != nil {
		return err
	}
	return retry(ctx, callPatience, c.backend.Classify, func() error {
		// The longest timeout that can be asked for would overflow.
		bounded, cancel := context.WithTimeout(ctx, max(request.Timeout, request.Timeout+c.timeout))
		defer cancel()
		return examiner.Stop(bounded, request)
	})
}
