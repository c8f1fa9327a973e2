package docker

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/hashicorp/go-hclog"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/plugins/docker/internal/stamp"
	"github.com/reaper/reaper/sdk"
)

// listImages reports an image once for each tag, so that removing one name leaves the others.
func (b *backend) listImages(ctx context.Context, filter sdk.Filter) ([]sdk.Resource, error) {
	list, err := b.candidateImages(ctx, filter)
	if err != nil {
		return nil, err
	}
	spellings := map[string][]string{}
	for _, name := range filter.Names {
		spellings[fullTag(name)] = append(spellings[fullTag(name)], name)
	}
	var all []sdk.Resource
	tagsOf := map[string][]string{}
	for _, summary := range list {
		tagsOf[summary.ID] = summary.RepoTags
		for _, tag := range tags(summary) {
			names := spellings[fullTag(tag)]
			if len(names) == 0 {
				names = []string{tag}
			}
			for _, name := range names {
				all = append(all, sdk.Resource{
					Ref:    sdk.Ref{Kind: sdk.Image, Name: name, ID: summary.ID},
					Labels: summary.Labels, Created: b.localTime(time.Unix(summary.Created, 0)),
				})
			}
		}
	}
	found := filter.Select(all)
	for i := range found {
		inherited, err := b.imageInherited(ctx, found[i])
		if err != nil && !errdefs.IsNotFound(err) {
			return nil, err
		}
		if found[i].Labels = stamp.Visible(found[i].Labels); inherited || err != nil {
			found[i].Labels = stamp.Without(found[i].Labels)
		}
	}
	return b.withUsers(ctx, filter.Select(found), func(c containerSummary, ref sdk.Ref) bool {
		return c.ImageID == ref.ID || slices.ContainsFunc(c.Mounts, func(m mountSummary) bool { return mountsImage(m, ref.ID, tagsOf[ref.ID]) })
	})
}

// candidateImages returns at least the images that a filter selects. It asks for named ones one by
// one, since the containerd store measures every image for a listing, which can take seconds.
func (b *backend) candidateImages(ctx context.Context, filter sdk.Filter) ([]image.Summary, error) {
	if len(filter.Names) == 0 || b.podman.Load() { // Podman spells a tag differently in an inspection.
		return b.images(ctx, client.ImageListOptions{Filters: narrow(filter)})
	}
	found := make([]image.Summary, len(filter.Names))
	err := b.inParallel(ctx, len(found), func(ctx context.Context, i int) (err error) {
		if _, malformed := reference.ParseAnyReference(filter.Names[i]); malformed == nil {
			found[i], err = b.summarise(ctx, filter.Names[i])
		}
		return err
	})
	slices.SortFunc(found, func(a, b image.Summary) int { return strings.Compare(a.ID, b.ID) })
	found = slices.CompactFunc(found, func(a, b image.Summary) bool { return a.ID == b.ID })
	return slices.DeleteFunc(found, func(i image.Summary) bool { return i.ID == "" }), err
}

// summarise takes a name as the engine does, and returns no id for an image that is absent.
func (b *backend) summarise(ctx context.Context, name string) (image.Summary, error) {
	found, err := despiteDeletions(ctx, func() (client.ImageInspectResult, error) { return b.api.ImageInspect(ctx, name) })
	if errdefs.IsNotFound(err) {
		return image.Summary{}, nil
	}
	created, _ := time.Parse(time.RFC3339, found.Created) // A reproducible build may give none.
	summary := image.Summary{ID: found.ID, RepoTags: found.RepoTags, Created: created.Unix()}
	if found.Config != nil {
		summary.Labels = found.Config.Labels
	}
	return summary, err
}

func (b *backend) images(ctx context.Context, options client.ImageListOptions) ([]image.Summary, error) {
	list, err := despiteDeletions(ctx, func() (client.ImageListResult, error) { return b.api.ImageList(ctx, options) })
	return list.Items, err
}

// lostMidRead matches containerd's errors, and not the engine's own "No such image".
var lostMidRead = regexp.MustCompile(`NotFound|(content digest|snapshot) .*not found`)

// despiteDeletions outwaits the containerd store, where a read fails if any image is deleted meanwhile.
func despiteDeletions[T any](ctx context.Context, read func() (T, error)) (T, error) {
	for polls := 0; ; polls++ {
		value, err := read()
		if err == nil || !lostMidRead.MatchString(err.Error()) {
			return value, err
		}
		if polls == listingLagPolls {
			return value, sdk.Retry(fmt.Errorf("the engine cannot read its images: %s", err.Error()), busyWait) // It proves no image absent.
		}
		if err := pause(ctx); err != nil {
			return value, err
		}
	}
}

// mountsImage has only the name to go by, as it was typed: a tag, a digest, or the start of an id.
func mountsImage(m mountSummary, id string, tags []string) bool {
	if m.Type != "image" || m.Name == "" {
		return false
	}
	digits := m.Name
	if _, after, ok := strings.Cut(m.Name, "sha256:"); ok {
		digits = after
	}
	return strings.HasPrefix(id, "sha256:"+digits) || slices.Contains(tags, fullTag(m.Name))
}

// tags returns an image's names, or its id if it has none.
func tags(summary image.Summary) []string {
	if len(summary.RepoTags) == 0 || summary.RepoTags[0] == "<none>:<none>" {
		return []string{summary.ID}
	}
	return summary.RepoTags
}

// fullTag turns app and docker.io/library/app into app:latest. It leaves what is no tag as it is.
func fullTag(name string) string {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return name
	}
	return reference.FamiliarString(reference.TagNameOnly(named))
}

// removeImage removes the tag that ref names, or every tag if it names the id. The engine deletes
// the image with its last tag.
func (b *backend) removeImage(ctx context.Context, ref sdk.Ref, reach reach) error {
	name := ref.Name
	if ref.ID != "" {
		name = ref.ID
	}
	found, err := b.listImages(ctx, sdk.Filter{Kind: sdk.Image, Names: []string{name}})
	if err != nil {
		return err
	}
	found = slices.DeleteFunc(found, func(r sdk.Resource) bool {
		wholeImage := ref.Name == "" || ref.Name == r.ID || r.Name == r.ID
		return ref.ID != "" && r.ID != ref.ID || !wholeImage && fullTag(r.Name) != fullTag(ref.Name)
	})
	if len(found) == 0 {
		return gone(ref)
	}
	removed, err := b.beforeRemoval(ctx, found[0].ID)
	if err != nil {
		return b.refused(ctx, found[0].Ref, err)
	}
	for _, r := range found {
		if _, err := b.api.ImageRemove(ctx, fullTag(r.Name), client.ImageRemoveOptions{PruneChildren: reach == withParts}); err != nil {
			return b.refused(ctx, r.Ref, err)
		}
	}
	if reach == alone {
		if err := b.prune(ctx, removed); err != nil {
			hclog.FromContext(ctx).Warn("the steps of an image's build may be left as untagged images", "image", ref.Name, "error", err)
		}
	}
	return nil
}
