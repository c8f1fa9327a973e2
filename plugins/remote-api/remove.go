package remoteapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/reaper/reaper/plugins/remote-api/internal/profile"
	"github.com/reaper/reaper/sdk"
)

// RemoveByName reads the sandbox before the delete, because servers take near misses for ids, and
// after it, because no status of a delete proves anything.
func (b *backend) RemoveByName(ctx context.Context, ref sdk.Ref) error {
	if err := checkKind(ref.Kind); err != nil {
		return err
	}
	box, err := b.find(ctx, ref)
	if err != nil {
		return err
	}
	remove := b.profile.Delete
	id := box.ID
	call, err := b.callFor(id, remove.Request, remove.Body, "")
	if err != nil {
		return err
	}
	isGone := func() (bool, error) {
		if box, err = b.findID(ctx, id); errors.Is(err, sdk.ErrGone) {
			return true, nil
		}
		return false, err
	}
	switch _, refusal := b.api.send(ctx, call); {
	case refusal == nil:
		if gone, err := poll(ctx, remove.Wait, isGone); gone || err != nil {
			return err
		}
		return sdk.Retry(fmt.Errorf("the provider accepted the delete, but the sandbox is still there (state %q)", box.State), 0)
	case notFound(refusal) || statusOf(refusal) == http.StatusConflict:
		if gone, err := isGone(); gone || err != nil {
			return err
		}
		return sdk.Retry(fmt.Errorf("%w; the sandbox is still there (state %q)", refusal, box.State), sdk.Classify(refusal).Wait)
	case slices.Contains(remove.Retry, statusOf(refusal)):
		return sdk.Retry(refusal, sdk.Classify(refusal).Wait)
	default:
		return refusal
	}
}

// callFor makes a call that acts on one sandbox.
func (b *backend) callFor(id string, route profile.Route, body profile.Object, lifetime json.Number) (call, error) {
	if strings.Contains(route.Path, "{id}") && !fitsInPath(id) {
		return call{}, fmt.Errorf("the id %q cannot safely be put in the path of %s", id, route)
	}
	return b.api.newCall(route, body, profile.Values{"id": id, "lifetime": lifetime}), nil
}
