// Command reaper-plugin-tempdir is a complete third-party plugin. Its sandboxes are the
// directories in its target, which is the system's temporary folder by default.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin"
)

func main() { plugin.Serve(open) }

type backend struct{ root string }

func open(_ context.Context, req sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
	// A later sweep, in another working directory, opens the endpoint that is reported here.
	root, err := filepath.Abs(cmp.Or(req.Target, os.TempDir()))
	if err == nil {
		_, err = os.ReadDir(root)
	}
	return backend{root}, sdk.Description{Endpoint: root, Local: true, Capabilities: sdk.Capabilities{Create: true}}, err
}

func (b backend) List(_ context.Context, filter sdk.Filter) ([]sdk.Resource, error) {
	if filter.Kind != sdk.Sandbox {
		return nil, fmt.Errorf("tempdir has no kind %q", filter.Kind)
	}
	entries, err := os.ReadDir(b.root)
	if err != nil {
		return nil, err // Never an empty list: reaper would forget every name.
	}
	var all []sdk.Resource
	for _, entry := range entries {
		if entry.IsDir() {
			all = append(all, sdk.Resource{Ref: sdk.Ref{Kind: sdk.Sandbox, Name: entry.Name()}})
		}
	}
	return filter.Select(all), nil
}

func (b backend) RemoveByName(ctx context.Context, ref sdk.Ref) error {
	// Only a name that the listing has becomes a path, so "../x" is simply absent.
	found, err := b.List(ctx, sdk.Filter{Kind: ref.Kind, Names: []string{ref.Name}})
	if err != nil {
		return err
	}
	if len(found) == 0 {
		return sdk.ErrGone
	}
	return os.RemoveAll(filepath.Join(b.root, found[0].Name))
}

func (backend) Classify(err error) sdk.Verdict { return sdk.Classify(err) }

// Create is optional. It lets the conformance suite make its own fixtures.
func (b backend) Create(_ context.Context, req sdk.CreateRequest) (sdk.Resource, error) {
	if req.Name == "" {
		path, err := os.MkdirTemp(b.root, "reaper-")
		return sdk.Resource{Ref: sdk.Ref{Kind: sdk.Sandbox, Name: filepath.Base(path)}}, err
	}
	if req.Name != filepath.Base(req.Name) {
		return sdk.Resource{}, fmt.Errorf("%q is a path, not a name", req.Name)
	}
	return sdk.Resource{Ref: sdk.Ref{Kind: sdk.Sandbox, Name: req.Name}}, os.Mkdir(filepath.Join(b.root, req.Name), 0o700)
}
