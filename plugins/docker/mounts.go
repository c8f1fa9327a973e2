package docker

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"

	"github.com/reaper/reaper/sdk"
)

// writes returns where a container can change data.
func (b *backend) writes(ctx context.Context, c containerDetails) (volumes []sdk.Ref, outside bool, err error) {
	for _, m := range c.Mounts {
		switch {
		case !m.RW:
		case m.Type == "bind":
			// A socket holds no data. The engine may be remote, so its name has to tell.
			outside = outside || !strings.HasSuffix(m.Source, ".sock")
		case m.Type == "volume":
			volumes = append(volumes, sdk.Ref{Kind: sdk.Volume, Name: m.Name})
			elsewhere, err := b.storedElsewhere(ctx, m.Name)
			if err != nil {
				return nil, false, err
			}
			outside = outside || elsewhere
		}
	}
	return volumes, outside, nil
}

// storedElsewhere reports whether a volume's data may outlast the volume, as a network share's does.
func (b *backend) storedElsewhere(ctx context.Context, name string) (bool, error) {
	volume, err := fetch[struct {
		Driver  string
		Options map[string]string
	}](ctx, b, "/volumes/"+name, nil)
	if sdk.Classify(err).Class == sdk.Transient || errdefs.IsNotFound(err) {
		return true, nil // One broken driver must not stop a whole batch.
	}
	return volume.Driver != "local" || volume.Options["device"] != "" && volume.Options["type"] != "tmpfs", err
}

// unnamedVolumes returns the volumes that the engine named, and that c did not ask for by name.
func (c containerDetails) unnamedVolumes() []mountSummary {
	named := map[string]bool{}
	for _, bind := range c.HostConfig.Binds {
		source, _, _ := strings.Cut(bind, ":")
		named[source] = true
	}
	for _, m := range c.HostConfig.Mounts {
		named[m.Source] = true
	}
	return slices.DeleteFunc(slices.Clone(c.Mounts), func(m mountSummary) bool {
		return m.Type != "volume" || !isWholeID(m.Name) || named[m.Name]
	})
}

// parts returns the anonymous volumes that a container's own create made. It goes by what the create
// asked for, since an engine may give the time of a volume's last change as that of its creation.
func (b *backend) parts(ctx context.Context, c containerDetails) (parts []sdk.Ref, err error) {
	if b.podman.Load() {
		return b.podmanParts(ctx, c)
	}
	unnamed := c.unnamedVolumes()
	if len(unnamed) == 0 {
		return nil, nil
	}
	lent, known, err := b.lentMounts(ctx, c)
	for _, m := range unnamed {
		isLent := slices.ContainsFunc(lent, func(other mountSummary) bool { return other.Name == m.Name })
		if c.asksFor(m.Destination) || known && !isLent {
			parts = append(parts, sdk.Ref{Kind: sdk.Volume, Name: m.Name})
		}
	}
	return parts, err
}

// asksFor reports whether c has a mount of its own at a path, which wins over --volumes-from. A
// plain -v PATH does not.
func (c containerDetails) asksFor(destination string) bool {
	for _, m := range c.HostConfig.Mounts {
		if path.Clean(m.Target) == destination {
			return true
		}
	}
	return slices.ContainsFunc(c.HostConfig.Binds, func(bind string) bool {
		_, rest, _ := strings.Cut(bind, ":")
		target, _, _ := strings.Cut(rest, ":")
		return path.Clean(target) == destination
	})
}

// lentMounts returns the mounts of the containers that c took its volumes from. They are not known
// if one has gone, or if its name may since have passed to another.
func (b *backend) lentMounts(ctx context.Context, c containerDetails) (lent []mountSummary, known bool, err error) {
	for _, from := range c.HostConfig.VolumesFrom {
		name, _, _ := strings.Cut(from, ":")
		lender, err := b.inspect(ctx, name)
		if errdefs.IsNotFound(err) || errdefs.IsInvalidArgument(err) {
			return nil, false, nil
		}
		if err != nil || !c.borrowedFrom(lender) {
			return nil, false, err
		}
		lent = append(lent, lender.Mounts...)
	}
	return lent, true, nil
}

func (c containerDetails) borrowedFrom(lender containerDetails) bool {
	shares := func(theirs mountSummary) bool {
		return slices.ContainsFunc(c.Mounts, func(m mountSummary) bool { return m.Destination == theirs.Destination && m.Source == theirs.Source })
	}
	missing := func(theirs mountSummary) bool { return !shares(theirs) && !c.asksFor(theirs.Destination) }
	return lender.Created.Before(c.Created) && slices.ContainsFunc(lender.Mounts, shares) && !slices.ContainsFunc(lender.Mounts, missing)
}

// podmanParts goes by time instead. Podman shows every volume as asked for by name, but keeps the
// true time of its creation, which for a container's own is just after the container's.
func (b *backend) podmanParts(ctx context.Context, c containerDetails) (parts []sdk.Ref, err error) {
	for _, m := range c.Mounts {
		if m.Type != "volume" || !isWholeID(m.Name) {
			continue
		}
		volume, err := fetch[struct {
			Anonymous bool
			CreatedAt time.Time
		}](ctx, b, "/libpod/volumes/"+m.Name+"/json", nil)
		if err != nil && !errdefs.IsNotFound(err) {
			return nil, err
		}
		if volume.Anonymous && volume.CreatedAt.After(c.Created) {
			parts = append(parts, sdk.Ref{Kind: sdk.Volume, Name: m.Name})
		}
	}
	return parts, nil
}
