//go:build linux

package torture

import (
	"context"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
	"github.com/reaper/reaper/sdk"
)

// failureRate is the share of reaper's calls that the backend fails.
const failureRate = 0.1

// arena is a backend under test.
type arena struct {
	// Target is how reaper reaches it, with faults, and Direct how owners and the witness do.
	Target core.Target
	Direct string
	// jam makes every removal of some names fail, and heal ends all faults.
	jam  func(names []string)
	heal func()
}

func onFiles(t *testing.T, w *world.World) arena {
	folder := w.Files("files")
	rig.Check(t, folder.SetFaults(filebackend.Faults{FailureRate: failureRate}))
	jam := func(names []string) {
		stuck := map[string]bool{}
		for _, name := range names {
			stuck[name] = true
		}
		rig.Check(t, folder.SetFaults(filebackend.Faults{Stuck: stuck}))
	}
	return arena{"files", string(folder), jam, func() { rig.Check(t, folder.SetFaults(filebackend.Faults{})) }}
}

func onDocker(t *testing.T) arena {
	engine := dockerrig.New(t)
	var jammed, healed atomic.Bool
	flaky := engine.Front(t, func(r *http.Request) int {
		if !healed.Load() && (rand.Float64() < failureRate || jammed.Load() && r.Method == http.MethodDelete) {
			return http.StatusInternalServerError
		}
		return 0
	})
	return arena{core.Target("docker:" + flaky), engine.Host, func([]string) { jammed.Store(true) }, func() { healed.Store(true) }}
}

// ground makes and sees resources behind reaper's back.
type ground interface {
	create(name string, labels sdk.Labels) error
	has(name string) (bool, error)
	all() ([]string, error)
}

func (a arena) ground() (ground, error) {
	if !strings.HasPrefix(a.Direct, "unix://") {
		return files{filebackend.Folder(a.Direct)}, nil
	}
	engine, err := client.New(client.WithHost(a.Direct))
	return containers{engine}, err
}

type files struct{ filebackend.Folder }

func (f files) create(name string, labels sdk.Labels) error {
	_, err := f.Put(sdk.Resource{Ref: sdk.Ref{Name: name}, Labels: labels})
	return err
}

func (f files) has(name string) (bool, error) { return f.Has(name), nil }

func (f files) all() (names []string, err error) {
	resources, err := f.Resources(sdk.Sandbox)
	for _, resource := range resources {
		names = append(names, resource.Name)
	}
	return names, err
}

type containers struct{ engine *client.Client }

func (c containers) create(name string, labels sdk.Labels) error {
	_, err := c.engine.ContainerCreate(context.Background(), client.ContainerCreateOptions{
		Name: name, Config: &container.Config{Image: dockerrig.Image, Labels: labels}, HostConfig: &container.HostConfig{NetworkMode: "none"},
	})
	return err
}

func (c containers) has(name string) (bool, error) {
	_, err := c.engine.ContainerInspect(context.Background(), name, client.ContainerInspectOptions{})
	if errdefs.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

func (c containers) all() (names []string, err error) {
	list, err := c.engine.ContainerList(context.Background(), client.ContainerListOptions{All: true})
	for _, summary := range list.Items {
		for _, name := range summary.Names {
			names = append(names, strings.TrimPrefix(name, "/"))
		}
	}
	return names, err
}
