package docker_test

import (
	"io"
	"os"
	"slices"
	"testing"

	"github.com/reaper/reaper/internal/rig"
	"github.com/reaper/reaper/internal/rig/dockerrig"
	"github.com/reaper/reaper/plugins/docker"
	"github.com/reaper/reaper/sdk"
)

func TestMain(m *testing.M) {
	code := m.Run()
	dockerrig.CloseShared()
	os.Exit(code)
}

// fixture is a backend and the engine behind it, whose own client is the witness.
type fixture struct {
	*dockerrig.Engine
	backend     sdk.Backend
	description sdk.Description
}

func shared(t *testing.T) fixture {
	t.Helper()
	t.Parallel()
	engine := dockerrig.Shared(t)
	return open(t, engine, engine.Host)
}

func open(t testing.TB, engine *dockerrig.Engine, target string) fixture {
	t.Helper()
	backend, description, err := docker.Open(t.Context(), sdk.OpenRequest{Target: target})
	rig.Check(t, err)
	t.Cleanup(func() { _ = backend.(io.Closer).Close() })
	return fixture{engine, backend, description}
}

func (f fixture) list(t testing.TB, filter sdk.Filter) []sdk.Resource {
	t.Helper()
	found, err := f.backend.List(t.Context(), filter)
	rig.Check(t, err)
	return found
}

func (f fixture) one(t testing.TB, kind sdk.Kind, name string) sdk.Resource {
	t.Helper()
	found := f.list(t, sdk.Filter{Kind: kind, Names: []string{name}})
	if len(found) != 1 {
		t.Fatalf("%s %q: listed %+v", kind, name, found)
	}
	return found[0]
}

// wantOwned checks which resources of a kind a listing by the run's label gives.
func (f fixture) wantOwned(t testing.TB, run sdk.Labels, kind sdk.Kind, want ...string) {
	t.Helper()
	var got []string
	for _, r := range f.list(t, sdk.Filter{Kind: kind, Labels: run}) {
		got = append(got, r.Name)
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("the run has of kind %s %q, want %q", kind, got, want)
	}
}

func (f fixture) wantClass(t testing.TB, err error, want sdk.Class) {
	t.Helper()
	if got := f.backend.Classify(err).Class; err == nil || got != want {
		t.Errorf("got %v (%s), want a %s error", err, got, want)
	}
}

func newRun() sdk.Labels { return sdk.Labels{sdk.LabelRun: dockerrig.Name("run")} }
