package docker

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/plugins/docker/internal/stamp"
	"github.com/reaper/reaper/sdk"
)

// listImages reports an image once for each tag, so that removing one name leaves the others.
func (b *backend) listImages(ctx context.Context, filter sdk.Filter) ([]sdk.Resource, error) {
	list, err := b.api.ImageList(ctx, client.ImageListOptions{Filters: narrow(filter)})
	if err != nil {
		return nil, err
	}
	spellings := map[string][]string{}
	for _, name := range filter.Names {
		spellings[fullTag(name)] = append(spellings[fullTag(name)], name)
	}
	var all []sdk.Resource
	for _, summary := range list.Items {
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
	return b.withUsers(ctx, filter.Select(found), func(c containerSummary, ref sdk.Ref) bool { return c.ImageID == ref.ID })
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

// imageInherited reports whether an image has a run's labels only because it was committed from
// one of the run's containers, or built on one of its images.
func (b *backend) imageInherited(ctx context.Context, subject sdk.Resource) (bool, error) {
	if !stamp.Claims(subject.Labels) {
		return false, nil
	}
	if !stamp.OnImage(subject.Labels) {
		if subject.Labels[stamp.Label] != "" {
			return true, nil
		}
		if built, err := b.labelledByBuild(ctx, subject.ID); !built {
			return true, err
		}
	}
	list, err := b.api.ImageList(ctx, client.ImageListOptions{})
	if err != nil {
		return false, err
	}
	for _, other := range list.Items {
		if other.ID == subject.ID || !stamp.Claims(other.Labels) || !stamp.Same(other.Labels, subject.Labels) {
			continue
		}
		if derived, err := b.builtOn(ctx, subject.ID, other.ID); derived || err != nil {
			return derived, err
		}
	}
	return false, nil
}

// labelledByBuild tells `docker build --label` from a commit, which leaves no such trace.
func (b *backend) labelledByBuild(ctx context.Context, id string) (bool, error) {
	history, err := b.api.ImageHistory(ctx, id)
	if err != nil || len(history.Items) == 0 {
		return false, err
	}
	if last := history.Items[0].Comment; strings.HasPrefix(last, "buildkit") || strings.HasPrefix(last, "Imported from") {
		return true, nil
	}
	return slices.ContainsFunc(history.Items, func(step image.HistoryResponseItem) bool {
		return strings.Contains(step.CreatedBy, "LABEL ") && strings.Contains(step.CreatedBy, sdk.LabelRun)
	}), nil
}

// builtOn reports whether an image's history continues that of base.
func (b *backend) builtOn(ctx context.Context, id, baseID string) (bool, error) {
	history, err := b.api.ImageHistory(ctx, id)
	if err != nil {
		return false, err
	}
	base, err := b.api.ImageHistory(ctx, baseID)
	added := len(history.Items) - len(base.Items) // The newest step comes first.
	if errdefs.IsNotFound(err) {
		return true, nil // A base that has just gone can no longer be ruled out.
	}
	return err == nil && added > 0 && slices.EqualFunc(history.Items[added:], base.Items, func(a, b image.HistoryResponseItem) bool {
		return a.Created == b.Created && a.CreatedBy == b.CreatedBy
	}), err
}

// removeImage removes the tag that ref names, or every tag if it names the id. The engine deletes
// the image with its last tag.
func (b *backend) removeImage(ctx context.Context, ref sdk.Ref) error {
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
	for _, r := range found {
		if _, err := b.api.ImageRemove(ctx, fullTag(r.Name), client.ImageRemoveOptions{PruneChildren: true}); err != nil {
			return b.refused(ctx, r.Ref, err)
		}
	}
	return nil
}
