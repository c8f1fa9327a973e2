package remoteapi

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/reaper/reaper/plugins/remote-api/internal/profile"
	"github.com/reaper/reaper/sdk"
)

const (
	readBackPatience = 10 * time.Second
	statePatience    = 2 * time.Minute
)

func (b *backend) Create(ctx context.Context, req sdk.CreateRequest) (sdk.Resource, error) {
	if err := b.checkCreate(req); err != nil {
		return sdk.Resource{}, err
	}
	create := b.profile.Create
	if err := b.api.pacer.awaitHold(ctx, create.Request); err != nil {
		return sdk.Resource{}, err
	}
	call := b.api.newCall(create.Request, create.Body, nil)
	call.body = b.createBody(call.body, req)
	reply, err := b.api.send(ctx, call)
	switch {
	case err == nil:
	case neverSent(err), statusOf(err) == http.StatusTooManyRequests:
		return sdk.Resource{}, err
	default:
		// A second try could make a second sandbox, and a 409 means that the name is taken.
		return sdk.Resource{}, permanent(err)
	}
	made, _, err := b.readOne(reply, create.Item)
	if err != nil {
		return sdk.Resource{}, err
	}
	box, err := b.finishCreate(ctx, made.ID, req)
	if err != nil {
		return sdk.Resource{}, permanent(fmt.Errorf("sandbox %q was made, but: %w", made.ID, err))
	}
	return box, nil
}

// permanent drops an error's marks.
func permanent(err error) error { return errors.New(err.Error()) }

func (b *backend) checkCreate(req sdk.CreateRequest) error {
	create := b.profile.Create
	_, reachable := create.States[req.State]
	switch {
	case create.Request.IsZero():
		return errors.New("the profile has no create section")
	case !req.Deadline.IsZero() && b.profile.Lifetime.Request.IsZero():
		return errNoLifetime
	case len(req.Labels) > 0 && create.Fields.Labels == "":
		return errors.New("the profile has no create.fields.labels, so a sandbox cannot be labelled")
	case len(req.Command) > 0 && create.Fields.Command == "":
		return errors.New("this provider takes no command (the profile has no create.fields.command)")
	case req.Image != "" && create.Fields.Image == "":
		return errors.New("this provider takes no image (the profile has no create.fields.image)")
	case req.State != "" && req.State != sdk.Running && !reachable:
		return fmt.Errorf("the profile has no create.states.%s", req.State)
	}
	return checkKind(req.Kind)
}

func (b *backend) createBody(defaults profile.Object, req sdk.CreateRequest) profile.Object {
	body, fields := profile.Object{}, b.profile.Create.Fields
	maps.Copy(body, defaults)
	if req.Name != "" {
		fields.Name.Set(body, req.Name)
	}
	if req.Image != "" {
		fields.Image.Set(body, req.Image)
	}
	if len(req.Command) > 0 {
		fields.Command.Set(body, req.Command)
	}
	if len(req.Labels) > 0 {
		addLabels(fields.Labels, body, req.Labels)
	}
	if !req.Deadline.IsZero() {
		b.boundCreate(body, b.atCreation(time.Until(req.Deadline)))
	}
	return body
}

func addLabels(path profile.Path, body profile.Object, labels sdk.Labels) {
	value, _ := path.Get(body)
	merged, _ := value.(map[string]any)
	if merged == nil {
		merged = map[string]any{}
	}
	for key, value := range labels {
		merged[key] = value
	}
	path.Set(body, merged)
}

// finishCreate does what the create call could not, and reads the sandbox back.
func (b *backend) finishCreate(ctx context.Context, id string, req sdk.CreateRequest) (sdk.Resource, error) {
	box, err := b.await(ctx, id, "", readBackPatience)
	if err != nil {
		return box, err
	}
	if !box.Labels.Contain(req.Labels) {
		// Nothing else could find it later.
		return box, errors.Join(errors.New("the provider dropped its labels; check create.fields.labels"), b.RemoveByName(ctx, box.Ref))
	}
	if left := time.Until(req.Deadline); !req.Deadline.IsZero() && (b.profile.Create.Fields.Lifetime == "" || b.atCreation(left) < left) {
		if box.Deadline, err = b.moveDeadline(ctx, id, req.Deadline); err != nil {
			return box, err
		}
	}
	route, ok := b.profile.Create.States[req.State]
	if !ok {
		return box, nil
	}
	if _, err := b.await(ctx, id, sdk.Running, statePatience); err != nil {
		return box, err
	}
	call, err := b.callFor(id, route, nil, "")
	if err == nil {
		_, err = b.api.send(ctx, call)
	}
	if err != nil {
		return box, err
	}
	return b.await(ctx, id, req.State, statePatience)
}

// await reads a new sandbox once it shows, and is in the state, if one is given.
func (b *backend) await(ctx context.Context, id string, state sdk.State, patience time.Duration) (box sdk.Resource, err error) {
	ready, stopped := poll(ctx, patience, func() (bool, error) {
		if box, err = b.findID(ctx, id); err != nil && sdk.Classify(err).Class == sdk.Permanent {
			return false, err
		}
		return err == nil && (state == "" || box.State == state), nil
	})
	switch {
	case ready || stopped != nil:
		return box, stopped
	case err != nil:
		return box, fmt.Errorf("it cannot be read back: %w", err)
	}
	return box, fmt.Errorf("it is %q, not %q", box.State, state)
}
