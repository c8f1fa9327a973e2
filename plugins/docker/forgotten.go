package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/containerd/errdefs"
	"github.com/hashicorp/go-hclog"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/plugins/docker/internal/ancestry"
	"github.com/reaper/reaper/plugins/docker/internal/stamp"
	"github.com/reaper/reaper/sdk"
)

// An engine forgets a container's image when that is removed by force and, with the containerd store,
// whenever its tag is rebuilt. A run's id is new, so only an image that was made during the run can
// have passed the run's label on, and making one leaves traces.

// labelsOfForgottenImage returns the ties to a run that a container may have from its image.
func (b *backend) labelsOfForgottenImage(ctx context.Context, id string) (sdk.Labels, error) {
	c, err := b.inspect(ctx, id)
	labels := c.Config.Labels
	if errdefs.IsNotFound(err) || err == nil && stamp.OnContainer(labels, c.Config.Image) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	for _, hasTrace := range []func(context.Context, containerDetails) (bool, error){labelsTell, b.wasNoted, b.successorIsLabelled, b.mayHaveBeenLabelled} {
		if found, err := hasTrace(ctx, c); err != nil {
			return nil, err
		} else if found {
			hclog.FromContext(ctx).Warn("ignoring a run's label that seems to come from a removed image; use reaper track if the container is the run's",
				"container", id, "run", labels[sdk.LabelRun])
			b.noteBequest(ctx, c.Image, labels)
			return labels, nil
		}
	}
	return nil, nil
}

// noteBequest keeps the verdict for when the image, or the trace of it, has gone.
func (b *backend) noteBequest(ctx context.Context, image string, labels sdk.Labels) {
	run := labels[sdk.LabelRun]
	if run == "" || labels[stamp.Label] != "" {
		return
	}
	if err := b.ancestors.Write(ancestry.Image{ID: image, Bequeaths: sdk.Labels{sdk.LabelRun: run}}); err != nil {
		hclog.FromContext(ctx).Warn("cannot note that a container has inherited a run's label", "image", image, "error", err)
	}
}

// labelsTell is true for a stamp that was made for something else, and for a deadline with no run,
// which can be of any age.
func labelsTell(_ context.Context, c containerDetails) (bool, error) {
	return c.Config.Labels[stamp.Label] != "" || c.Config.Labels[sdk.LabelRun] == "", nil
}

func (b *backend) wasNoted(_ context.Context, c containerDetails) (bool, error) {
	noted, err := b.ancestors.Read()
	return slices.ContainsFunc(noted, func(image ancestry.Image) bool {
		return image.ID == c.Image && (stamp.Same(image.Labels, c.Config.Labels) || stamp.Same(image.Bequeaths, c.Config.Labels))
	}), err
}

// successorIsLabelled looks at the image that has the tag now, which was likely made in the same way.
func (b *backend) successorIsLabelled(ctx context.Context, c containerDetails) (bool, error) {
	successor, err := b.summarise(ctx, c.Config.Image)
	return stamp.Same(successor.Labels, c.Config.Labels), err
}

// mayHaveBeenLabelled reads the engine's recent events. Where those do not reach back, any older
// container of the run's that c takes after may have been committed.
func (b *backend) mayHaveBeenLabelled(ctx context.Context, c containerDetails) (bool, error) {
	log, err := b.eventsUntil(ctx, c.Created)
	if err != nil || slices.ContainsFunc(log, func(e events.Message) bool {
		return (e.Actor.ID == c.Image || e.Actor.Attributes["imageID"] == c.Image) && stamp.Same(e.Actor.Attributes, c.Config.Labels)
	}) {
		return true, err
	}
	siblings, err := b.containers(ctx, narrow(sdk.Filter{Labels: sdk.Labels{sdk.LabelRun: c.Config.Labels[sdk.LabelRun]}}))
	for _, sibling := range siblings {
		source, err := b.inspect(ctx, sibling.ID)
		if errdefs.IsNotFound(err) {
			continue
		}
		witnessed := len(log) > 0 && log[0].TimeNano <= source.Created.UnixNano()
		if err != nil || !witnessed && c.takesAfter(source) {
			return true, err
		}
	}
	return false, err
}

// takesAfter reports whether c has all that it would have, had its image been committed from source.
func (c containerDetails) takesAfter(source containerDetails) bool {
	return source.Created.Before(c.Created) && source.Image != c.Image && source.Config.Image != c.Config.Image &&
		c.Config.Labels.Contain(source.Config.Labels) &&
		!slices.ContainsFunc(source.Config.Env, func(pair string) bool { return !slices.Contains(c.Config.Env, pair) })
}

// eventsUntil returns what the engine still has of its events, the oldest first. It keeps 256.
func (b *backend) eventsUntil(ctx context.Context, until time.Time) (log []events.Message, err error) {
	stream := b.api.Events(ctx, client.EventsListOptions{Since: "1", Until: fmt.Sprintf("%d.%09d", until.Unix(), until.Nanosecond())})
	for {
		select {
		case event := <-stream.Messages:
			log = append(log, event)
		case err := <-stream.Err:
			if errors.Is(err, io.EOF) {
				err = nil
			}
			return log, err
		}
	}
}
