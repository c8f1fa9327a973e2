package msb

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/reaper/reaper/sdk"
)

func (b backend) Create(ctx context.Context, req sdk.CreateRequest) (sdk.Resource, error) {
	if err := checkCreate(req); err != nil {
		return sdk.Resource{}, err
	}
	ref := sdk.Ref{Kind: sdk.Sandbox, Name: cmp.Or(req.Name, "reaper-"+strings.ToLower(rand.Text()[:12]))}
	// `msb run` would take over a sandbox of that name.
	if _, err := b.inspect(ctx, ref); !errors.Is(err, sdk.ErrGone) {
		return sdk.Resource{}, cmp.Or(err, fmt.Errorf("there is an msb sandbox named %q already", ref.Name))
	}
	flags := append(labelFlags(req.Labels), "--name="+ref.Name, req.Image)
	args := append([]string{"create"}, flags...)
	if len(req.Command) > 0 {
		args = append(append(append([]string{"run", "--detach"}, flags...), "--"), req.Command...)
	}
	_, err := b.run(ctx, args...)
	if err == nil && req.State == sdk.Stopped {
		err = b.stop(ctx, ref)
	}
	if err != nil {
		return sdk.Resource{}, err
	}
	return b.inspect(ctx, ref)
}

func checkCreate(req sdk.CreateRequest) error {
	switch {
	case cmp.Or(req.Kind, sdk.Sandbox) != sdk.Sandbox:
		return fmt.Errorf("the msb backend creates sandboxes, not kind %q", req.Kind)
	case req.Image == "" || strings.HasPrefix(req.Image, "-"):
		return fmt.Errorf("an msb sandbox needs an image or a root folder, and %q is neither", req.Image)
	case req.State != "" && req.State != sdk.Running && req.State != sdk.Stopped:
		return fmt.Errorf("the msb backend cannot leave a sandbox %s", req.State)
	case !req.Deadline.IsZero():
		return errors.New("msb cannot delete a sandbox at a deadline")
	}
	for key := range req.Labels {
		if strings.Contains(key, "=") {
			return fmt.Errorf("the key of an msb label cannot hold '=': %q", key)
		}
	}
	return nil
}
