package docker

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/plugins/docker/internal/ancestry"
	"github.com/reaper/reaper/plugins/docker/internal/stamp"
	"github.com/reaper/reaper/sdk"
)

// The classic builder leaves an untagged image for each step. The engine's own pruning takes them,
// but goes on into the base if that has no tag, whoever made it.

// beforeRemoval notes an image for the sake of its heirs, and returns it with what may go with it.
func (b *backend) beforeRemoval(ctx context.Context, id string) (ancestry.Image, error) {
	labels, err := b.labelsOfImage(ctx, id)
	if err != nil {
		return ancestry.Image{}, err
	}
	subject, err := b.lineage(ctx, id, labels)
	if err == nil && stamp.Claims(labels) {
		err = b.ancestors.Write(subject)
	}
	if err != nil {
		return subject, err
	}
	subject.Spent = []string{id}
	for _, step := range parents(subject) {
		if own, err := b.madeByBuild(ctx, step, labels); !own {
			return subject, err
		}
		subject.Spent = append(subject.Spent, step.ID)
	}
	return subject, nil
}

// parents returns the steps that are images beneath one, the nearest first.
func parents(subject ancestry.Image) []ancestry.Step {
	return slices.DeleteFunc(slices.Clone(subject.Steps), func(step ancestry.Step) bool {
		return step.ID == subject.ID || !strings.HasPrefix(step.ID, "sha256:")
	})
}

// madeByBuild reports whether a step is known to come from the build that made an image with the labels.
func (b *backend) madeByBuild(ctx context.Context, step ancestry.Step, labels sdk.Labels) (bool, error) {
	parent, err := fetch[struct {
		Created time.Time
		Config  struct{ Labels sdk.Labels }
	}](ctx, b, "/images/"+step.ID+"/json", nil)
	if errdefs.IsNotFound(err) {
		return false, nil
	}
	if began, known := stamp.Began(labels); known {
		return parent.Created.After(began), err
	}
	// Each --label is a step.
	return step.Labelled("=") && stamp.Claims(labels) && stamp.Same(parent.Config.Labels, labels), err
}

// prune removes what is spent of an image whose tag has just been removed, and of those beneath it.
// Each remover notes what is spent and then looks, so the last of several takes what they shared.
func (b *backend) prune(ctx context.Context, removed ancestry.Image) error {
	left, err := b.summarise(ctx, removed.ID)
	if err != nil || isTagged(left) {
		return err
	}
	all := sync.OnceValues(func() ([]image.Summary, error) { return b.images(ctx, client.ImageListOptions{All: true}) })
	err = b.ancestors.Tidy(func(noted ancestry.Image) bool {
		if noted.Bequeaths != nil {
			heirs, err := b.containers(ctx, narrow(sdk.Filter{Labels: noted.Bequeaths}))
			return err != nil || len(heirs) > 0
		}
		list, err := all()
		return err != nil || isNeeded(noted, list)
	})
	if err != nil || left.ID == "" && len(parents(removed)) == 0 {
		return err
	}
	if err := b.ancestors.Write(removed); err != nil {
		return err
	}
	var seen survey
	for _, step := range append([]ancestry.Step{{ID: removed.ID}}, parents(removed)...) {
		if !seen.canGo(step.ID) {
			if seen, err = b.survey(ctx, removed); err != nil || !seen.canGo(step.ID) {
				return err
			}
		}
		_, err := b.api.ImageRemove(ctx, step.ID, client.ImageRemoveOptions{})
		if errdefs.IsConflict(err) {
			return nil // A container uses it.
		}
		if err != nil && !errdefs.IsNotFound(err) {
			return err
		}
		seen.images = slices.DeleteFunc(seen.images, func(i image.Summary) bool { return i.ID == step.ID })
	}
	return nil
}

// survey is one look at all images.
type survey struct {
	images []image.Summary
	spent  []string
}

func (b *backend) survey(ctx context.Context, removed ancestry.Image) (survey, error) {
	list, err := b.images(ctx, client.ImageListOptions{All: true})
	if err != nil {
		return survey{}, err
	}
	seen := survey{images: list}
	noted, err := b.ancestors.Read()
	for _, image := range append(noted, removed) {
		seen.spent = append(seen.spent, image.Spent...)
	}
	return seen, err
}

// canGo looks for children itself, since the containerd store would remove a parent from under them.
func (s survey) canGo(id string) bool {
	return slices.Contains(s.spent, id) && !slices.ContainsFunc(s.images, func(i image.Summary) bool {
		return i.ParentID == id || i.ID == id && isTagged(i)
	})
}

func isTagged(summary image.Summary) bool { return tags(summary)[0] != summary.ID }

func isNeeded(noted ancestry.Image, images []image.Summary) bool {
	return slices.ContainsFunc(images, func(i image.Summary) bool {
		return slices.Contains(noted.Spent, i.ID) || noted.MayInherit(i.ID, i.Labels)
	})
}
