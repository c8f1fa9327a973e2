// Package ancestry tells whether one image was built on another, and remembers images after they
// have gone.
//
// An image that BuildKit builds on a run's image has that image's labels, and nothing in it says
// where they came from. Only its base shows that they are inherited.
package ancestry

import (
	"slices"
	"strings"

	"github.com/reaper/reaper/plugins/docker/internal/stamp"
	"github.com/reaper/reaper/sdk"
)

// Image is what is needed to know an image's heirs.
type Image struct {
	ID     string     `json:"id"`
	Labels sdk.Labels `json:"labels,omitempty"`
	// Steps is its history, the newest first.
	Steps []Step `json:"steps"`
	// Spent lists the ids that may go once nothing is built on them: its own, after its last tag was
	// removed, and those of the steps that its own build made.
	Spent []string `json:"spent,omitempty"`
	// Bequeaths is for an image that is noted only for its containers' sake: the labels that they
	// have from it. Labels is then empty, so that no image is taken for its heir.
	Bequeaths sdk.Labels `json:"bequeaths,omitempty"`
}

// Step is one entry of a history.
type Step struct {
	// ID is that of the image that the step left, if there is one.
	ID        string `json:"-"`
	Comment   string `json:"-"`
	Created   int64  `json:"created"`
	CreatedBy string `json:"createdBy"`
}

// Labelled reports whether the step is a LABEL instruction that mentions text.
func (s Step) Labelled(text string) bool {
	return strings.Contains(s.CreatedBy, "LABEL ") && strings.Contains(s.CreatedBy, text)
}

// BuiltPastLabel reports whether the history goes on after the classic builder labelled it for a
// run. That builder adds a --label last, so the rest is from a later build.
func (i Image) BuiltPastLabel() bool {
	mark := sdk.LabelRun + "=" + i.Labels[sdk.LabelRun]
	if i.Labels[stamp.Label] != "" {
		mark = stamp.Label + "=" + i.Labels[stamp.Label]
	}
	at := slices.IndexFunc(i.Steps, func(s Step) bool { return s.Labelled(mark) })
	return at > 0 && strings.Contains(i.Steps[at].CreatedBy, "#(nop)") &&
		slices.ContainsFunc(i.Steps[:at], func(s Step) bool { return !s.Labelled("=") })
}

// MayInherit reports whether the labels of another image make it a possible source of the image's.
func (i Image) MayInherit(id string, labels sdk.Labels) bool {
	return id != i.ID && stamp.Claims(labels) && stamp.Same(labels, i.Labels)
}

// Inherits reports whether the image has its run's labels only because it was built on base.
func (i Image) Inherits(base Image) bool {
	added := len(i.Steps) - len(base.Steps)
	if !i.MayInherit(base.ID, base.Labels) || added < 0 || !slices.EqualFunc(i.Steps[added:], base.Steps, sameStep) {
		return false
	}
	if added == 0 { // BuildKit's --label adds no step.
		return i.Labels.Contain(base.Labels) && len(i.Labels) > len(base.Labels)
	}
	run := i.Labels[sdk.LabelRun]
	return run == "" || !slices.ContainsFunc(i.Steps[:added], func(s Step) bool { return s.Labelled(sdk.LabelRun + "=" + run) })
}

func sameStep(a, b Step) bool { return a.Created == b.Created && a.CreatedBy == b.CreatedBy }
