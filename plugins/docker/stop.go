package docker

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/containerd/errdefs"
	"github.com/hashicorp/go-hclog"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/plugins/docker/internal/stamp"
	"github.com/reaper/reaper/sdk"
)

const (
	// endlessStop stands in for a stop timeout of -1, with which a run might never end.
	endlessStop = 5 * time.Minute
	// podmanStop is the stop timeout, in seconds, that Podman shows for a container that has none.
	podmanStop = 10
)

// stopTimeout returns the time that a container has asked for to stop in, if it has.
func (b *backend) stopTimeout(c containerDetails) (timeout time.Duration, asked bool) {
	switch seconds := c.Config.StopTimeout; {
	case seconds == nil || b.podman.Load() && (*seconds == podmanStop || *seconds == 0):
		return 0, false
	case *seconds < 0 || *seconds > math.MaxInt32:
		return endlessStop, true
	default:
		return time.Duration(*seconds) * time.Second, true
	}
}

func (b *backend) Stop(ctx context.Context, req sdk.StopRequest) error {
	if req.Ref.Kind != sdk.Sandbox {
		return fmt.Errorf("only a container can be stopped, and %q is of kind %q", req.Ref.Name, req.Ref.Kind)
	}
	c, err := b.inspectExactly(ctx, req.Ref)
	if err != nil || !c.State.Running {
		return b.explain(err)
	}
	if own, asked := b.stopTimeout(c); asked && own == 0 {
		req.Timeout = 0 // Its user wants no wait.
	}
	if c.HostConfig.AutoRemove && len(c.unnamedVolumes()) > 0 {
		return b.explain(b.stopKeepingVolumes(ctx, c, req.Timeout))
	}
	return b.explain(b.stop(ctx, c, req.Timeout))
}

func (b *backend) stop(ctx context.Context, c containerDetails, timeout time.Duration) error {
	if c.State.Paused {
		// Podman stops no paused container. If this fails, the stop says what is wrong.
		_, _ = b.api.ContainerUnpause(ctx, c.ID, client.ContainerUnpauseOptions{})
	}
	seconds := int(math.Ceil(max(timeout, 0).Seconds()))
	_, refusal := b.api.ContainerStop(ctx, c.ID, client.ContainerStopOptions{Timeout: &seconds})
	if refusal == nil {
		return nil
	}
	// An engine has many words for a container that stopped or went by itself meanwhile.
	if now, err := b.inspect(ctx, c.ID); errdefs.IsNotFound(err) || err == nil && !now.State.Running {
		return nil
	}
	return refusal
}

// stopKeepingVolumes is for a container with --rm. When that stops, the engine deletes each of its
// anonymous volumes that no other container mounts, however old it is or whoever holds it. So
// another container, which never runs, mounts them meanwhile.
//
// If the stop fails, that container stays, as the engine may still be stopping the first. It has
// the first's run label, so it goes with the run.
func (b *backend) stopKeepingVolumes(ctx context.Context, c containerDetails, timeout time.Duration) error {
	own, err := b.ownLabels(ctx, c.ID, c.Image, c.Config.Labels)
	if err != nil {
		return err
	}
	labels := sdk.Labels{}
	for _, key := range stamp.Keys() {
		if own[key] != "" {
			labels[key] = own[key]
		}
	}
	// By name too: through --volumes-from, an engine counts no use of a volume that came from --mount.
	var mounts []mount.Mount
	for _, m := range c.unnamedVolumes() {
		mounts = append(mounts, mount.Mount{Type: mount.TypeVolume, Source: m.Name, Target: "/" + m.Name, VolumeOptions: &mount.VolumeOptions{NoCopy: true}})
	}
	keeper := "reaper-keeps-volumes-" + c.ID
	_, err = b.api.ContainerCreate(ctx, client.ContainerCreateOptions{
		Name:       keeper,
		Config:     &container.Config{Image: c.Image, Entrypoint: []string{"never-run"}, Labels: stamp.Container(labels, c.Image)},
		HostConfig: &container.HostConfig{VolumesFrom: []string{c.ID}, Mounts: mounts, Tmpfs: c.HostConfig.Tmpfs, NetworkMode: network.NetworkNone},
	})
	if err != nil && !errdefs.IsConflict(err) { // A conflict is with an earlier try's, or a racing one's.
		hclog.FromContext(ctx).Warn("a container's --rm will take its anonymous volumes", "container", c.Name, "error", err)
		return b.stop(ctx, c, timeout)
	}
	// The container leaves the listing before its volumes are dealt with, and this ends only after.
	removal := b.api.ContainerWait(ctx, c.ID, client.ContainerWaitOptions{Condition: container.WaitConditionRemoved})
	removed := make(chan error, 1)
	go func() {
		select {
		case <-removal.Result:
			removed <- nil
		case err := <-removal.Error:
			removed <- err
		}
	}()
	if err := b.stop(ctx, c, timeout); err != nil {
		return err
	}
	if err := <-removed; err != nil && !errdefs.IsNotFound(err) {
		return err
	}
	if err := b.removeContainer(ctx, keeper, alone); !errdefs.IsNotFound(err) {
		return err
	}
	return nil
}
