package docker

import (
	"context"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/hashicorp/go-hclog"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/plugins/docker/internal/ancestry"
	"github.com/reaper/reaper/plugins/docker/internal/stamp"
	"github.com/reaper/reaper/sdk"
)

// imageInherited reports whether an image has a run's labels only because it was committed from
// one of the run's containers, or built on one of its images.
func (b *backend) imageInherited(ctx context.Context, listed sdk.Resource) (bool, error) {
	if !stamp.Claims(listed.Labels) {
		return false, nil
	}
	if !stamp.OnImage(listed.Labels) && listed.Labels[stamp.Label] != "" {
		return true, nil
	}
	subject, err := b.lineage(ctx, listed.ID, listed.Labels)
	if err != nil || subject.BuiltPastLabel() || !stamp.OnImage(subject.Labels) && !labelledByBuild(subject) {
		return true, err
	}
	var sameRun sdk.Filter
	if run := listed.Labels[sdk.LabelRun]; run != "" {
		sameRun.Labels = sdk.Labels{sdk.LabelRun: run}
	}
	list, err := b.candidateImages(ctx, sameRun)
	if err != nil {
		return false, err
	}
	for _, other := range list {
		if !subject.MayInherit(other.ID, other.Labels) {
			continue
		}
		base, err := b.lineage(ctx, other.ID, other.Labels)
		if errdefs.IsNotFound(err) {
			return true, nil // A base that has just gone can no longer be ruled out.
		}
		if err != nil {
			return false, err
		}
		if subject.Inherits(base) {
			// Somebody else may remove the base.
			if err := b.ancestors.Write(base); err != nil {
				hclog.FromContext(ctx).Warn("cannot note that an image has inherited a run's label", "image", listed.Name, "error", err)
			}
			return true, nil
		}
	}
	// An image is noted before it is removed, so one that the listing lacked is here.
	noted, err := b.ancestors.Read()
	return slices.ContainsFunc(noted, subject.Inherits), err
}

func (b *backend) lineage(ctx context.Context, id string, labels sdk.Labels) (ancestry.Image, error) {
	history, err := despiteDeletions(ctx, func() (client.ImageHistoryResult, error) { return b.api.ImageHistory(ctx, id) })
	image := ancestry.Image{ID: id, Labels: labels}
	for _, step := range history.Items {
		image.Steps = append(image.Steps, ancestry.Step{ID: step.ID, Comment: step.Comment, Created: step.Created, CreatedBy: step.CreatedBy})
	}
	return image, err
}

// labelledByBuild tells `docker build --label` from a commit, which leaves no such trace.
func labelledByBuild(image ancestry.Image) bool {
	if len(image.Steps) == 0 {
		return false
	}
	last := image.Steps[0].Comment
	return strings.HasPrefix(last, "buildkit") || strings.HasPrefix(last, "Imported from") ||
		slices.ContainsFunc(image.Steps, func(step ancestry.Step) bool { return step.Labelled(sdk.LabelRun) })
}
