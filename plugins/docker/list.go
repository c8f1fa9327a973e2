package docker

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/plugins/docker/internal/stamp"
	"github.com/reaper/reaper/sdk"
)

// mostPatterns bounds the names that are sent with a listing, each of which is tried on every container.
const mostPatterns = 32

// narrow lets the engine shorten a listing by labels. The filter is applied again to the answer.
func narrow(filter sdk.Filter) client.Filters {
	filters := client.Filters{}
	for key, value := range filter.Labels {
		if key != "" && !strings.Contains(key, "=") {
			filters.Add("label", key+"="+value)
		}
	}
	return filters
}

func (b *backend) listContainers(ctx context.Context, filter sdk.Filter) ([]sdk.Resource, error) {
	list, err := b.candidateContainers(ctx, filter)
	if err != nil {
		return nil, err
	}
	all, imageOf := make([]sdk.Resource, len(list)), make(map[string]string, len(list))
	for i, c := range list {
		all[i] = sdk.Resource{Ref: containerRef(c), State: state(c.State), Labels: c.Labels, Created: b.localTime(time.Unix(c.Created, 0))}
		imageOf[c.ID] = c.ImageID
	}
	found := filter.Select(all)
	for i, c := range found {
		if found[i].Labels, err = b.ownLabels(ctx, c.ID, imageOf[c.ID], c.Labels); err != nil {
			return nil, err
		}
	}
	return filter.Select(found), nil
}

// candidateContainers returns at least the containers that a filter selects. With the containerd
// store, the engine reads the image of each one that it lists.
func (b *backend) candidateContainers(ctx context.Context, filter sdk.Filter) ([]containerSummary, error) {
	if len(filter.Names) == 0 || len(filter.Names) > mostPatterns {
		return b.containers(ctx, narrow(filter))
	}
	byName, byID := narrow(filter), narrow(filter)
	for _, name := range filter.Names {
		byName.Add("name", "^/?"+regexp.QuoteMeta(name)+"$") // It reads a name as a pattern.
		if isWholeID(name) {
			byID.Add("id", name)
		}
	}
	named, err := b.containers(ctx, byName)
	if err != nil || len(byID["id"]) == 0 {
		return named, err
	}
	identified, err := b.containers(ctx, byID)
	return append(identified, slices.DeleteFunc(named, func(c containerSummary) bool { return byID["id"][c.ID] })...), err
}

func containerRef(c containerSummary) sdk.Ref {
	for _, name := range c.Names {
		// The other names are links, such as /web/db.
		if name = strings.TrimPrefix(name, "/"); !strings.Contains(name, "/") {
			return sdk.Ref{Kind: sdk.Sandbox, Name: name, ID: c.ID}
		}
	}
	return sdk.Ref{Kind: sdk.Sandbox, Name: c.ID, ID: c.ID}
}

func state(s string) sdk.State {
	if s == "created" || s == "exited" {
		return sdk.Stopped
	}
	return sdk.State(s)
}

// ownLabels returns a container's labels, less a run's that it only inherited from its image.
func (b *backend) ownLabels(ctx context.Context, id, imageID string, labels sdk.Labels) (sdk.Labels, error) {
	if !stamp.Claims(labels) {
		return stamp.Visible(labels), nil
	}
	inherited, err := b.labelsOfImage(ctx, imageID)
	if errdefs.IsNotFound(err) {
		inherited, err = b.labelsOfForgottenImage(ctx, id)
	} else if stamp.Same(labels, inherited) {
		b.noteBequest(ctx, imageID, inherited)
	}
	return stamp.Visible(stamp.Own(labels, inherited)), err
}

func (b *backend) labelsOfImage(ctx context.Context, id string) (labels sdk.Labels, err error) {
	if known, ok := b.imageLabels.Load(id); ok {
		return known.(sdk.Labels), nil
	}
	result, err := despiteDeletions(ctx, func() (client.ImageInspectResult, error) { return b.api.ImageInspect(ctx, id) })
	if err != nil {
		return nil, err
	}
	if result.Config != nil {
		labels = result.Config.Labels
	}
	b.imageLabels.Store(id, labels)
	return labels, nil
}

func (b *backend) listNetworks(ctx context.Context, filter sdk.Filter) ([]sdk.Resource, error) {
	list, err := b.networks(ctx, narrow(filter))
	if err != nil {
		return nil, err
	}
	// The engine's own networks are nobody's leftovers, and cannot be removed.
	list = slices.DeleteFunc(list, func(n networkSummary) bool {
		return len(filter.Names) == 0 && slices.Contains([]string{"bridge", "host", "none", "nat", "podman"}, n.Name) && len(n.Labels) == 0
	})
	all := make([]sdk.Resource, len(list))
	for i, n := range list {
		all[i] = sdk.Resource{Ref: sdk.Ref{Kind: sdk.Network, Name: n.Name, ID: n.ID}, Labels: n.Labels, Created: b.localTime(n.Created)}
	}
	return b.withUsers(ctx, filter.Select(all), usesNetwork)
}

func usesNetwork(c containerSummary, network sdk.Ref) bool {
	for name, settings := range c.NetworkSettings.Networks {
		if name == network.Name || settings.NetworkID == network.ID {
			return true
		}
		// A container that has never started knows its network only as it was typed.
		if name != "" && settings.NetworkID == "" && strings.HasPrefix(network.ID, name) {
			return true
		}
	}
	return false
}

func (b *backend) listVolumes(ctx context.Context, filter sdk.Filter) ([]sdk.Resource, error) {
	list, err := b.api.VolumeList(ctx, client.VolumeListOptions{Filters: narrow(filter)})
	if err != nil {
		return nil, err
	}
	all := make([]sdk.Resource, len(list.Items))
	for i, v := range list.Items {
		created, _ := time.Parse(time.RFC3339, v.CreatedAt) // Some drivers give none.
		all[i] = sdk.Resource{Ref: sdk.Ref{Kind: sdk.Volume, Name: v.Name}, Labels: v.Labels, Created: b.localTime(created)}
	}
	found := filter.Select(all)
	// One broken driver must not stop every sweep, but its silence proves no name absent.
	if len(list.Warnings) > 0 && len(found) < len(filter.Names) {
		return nil, sdk.Retry(fmt.Errorf("a volume driver did not answer: %s", strings.Join(list.Warnings, "; ")), downWait)
	}
	return b.withUsers(ctx, found, usesVolume)
}

func usesVolume(c containerSummary, volume sdk.Ref) bool {
	return slices.ContainsFunc(c.Mounts, func(m mountSummary) bool { return m.Type == "volume" && m.Name == volume.Name })
}

// withUsers fills in UsedBy from the containers, since the engine itself counts only running ones.
func (b *backend) withUsers(ctx context.Context, found []sdk.Resource, uses func(containerSummary, sdk.Ref) bool) ([]sdk.Resource, error) {
	if len(found) == 0 {
		return nil, nil
	}
	list, err := b.containers(ctx, nil)
	if err != nil {
		return nil, err
	}
	for i := range found {
		for _, c := range list {
			if uses(c, found[i].Ref) {
				found[i].UsedBy = append(found[i].UsedBy, containerRef(c))
			}
		}
	}
	return found, nil
}
