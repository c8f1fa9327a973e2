package docker

import (
	"context"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/sdk"
)

// examined is a container of a batch.
type examined struct {
	containerDetails
	ties sdk.Ties
}

// Examine finds ties only for containers. A listing has all the users of the other kinds.
func (b *backend) Examine(ctx context.Context, refs []sdk.Ref) ([]sdk.Ties, error) {
	refs = slices.DeleteFunc(slices.Clone(refs), func(ref sdk.Ref) bool { return ref.Kind != sdk.Sandbox })
	batch := make([]examined, len(refs))
	err := b.inParallel(ctx, len(refs), func(ctx context.Context, i int) (err error) {
		batch[i], err = b.examine(ctx, refs[i])
		return err
	})
	batch = slices.DeleteFunc(batch, func(c examined) bool { return c.ID == "" })
	if err == nil && len(batch) > 0 {
		err = b.addGuests(ctx, batch)
	}
	if err != nil {
		return nil, b.explain(err)
	}
	var all []sdk.Ties
	for _, c := range batch {
		if t := c.ties; len(t.Parts)+len(t.UsedBy)+len(t.WritesTo) > 0 || t.WritesOutside || t.StopTimeout > 0 {
			all = append(all, t)
		}
	}
	return all, nil
}

func (b *backend) inParallel(ctx context.Context, n int, step func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(b.concurrency())
	for i := range n {
		group.Go(func() error { return step(ctx, i) })
	}
	return group.Wait()
}

// inspectExactly returns no id for a container that is absent.
func (b *backend) inspectExactly(ctx context.Context, ref sdk.Ref) (c containerDetails, err error) {
	if ref, err = b.resolve(ctx, ref); err == nil {
		c, err = b.inspect(ctx, ref.ID)
	}
	if errdefs.IsNotFound(err) || sdk.Classify(err).Class == sdk.Gone {
		return containerDetails{}, nil
	}
	return c, err
}

func (b *backend) examine(ctx context.Context, ref sdk.Ref) (examined, error) {
	c, err := b.inspectExactly(ctx, ref)
	if c.ID == "" || err != nil {
		return examined{}, err
	}
	b.hosts.Store(c.ID, c.hosts())
	ties := sdk.Ties{Ref: ref}
	if ties.Parts, err = b.parts(ctx, c); err == nil && c.State.Running {
		ties.StopTimeout, _ = b.stopTimeout(c)
		ties.WritesTo, ties.WritesOutside, err = b.writes(ctx, c)
	}
	return examined{c, ties}, err
}

// hosts returns the containers whose namespaces c joins.
func (c containerDetails) hosts() (names []string) {
	for _, mode := range []string{c.HostConfig.PidMode, c.HostConfig.IpcMode, c.HostConfig.NetworkMode} {
		if name, joins := strings.CutPrefix(mode, "container:"); joins {
			names = append(names, strings.TrimPrefix(name, "/"))
		}
	}
	return names
}

// addGuests finds the containers that live in the namespaces of a batch. No listing shows that, so
// each candidate is inspected once. A guest is newer than its host, which rules out most strangers.
func (b *backend) addGuests(ctx context.Context, batch []examined) error {
	candidates, err := b.fromOldest(ctx, batch)
	if err != nil { // One may just have gone.
		candidates, err = b.containers(ctx, nil)
	}
	if err != nil {
		return err
	}
	hosts := make([][]string, len(candidates))
	err = b.inParallel(ctx, len(candidates), func(ctx context.Context, i int) (err error) {
		hosts[i], err = b.hostsOf(ctx, candidates[i])
		return err
	})
	for i := range batch {
		isHost := sdk.Ref{Name: strings.TrimPrefix(batch[i].Name, "/"), ID: batch[i].ID}.Is
		for j, guest := range candidates {
			if guest.ID != batch[i].ID && slices.ContainsFunc(hosts[j], isHost) {
				batch[i].ties.UsedBy = append(batch[i].ties.UsedBy, containerRef(guest))
			}
		}
	}
	return err
}

// mostGaps bounds the listings of one batch, each of which goes through every container.
// Podman is slow at that, so it gets only one.
const mostGaps = 128

// fromOldest returns a batch, and every container that is newer than one of it. It lists only the
// gaps, since with the containerd store the engine takes longer to list a container than to inspect it.
func (b *backend) fromOldest(ctx context.Context, batch []examined) ([]containerSummary, error) {
	batch = slices.SortedFunc(slices.Values(batch), func(a, b examined) int { return a.Created.Compare(b.Created) })
	if b.podman.Load() || len(batch) > mostGaps {
		batch = batch[:1] // The listing finds the rest.
	}
	stretches := make([][]containerSummary, len(batch))
	err := b.inParallel(ctx, len(batch), func(ctx context.Context, i int) error {
		c, gap := batch[i], client.Filters{}.Add("since", batch[i].ID)
		if i+1 < len(batch) {
			gap.Add("before", batch[i+1].ID)
		}
		others, err := b.containers(ctx, gap)
		stretches[i] = append(others, containerSummary{ID: c.ID, Names: []string{c.Name}, State: c.State.Status})
		return err
	})
	return slices.Concat(stretches...), err
}

func (b *backend) hostsOf(ctx context.Context, guest containerSummary) ([]string, error) {
	if guest.State == "removing" || guest.State == "dead" {
		return nil, nil
	}
	if known, ok := b.hosts.Load(guest.ID); ok {
		return known.([]string), nil
	}
	c, err := b.inspect(ctx, guest.ID)
	if errdefs.IsNotFound(err) {
		return nil, nil
	}
	if err == nil {
		b.hosts.Store(guest.ID, c.hosts())
	}
	return c.hosts(), err
}
