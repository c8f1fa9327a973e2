package remoteapi

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/reaper/reaper/plugins/remote-api/internal/profile"
	"github.com/reaper/reaper/sdk"
)

var errNoLifetime = errors.New("the profile has no lifetime section, so the provider cannot be given a deadline")

func (b *backend) SetDeadline(ctx context.Context, req sdk.DeadlineRequest) (time.Time, error) {
	switch {
	case b.profile.Lifetime.Request.IsZero():
		return time.Time{}, errNoLifetime
	case req.Deadline.IsZero():
		return time.Time{}, errors.New("no deadline is given")
	}
	if err := checkKind(req.Ref.Kind); err != nil {
		return time.Time{}, err
	}
	box, err := b.find(ctx, req.Ref)
	if err != nil {
		return time.Time{}, err
	}
	return b.moveDeadline(ctx, box.ID, req.Deadline)
}

func (b *backend) moveDeadline(ctx context.Context, id string, deadline time.Time) (time.Time, error) {
	lifetime := b.profile.Lifetime
	// A lifetime counts from its arrival, so it is worked out after any wait.
	if err := b.api.pacer.awaitHold(ctx, lifetime.Request); err != nil {
		return time.Time{}, err
	}
	call, err := b.callFor(id, lifetime.Request, lifetime.Body, b.inUnits(time.Until(deadline)))
	if err != nil {
		return time.Time{}, err
	}
	reply, err := b.api.send(ctx, call)
	switch {
	case err == nil:
		// A get may be served from a cache, so the sandbox in the reply is better.
		if box, present, err := b.readOne(reply, b.profile.Get.Item); err == nil && present && box.ID == id && !box.Deadline.IsZero() {
			return box.Deadline, nil
		}
	case notFound(err), statusOf(err) == http.StatusBadRequest:
		// Gone, past the plan's cap, or a server without lifetimes: reading back tells which.
	default:
		return time.Time{}, err
	}
	box, err := b.findID(ctx, id)
	return box.Deadline, err
}

// inUnits rounds down, but never to zero, which one provider reads as now and another as never.
func (b *backend) inUnits(lifetime time.Duration) json.Number {
	units := lifetime / b.profile.Lifetime.Unit
	return json.Number(strconv.FormatInt(min(max(int64(units), 1), math.MaxInt32), 10))
}

// boundCreate gives a create's body a lifetime that deletes.
func (b *backend) boundCreate(body profile.Object, lifetime time.Duration) {
	b.profile.Create.Fields.Lifetime.Set(body, b.inUnits(lifetime))
	for path, value := range b.profile.Lifetime.CreateWith.Fill(nil) {
		profile.Path(path).Set(body, value)
	}
}

// atCreation is how much of a lifetime a create can ask for without being refused.
func (b *backend) atCreation(lifetime time.Duration) time.Duration {
	if most := b.profile.Lifetime.CreateMax; most > 0 {
		return min(lifetime, most)
	}
	return lifetime
}
