package docker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/internal/sleep"
	"github.com/reaper/reaper/sdk"
)

// reach is how much goes with a resource.
type reach int

const (
	alone reach = iota
	// withParts lets the engine take a container's anonymous volumes, and an image's untagged parents.
	withParts
)

func (b *backend) RemoveByName(ctx context.Context, ref sdk.Ref) error {
	return b.explain(b.remove(ctx, ref, withParts))
}

func (b *backend) Remove(ctx context.Context, req sdk.RemoveRequest) (sdk.Removal, error) {
	return sdk.Removal{}, b.explain(b.remove(ctx, req.Ref, alone))
}

func (b *backend) remove(ctx context.Context, ref sdk.Ref, reach reach) error {
	if ref.Kind == sdk.Image {
		return b.removeImage(ctx, ref, reach)
	}
	ref, err := b.resolve(ctx, ref)
	if err != nil {
		return err
	}
	switch ref.Kind {
	case sdk.Sandbox:
		err = b.removeContainer(ctx, ref.ID, reach)
	case sdk.Network:
		_, err = b.api.NetworkRemove(ctx, ref.ID, client.NetworkRemoveOptions{})
	case sdk.Volume:
		_, err = b.api.VolumeRemove(ctx, ref.Name, client.VolumeRemoveOptions{})
	default:
		return unknownKind(ref.Kind)
	}
	if err != nil {
		return b.refused(ctx, ref, err)
	}
	return nil
}

// resolve returns a reference that the engine cannot take for another. Given a name that is
// absent, the engine would settle for any id that begins with it.
func (b *backend) resolve(ctx context.Context, ref sdk.Ref) (sdk.Ref, error) {
	if ref.Kind != sdk.Volume && isWholeID(ref.ID) {
		return ref, nil
	}
	found, err := b.List(ctx, sdk.Filter{Kind: ref.Kind, Names: []string{cmp.Or(ref.ID, ref.Name)}})
	found = slices.DeleteFunc(found, func(r sdk.Resource) bool { return ref.ID != "" && r.ID != ref.ID })
	switch {
	case err != nil:
		return ref, err
	case len(found) == 0:
		return ref, gone(ref)
	case len(found) > 1:
		return ref, fmt.Errorf("%d of kind %s are called %q; name one by its whole id", len(found), ref.Kind, ref.Name)
	}
	return found[0].Ref, nil
}

func isWholeID(id string) bool { return len(id) == 64 && strings.Trim(id, "0123456789abcdef") == "" }

func gone(ref sdk.Ref) error {
	return fmt.Errorf("%s %q: %w", ref.Kind, cmp.Or(ref.Name, ref.ID), sdk.ErrGone)
}

// removeContainer outwaits a removal in progress: another sweep's, or the container's own --rm.
func (b *backend) removeContainer(ctx context.Context, id string, reach reach) error {
	defer b.hosts.Delete(id)
	for {
		_, err := b.api.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: reach == withParts})
		if !errdefs.IsConflict(err) || !strings.Contains(err.Error(), "in progress") {
			return err
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

// listingLagPolls bounds the wait for a listing to drop what a racing remover has just taken.
const listingLagPolls = 25

// refused judges a failed removal by looking again, since an engine words a lost race in many ways,
// and a 404 may come from a proxy in front of it.
func (b *backend) refused(ctx context.Context, ref sdk.Ref, refusal error) error {
	if client.IsErrConnectionFailed(refusal) || ctx.Err() != nil {
		return refusal
	}
	name := cmp.Or(ref.ID, ref.Name)
	if ref.Kind == sdk.Image {
		name = ref.Name
	}
	filter := sdk.Filter{Kind: ref.Kind, Names: []string{name}}
	found, err := b.List(ctx, filter)
	for polls := 0; err == nil && len(found) > 0 && errdefs.IsNotFound(refusal) && polls < listingLagPolls; polls++ {
		if err = pause(ctx); err == nil {
			found, err = b.List(ctx, filter)
		}
	}
	switch {
	case err != nil:
		return err
	case len(found) == 0:
		return gone(ref)
	case errdefs.IsConflict(refusal) || errdefs.IsNotFound(refusal) || strings.Contains(refusal.Error(), "active endpoints"):
		return sdk.Retry(refusal, busyWait) // Its last user, or a racing removal, may be about to finish.
	}
	return refusal
}

// pause is the wait between two polls.
func pause(ctx context.Context) error { return sleep.For(ctx, 20*time.Millisecond) }
