package msb

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/sdk"
)

// sandbox is an entry of `msb ls`, or the output of `msb inspect`, which alone has labels.
type sandbox struct {
	Name    string
	Status  string
	Created time.Time `json:"created_at"`
	Config  struct{ Labels sdk.Labels }
}

func (s sandbox) resource() sdk.Resource {
	ref := sdk.Ref{Kind: sdk.Sandbox, Name: s.Name}
	if !s.Created.IsZero() {
		// msb shows no id, but the time of creation tells a sandbox from a later namesake.
		ref.ID = s.Name + "@" + strconv.FormatInt(s.Created.UnixNano(), 10)
	}
	return sdk.Resource{Ref: ref, State: sdk.State(strings.ToLower(s.Status)), Labels: s.Config.Labels, Created: s.Created}
}

func (b backend) List(ctx context.Context, filter sdk.Filter) ([]sdk.Resource, error) {
	if filter.Kind != sdk.Sandbox {
		return nil, checkKind(filter.Kind)
	}
	found, err := b.summaries(ctx, filter.Labels)
	if err != nil {
		return nil, err
	}
	found = sdk.Filter{Kind: sdk.Sandbox, Names: filter.Names}.Select(found)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for i := range found {
		group.Go(func() (err error) {
			// One that has gone since the listing becomes the zero value, which no filter selects.
			if found[i], err = b.inspect(ctx, sdk.Ref{Name: found[i].Name}); errors.Is(err, sdk.ErrGone) {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return filter.Select(found), nil
}

// summaries lists the sandboxes that carry the labels, without their labels.
func (b backend) summaries(ctx context.Context, labels sdk.Labels) ([]sdk.Resource, error) {
	if b.hasNoState() {
		return nil, nil
	}
	output, err := b.run(ctx, append([]string{"ls", "--format=json"}, labelFlags(labels)...)...)
	if err != nil {
		return nil, err
	}
	return parseListing(output)
}

// hasNoState spares a call that would make the state folder anew after somebody deleted it.
func (b backend) hasNoState() bool {
	_, err := os.Lstat(b.home)
	return errors.Is(err, fs.ErrNotExist)
}

func parseListing(output []byte) ([]sdk.Resource, error) {
	var listed []sandbox
	err := json.Unmarshal(output, &listed)
	if err != nil || listed == nil || slices.ContainsFunc(listed, func(s sandbox) bool { return s.Name == "" }) {
		return nil, fmt.Errorf("msb ls printed %.80q, which is no list of sandboxes", output)
	}
	found := make([]sdk.Resource, len(listed))
	for i, s := range listed {
		found[i] = s.resource()
	}
	return found, nil
}

func (b backend) inspect(ctx context.Context, ref sdk.Ref) (sdk.Resource, error) {
	if b.hasNoState() {
		return sdk.Resource{}, gone(ref.Name)
	}
	output, err := b.run(ctx, "inspect", "--format=json", "--", ref.Name)
	if err != nil {
		return sdk.Resource{}, err
	}
	var s sandbox
	if json.Unmarshal(output, &s) != nil || s.Name != ref.Name {
		// The output is left out: it holds the sandbox's environment.
		return sdk.Resource{}, fmt.Errorf("msb inspect did not describe the sandbox %q", ref.Name)
	}
	found := s.resource()
	if ref.ID != "" && ref.ID != found.ID {
		return sdk.Resource{}, gone(ref.Name)
	}
	return found, nil
}

func labelFlags(labels sdk.Labels) []string {
	var flags []string
	for key, value := range labels {
		flags = append(flags, "--label="+key+"="+value)
	}
	return flags
}
