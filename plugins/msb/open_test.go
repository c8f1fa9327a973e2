package msb_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/msbrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/trust"
	"github.com/reaper/reaper/plugins/msb"
	"github.com/reaper/reaper/sdk"
)

func TestTheProgramIsFoundInOrder(t *testing.T) {
	program := msbrig.New(t).Program
	dir := rig.PinEnv(t)
	var places []string
	for _, folder := range []string{"recorded", "named", "path", "cache/msb/0.6.18/bin", "cache/msb/0.6.9/bin"} {
		rig.Check(t, os.MkdirAll(filepath.Join(dir, folder), 0o700))
		places = append(places, filepath.Join(dir, folder, "msb"))
		rig.Check(t, os.Symlink(program, places[len(places)-1]))
	}
	t.Setenv("MSB_PATH", places[1])
	t.Setenv("PATH", filepath.Dir(places[2]))
	req := sdk.OpenRequest{Program: places[0], CacheDir: filepath.Join(dir, "cache")}

	rig.Check(t, os.Chmod(filepath.Dir(places[0]), 0o777))
	if _, _, err := msb.Open(t.Context(), req); !errors.Is(err, trust.ErrUntrusted) {
		t.Errorf("a program that anyone could replace gave %v", err)
	}
	rig.Check(t, os.Chmod(filepath.Dir(places[0]), 0o700))

	for _, want := range places {
		_, description, err := msb.Open(t.Context(), req)
		if err != nil || description.Program != want {
			t.Fatalf("found %q (%v), want %q", description.Program, err, want)
		}
		rig.Check(t, os.Remove(want))
	}
	if _, _, err := msb.Open(t.Context(), req); err == nil || !strings.Contains(err.Error(), "install microsandbox") {
		t.Errorf("with no program, got %v", err)
	}
}

func TestTheEndpointIsTheStateFolder(t *testing.T) {
	program := msbrig.New(t).Program
	dir := rig.PinEnv(t)
	t.Chdir(dir)
	for _, c := range []struct{ target, variable, want string }{
		{"named", "ambient", "named"},
		{"", "ambient", "ambient"},
		{"", "", "home/.microsandbox"},
	} {
		t.Setenv("MSB_HOME", c.variable)
		backend, description, err := msb.Open(t.Context(), sdk.OpenRequest{Target: c.target, Program: program})
		rig.Check(t, err)
		if description.Endpoint != filepath.Join(dir, c.want) {
			t.Errorf("%+v gave %q", c, description.Endpoint)
		}
		if err := backend.RemoveByName(t.Context(), sandbox("vm")); !errors.Is(err, sdk.ErrGone) {
			t.Errorf("with no state, a removal gave %v", err)
		}
		if _, err := os.Stat(description.Endpoint); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("looking made the state folder: %v", err)
		}
	}
}

func TestAnAmbientCloudBackendIsRefused(t *testing.T) {
	home := msbrig.New(t)
	rig.PinEnv(t)
	t.Setenv("MSB_BACKEND", "cloud")
	t.Setenv("MSB_API_URL", "http://127.0.0.1:1")
	t.Setenv("MSB_API_KEY", "not-a-key")
	if _, _, err := msb.Open(t.Context(), sdk.OpenRequest{Program: home.Program}); err == nil || !strings.Contains(err.Error(), "only local") {
		t.Errorf("got %v", err)
	}
	_, _, err := msb.Open(t.Context(), sdk.OpenRequest{Program: home.Program, Target: home.Dir})
	rig.Check(t, err)
}
