package core_test

import (
	"context"
	"testing"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/conformance"
)

func TestABackendWithOneKindNeedsNoneNamed(t *testing.T) {
	t.Parallel()
	memory, ctx := &conformance.Memory{}, t.Context()
	options := newPlace(t).options(core.ModeSweep)
	options.Backends = map[string]sdk.Opener{"disks": func(ctx context.Context, request sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
		backend, description, err := memory.Open(ctx, request)
		description.Kinds = []sdk.Kind{sdk.Volume}
		return backend, description, err
	}}
	engine, err := core.Open(ctx, options)
	rig.Check(t, err)
	defer engine.Close(ctx)
	run, err := engine.Begin(ctx, core.BeginOptions{})
	rig.Check(t, err)
	data := core.Selection{Backend: "disks", Names: []string{"data"}}
	rig.Check(t, run.Track(ctx, data))
	_, err = memory.Create(ctx, sdk.CreateRequest{Kind: sdk.Volume, Name: "data"})
	rig.Check(t, err)
	if results, err := run.Release(ctx, data); err != nil || results[0].Outcome != core.Removed {
		t.Errorf("got %+v, %v", results, err)
	}
}
