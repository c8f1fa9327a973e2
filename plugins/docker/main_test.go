package docker_test

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/plugins/docker"
	"github.com/reaper/reaper/sdk"
)

func TestMain(m *testing.M) {
	code := rig.RunPinned(m)
	dockerrig.CloseShared()
	os.Exit(code)
}

// fixture is a backend and the engine behind it, whose own client is the witness.
type fixture struct {
	*dockerrig.Engine
	backend     sdk.Backend
	description sdk.Description
	cache       string
}

func shared(t *testing.T) fixture {
	t.Helper()
	t.Parallel()
	engine := dockerrig.Shared(t)
	return open(t, engine, engine.Host)
}

func open(t testing.TB, engine *dockerrig.Engine, target string) fixture {
	t.Helper()
	return openWithCache(t, engine, target, t.TempDir())
}

// later returns a backend that shares only the cache folder, as a later process would.
func (f fixture) later(t testing.TB) fixture {
	t.Helper()
	return openWithCache(t, f.Engine, f.Host, f.cache)
}

func openWithCache(t testing.TB, engine *dockerrig.Engine, target, cache string) fixture {
	t.Helper()
	backend, description, err := docker.Open(t.Context(), sdk.OpenRequest{Target: target, CacheDir: cache})
	rig.Check(t, err)
	t.Cleanup(func() { _ = backend.(io.Closer).Close() })
	return fixture{engine, backend, description, cache}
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

// gate returns an address for the engine at which each request first passes through check.
func gate(t testing.TB, engine *dockerrig.Engine, check func(*http.Request)) string {
	return engine.Front(t, func(r *http.Request) int {
		check(r)
		return 0
	})
}

func newRun() sdk.Labels { return sdk.Labels{sdk.LabelRun: dockerrig.Name("run")} }

// shell runs real clients, which reach nothing but what its environment names.
type shell struct {
	env []string
	dir string
}

// direct returns a shell whose clients talk to the engine itself.
func (f fixture) direct(t testing.TB) shell {
	t.Helper()
	dockerrig.NeedClients(t, "docker")
	dir := rig.TempDir(t)
	return shell{append(rig.Env(dir), "DOCKER_HOST="+f.Host, "DOCKER_BUILDKIT=0", "IMAGE="+dockerrig.Image), dir}
}

func (s shell) command(t testing.TB, script string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Env, cmd.Dir, cmd.WaitDelay = s.env, s.dir, time.Second
	return cmd
}

// run returns the script's output, and fails the test if the script fails.
func (s shell) run(t testing.TB, script string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := s.command(t, script, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s\n%v\n%s%s", script, err, output, &stderr)
	}
	return strings.TrimSpace(string(output))
}
