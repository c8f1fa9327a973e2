package contain

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/reaper/reaper/sdk"
)

// Backend is the backend's name, and Endpoint its only endpoint.
const (
	Backend  = "process"
	Endpoint = "local"
)

type backend struct {
	cacheDir string
	trees    store
}

// Open is the [sdk.Opener] of the process backend.
func Open(_ context.Context, req sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
	if req.Target != "" && req.Target != Endpoint {
		return nil, sdk.Description{}, fmt.Errorf("the process backend has no target %q; leave the target out", req.Target)
	}
	if req.CacheDir == "" {
		return nil, sdk.Description{}, errors.New("the process backend needs a cache folder")
	}
	return backend{cacheDir: req.CacheDir, trees: storeIn(req.CacheDir)}, sdk.Description{
		Endpoint: Endpoint,
		Local:    true,
		// A removal mostly waits, and one tree's grace period should not delay another's.
		Concurrency: 64,
		Capabilities: sdk.Capabilities{
			Labels: true, Create: true, CreateStates: []sdk.State{sdk.Stopped}, Exec: true, ExecOnHost: true, Remove: true,
		},
		Notes: notes(),
	}, nil
}

func (b backend) List(ctx context.Context, filter sdk.Filter) ([]sdk.Resource, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	records, err := b.lookUp(filter.Names)
	if err != nil {
		return nil, err
	}
	var resources []sdk.Resource
	for _, r := range records {
		if r.Name != "" && r.Labels.Contain(filter.Labels) {
			resources = append(resources, r.resource())
		}
	}
	return filter.Select(resources), nil
}

// lookUp returns at least the records with these names or ids, and all if there are none.
func (b backend) lookUp(names []string) ([]*record, error) {
	mayBeID := func(name string) bool { return len(name) == 2*idBytes }
	var records []*record
	if len(names) == 0 || slices.ContainsFunc(names, mayBeID) {
		var err error
		if records, err = b.trees.all(); err != nil {
			return nil, err
		}
		// What is left to look up is absent, or damaged.
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			return slices.ContainsFunc(records, func(r *record) bool { return r.Name == name })
		})
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		r, err := b.trees.find(name)
		if err == nil {
			records = append(records, r)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return records, nil
}

func (r *record) resource() sdk.Resource {
	state := sdk.Stopped
	if r.ID != "" && !r.Empty && running(r) {
		state = sdk.Running
	}
	return sdk.Resource{
		Ref:   sdk.Ref{Kind: sdk.Sandbox, Name: r.Name, ID: r.ID},
		State: state, Labels: r.Labels, Created: r.Created,
	}
}

func (b backend) find(ref sdk.Ref) (*record, error) {
	for _, key := range []string{ref.Name, ref.ID} {
		records, err := b.lookUp([]string{key})
		if err != nil {
			return nil, err
		}
		for _, r := range records {
			meant := ref.ID == r.ID || ref.ID == "" && (ref.Name == r.Name || ref.Name == r.ID)
			if meant && r.Name != "" && (r.ID != "" || ref.Name == r.Name) {
				return r, nil
			}
		}
	}
	return nil, fmt.Errorf("process tree %q: %w", ref.Name, sdk.ErrGone)
}

func (b backend) RemoveByName(ctx context.Context, ref sdk.Ref) error {
	_, err := b.Remove(ctx, sdk.RemoveRequest{Ref: ref})
	return err
}

// Remove also reports what an earlier end of the tree has spared and ended.
func (b backend) Remove(ctx context.Context, req sdk.RemoveRequest) (sdk.Removal, error) {
	if err := ctx.Err(); err != nil {
		return sdk.Removal{}, err
	}
	if req.Ref.Kind != sdk.Sandbox {
		return sdk.Removal{}, errKind(req.Ref.Kind)
	}
	r, err := b.find(req.Ref)
	if err != nil {
		return sdk.Removal{}, err
	}
	if r.ID != "" && !r.Empty {
		if _, err := end(ctx, r, firsthand{}); err != nil {
			return sdk.Removal{}, fmt.Errorf("process tree %q: %w", r.Name, err)
		}
	}
	removal := sdk.Removal{Spared: r.sparedRefs(), Ended: r.endedRefs()}
	// Meanwhile a racing remover may have finished, and a namesake have been made.
	if now, err := readRecord(r.path); err == nil && now.ID != r.ID {
		return removal, nil
	}
	return removal, r.remove()
}

func errKind(kind sdk.Kind) error {
	return fmt.Errorf("the process backend has sandboxes, and no kind %q", kind)
}

func (backend) Classify(err error) sdk.Verdict {
	if errors.Is(err, context.DeadlineExceeded) {
		return sdk.Verdict{Class: sdk.Transient} // The grace period goes on in the next try.
	}
	return sdk.Classify(err)
}
