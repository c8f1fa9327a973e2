package msb_test

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/msbrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/plugins/msb"
	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/conformance"
	"github.com/reaper/reaper/sdk/plugin"
)

func pluginFor(t *testing.T, home *msbrig.Home) plugin.Config {
	return plugin.Config{
		Path: rig.Build(t, "cmd/reaper-plugin-msb"),
		// Forced colour must not hide msb's errors.
		Env:  append(rig.Env(rig.TempDir(t)), "CLICOLOR_FORCE=1"),
		Open: sdk.OpenRequest{Target: home.Dir, Program: home.Program},
	}
}

func launch(t *testing.T, home *msbrig.Home) *plugin.Client {
	client, err := plugin.Launch(t.Context(), pluginFor(t, home))
	rig.Check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func suiteFor(t *testing.T, home *msbrig.Home) conformance.Config {
	return conformance.Config{
		Plugin:  pluginFor(t, home),
		Image:   home.Rootfs,
		Kinds:   []sdk.Kind{sdk.Sandbox},
		Witness: func(ctx context.Context, ref sdk.Ref) (bool, error) { return home.Exists(ctx, ref.Name) },
		Unsupported: map[conformance.Feature]string{
			conformance.SetDeadline: "msb can stop a sandbox after a time, but not delete it",
			conformance.Capture:     "msb has no endpoint to stand in front of",
			conformance.Paused:      "msb cannot pause a sandbox",
		},
	}
}

func sandbox(name string) sdk.Ref { return sdk.Ref{Kind: sdk.Sandbox, Name: name} }

func TestConformanceOfTheRealProgram(t *testing.T) {
	t.Parallel()
	home := msbrig.New(t)
	config := suiteFor(t, home)
	config.Match = regexp.MustCompile("^(open|remove|list|names|errors|host|deadline|capture)/")
	config.Create = func(ctx context.Context, req sdk.CreateRequest) (sdk.Ref, error) {
		return sandbox(req.Name), home.Make(ctx, req.Name, req.Labels)
	}
	config.Unreachable = filepath.Join(home.Program, "not-a-folder")
	config.Outage = func(context.Context) (func() error, error) {
		db := filepath.Join(home.Dir, "db")
		if err := os.Rename(db, db+".away"); err != nil {
			return nil, err
		}
		return func() error { _ = os.Remove(db); return os.Rename(db+".away", db) }, os.WriteFile(db, nil, 0o600)
	}
	conformance.Test(t, config)
}

func TestConformanceWithAStandInForRunningVMs(t *testing.T) {
	t.Parallel()
	home := msbrig.NewStandIn(t)
	config := suiteFor(t, home)
	config.Match = regexp.MustCompile("^(create|exec|journal|calls)/|list/stopped|remove/concurrently")
	config.JournalSize = 20 << 20
	config.Command = []string{"sleep", "600"}
	config.Stall = func(context.Context) (conformance.Stall, error) {
		home.Stage(t, msbrig.Stall)
		return conformance.Stall{
			Waiting: func() (int, error) { return home.Hanging(), nil },
			Resume:  func() error { home.Unstage(t, msbrig.Stall); return nil },
		}, nil
	}
	conformance.Test(t, config)
}

func runningVM(t *testing.T) (*msbrig.Home, *plugin.Client) {
	home := msbrig.NewStandIn(t)
	client := launch(t, home)
	made, err := client.Create(t.Context(), sdk.CreateRequest{Name: "vm", Image: home.Rootfs})
	rig.Check(t, err)
	if made.State != sdk.Running || time.Since(made.Created).Abs() > time.Hour {
		t.Fatalf("made %+v", made)
	}
	return home, client
}

func wantCalls(t *testing.T, home *msbrig.Home, want ...string) {
	t.Helper()
	got := slices.DeleteFunc(home.Calls(t), func(call string) bool {
		return !slices.Contains([]string{"stop", "rm", "exec"}, strings.Fields(call)[0])
	})
	if !slices.Equal(got, want) {
		t.Errorf("msb was called with %q, want %q", got, want)
	}
}

func TestARunningSandboxIsStoppedAndThenRemoved(t *testing.T) {
	t.Parallel()
	home, client := runningVM(t)
	rig.Check(t, client.RemoveByName(t.Context(), sandbox("vm")))
	wantCalls(t, home, "stop -- vm", "rm --force -- vm")
	if home.Has(t, "vm") {
		t.Error("the sandbox stayed")
	}
}

func TestAStopThatHangsIsForced(t *testing.T) {
	t.Parallel()
	home, client := runningVM(t)
	home.Stage(t, msbrig.HangingStop)
	ctx, cancel := context.WithTimeout(t.Context(), 12*time.Second)
	defer cancel()
	rig.Check(t, client.RemoveByName(ctx, sandbox("vm")))
	wantCalls(t, home, "stop -- vm", "stop --force -- vm", "rm --force -- vm")
	if home.Has(t, "vm") || home.Hanging() > 0 {
		t.Error("the sandbox or the hanging msb stayed")
	}
}

func TestTheDatabaseRaceIsTransient(t *testing.T) {
	t.Parallel()
	home, client := runningVM(t)
	home.Stage(t, msbrig.DatabaseRace)
	_, opening := plugin.Launch(t.Context(), pluginFor(t, home))
	_, listing := client.List(t.Context(), sdk.Filter{Kind: sdk.Sandbox})
	for _, err := range []error{opening, listing, client.RemoveByName(t.Context(), sandbox("vm"))} {
		if verdict := sdk.Classify(err); verdict.Class != sdk.Transient || verdict.Wait == 0 {
			t.Errorf("%v is %+v", err, verdict)
		}
	}
	home.Unstage(t, msbrig.DatabaseRace)
	if err := client.RemoveByName(t.Context(), sandbox("error: database error:")); sdk.Classify(err).Class != sdk.Gone {
		t.Errorf("a name that looks like the race gave %v", err)
	}
	rig.Check(t, client.RemoveByName(t.Context(), sandbox("vm")))
}

func TestCancelledCallsLeaveTheDatabaseUsable(t *testing.T) {
	home := msbrig.New(t)
	rig.PinEnv(t)
	backend, _, err := msb.Open(t.Context(), sdk.OpenRequest{Target: home.Dir, Program: home.Program})
	rig.Check(t, err)
	for wait := time.Millisecond; wait < 30*time.Millisecond; wait += time.Millisecond / 2 {
		ctx, cancel := context.WithTimeout(t.Context(), wait)
		_, _ = backend.List(ctx, sdk.Filter{Kind: sdk.Sandbox})
		cancel()
	}
	_, err = backend.List(t.Context(), sdk.Filter{Kind: sdk.Sandbox})
	rig.Check(t, err)
}

func TestACommandCannotPassItsSandboxOffAsGone(t *testing.T) {
	t.Parallel()
	_, client := runningVM(t)
	_, err := client.Exec(t.Context(), sdk.ExecRequest{
		Sandbox: sandbox("vm"), Command: []string{"sh", "-c", `echo "error: sandbox not found: $0" >&2; exit 1`, "vm"},
	})
	if err == nil || sdk.Classify(err).Class != sdk.Permanent {
		t.Errorf("got %v", err)
	}
}

func TestExecDoesNotBootAStoppedSandbox(t *testing.T) {
	t.Parallel()
	home := msbrig.NewStandIn(t)
	home.Create(t, "vm", nil)
	_, err := launch(t, home).Exec(t.Context(), sdk.ExecRequest{Sandbox: sandbox("vm"), Command: []string{"true"}})
	if err == nil || !strings.Contains(err.Error(), "is stopped") || sdk.Classify(err).Class != sdk.Permanent {
		t.Errorf("got %v", err)
	}
	wantCalls(t, home)
}

func TestANetworkIsGoneAndItsNamesakeStays(t *testing.T) {
	t.Parallel()
	home := msbrig.New(t)
	home.Create(t, "rz-net-1", nil)
	err := launch(t, home).RemoveByName(t.Context(), sdk.Ref{Kind: sdk.Network, Name: "rz-net-1"})
	if sdk.Classify(err).Class != sdk.Gone || !home.Has(t, "rz-net-1") {
		t.Errorf("got %v", err)
	}
}

func TestCreateRefusesWhatItCannotDo(t *testing.T) {
	t.Parallel()
	home := msbrig.New(t)
	client := launch(t, home)
	for cause, req := range map[string]sdk.CreateRequest{
		"not kind":       {Kind: sdk.Network, Image: home.Rootfs},
		"needs an image": {Image: "--replace"},
		"cannot leave":   {Image: home.Rootfs, State: sdk.Paused},
		"deadline":       {Image: home.Rootfs, Deadline: time.Now()},
		"cannot hold":    {Image: home.Rootfs, Labels: sdk.Labels{"a=b": "c"}},
		"alphanumeric":   {Image: home.Rootfs, Name: "--replace"},
	} {
		if _, err := client.Create(t.Context(), req); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%+v gave %v, want %q", req, err, cause)
		}
	}
}
