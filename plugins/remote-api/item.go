package remoteapi

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reaper/reaper/plugins/remote-api/internal/profile"
	"github.com/reaper/reaper/sdk"
)

// readItem translates one of the provider's objects. One that is in a final state is not present.
func (b *backend) readItem(item any, from *reply) (box sdk.Resource, present bool, err error) {
	fields, states := b.profile.Fields, b.profile.States
	id := fields.ID.Text(item)
	if id == "" {
		return box, false, fmt.Errorf("%s answered with a sandbox that has no %q; check fields.id", from.request, fields.ID)
	}
	box.Ref = sdk.Ref{Kind: sdk.Sandbox, ID: id, Name: cmp.Or(b.profile.Delete.RenamesTo.Group(fields.Name.Text(item)), id)}
	if box.Labels, err = readLabels(fields.Labels, item); err != nil {
		return box, false, fmt.Errorf("%s: %w", from.request, err)
	}
	box.Created = readTime(fields.Created.Text(item), from.skew)
	box.Deadline = readTime(fields.Deadline.Text(item), from.skew)
	for path, value := range b.profile.Lifetime.VoidIf {
		if path.Text(item) == value {
			box.Deadline = time.Time{}
		}
	}
	state := fields.State.Text(item)
	among := func(words []string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return word != "" && strings.EqualFold(word, state) })
	}
	switch {
	case among(states.Running):
		box.State = sdk.Running
	case among(states.Stopped):
		box.State = sdk.Stopped
	case among(states.Paused):
		box.State = sdk.Paused
	default:
		box.State = sdk.State(strings.ToLower(state))
	}
	return box, !among(states.Gone), nil
}

func readLabels(path profile.Path, item any) (sdk.Labels, error) {
	value, _ := path.Get(item)
	object, ok := value.(map[string]any)
	if !ok && value != nil {
		return nil, fmt.Errorf("%q is not an object of labels; check fields.labels", path)
	}
	if value == nil && path != "" && holdsRunLabel(item) {
		// Else a misspelt path would hide every sandbox, and their runs would be forgotten.
		return nil, fmt.Errorf("a sandbox has its labels elsewhere than at %q; check fields.labels", path)
	}
	if len(object) == 0 {
		return nil, nil
	}
	labels := make(sdk.Labels, len(object))
	for key, value := range object {
		labels[key], _ = profile.Scalar(value)
	}
	return labels, nil
}

func holdsRunLabel(value any) bool {
	object, _ := value.(map[string]any)
	for key, member := range object {
		if key == sdk.LabelRun || holdsRunLabel(member) {
			return true
		}
	}
	return false
}

// readTime reads RFC 3339 or Unix time in any unit, and returns it by this machine's clock, which
// is the one that ages are judged by. What it cannot read is unknown, and so never old.
func readTime(spelt string, skew time.Duration) time.Time {
	t, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(spelt), " ", "T", 1))
	if err != nil {
		number, err := strconv.ParseFloat(spelt, 64)
		if err != nil || !(number > 0 && number < 1e20) {
			return time.Time{}
		}
		for number >= 1e11 {
			number /= 1000
		}
		t = time.UnixMicro(int64(number * 1e6))
	}
	if t.Year() < 2000 {
		return time.Time{}
	}
	return t.Add(-skew)
}
