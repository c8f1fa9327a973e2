package docker_test

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/conformance"
	"github.com/reaper/reaper/sdk/plugin"
)

func TestConformance(t *testing.T) {
	if testing.Short() {
		t.Skip("the suite takes long, on an engine of its own")
	}
	t.Parallel()
	// The suite lists a great deal, which is slow among the other tests' containers.
	engine, dir := dockerrig.New(t), rig.TempDir(t)
	var down, stalled atomic.Bool
	var waiting atomic.Int64
	target := gate(t, engine, func(r *http.Request) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		if stalled.Load() {
			waiting.Add(1)
			defer waiting.Add(-1)
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}
	})
	has := map[sdk.Kind]func(testing.TB, string) bool{
		sdk.Sandbox: engine.HasContainer, sdk.Network: engine.HasNetwork, sdk.Volume: engine.HasVolume, sdk.Image: engine.HasImage,
	}
	conformance.Test(t, conformance.Config{
		Plugin:      plugin.Config{Path: rig.Build(t, "cmd/reaper-plugin-docker"), Env: append(rig.Env(dir), "DOCKER_HOST="+target)},
		Image:       dockerrig.Image,
		Kinds:       []sdk.Kind{sdk.Sandbox, sdk.Network, sdk.Volume, sdk.Image},
		Unsupported: map[conformance.Feature]string{conformance.SetDeadline: "a Docker engine deletes nothing on a timer"},
		JournalSize: 40 << 20, // Several chunks. The benchmarks have the full size.
		Unreachable: "unix://" + filepath.Join(dir, "no-engine.sock"),
		Witness: func(_ context.Context, ref sdk.Ref) (bool, error) {
			return has[ref.Kind](t, cmp.Or(ref.ID, ref.Name)), nil
		},
		CaptureClient: createAsClient,
		Outage: func(context.Context) (func() error, error) {
			down.Store(true)
			return func() error { down.Store(false); return nil }, nil
		},
		Stall: func(context.Context) (conformance.Stall, error) {
			stalled.Store(true)
			return conformance.Stall{
				Waiting: func() (int, error) { return int(waiting.Load()), nil },
				Resume:  func() error { stalled.Store(false); return nil },
			}, nil
		},
	})
}

func createAsClient(ctx context.Context, env map[string]string, req sdk.CreateRequest) (sdk.Ref, error) {
	api, err := client.New(client.WithHost(env["DOCKER_HOST"]))
	if err != nil {
		return sdk.Ref{}, err
	}
	defer api.Close()
	created, err := api.ContainerCreate(ctx, client.ContainerCreateOptions{Name: req.Name, Config: &container.Config{Image: req.Image, Labels: req.Labels}})
	return sdk.Ref{Kind: sdk.Sandbox, Name: req.Name, ID: created.ID}, err
}
