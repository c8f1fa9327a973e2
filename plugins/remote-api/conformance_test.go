package remoteapi_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/reaper/reaper/internal/test/hosted"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/stall"
	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/conformance"
	"github.com/reaper/reaper/sdk/plugin"
)

func TestConformance(t *testing.T) {
	const noExec = "commands run through the provider's own SDK"
	unsupported := map[string]map[conformance.Feature]string{
		"e2b":     {conformance.Exec: noExec, conformance.Stopped: "E2B only pauses"},
		"daytona": {conformance.Exec: noExec, conformance.Paused: "only some classes can pause"},
		"custom": {
			conformance.Exec: noExec, conformance.Stopped: "stopped is final", conformance.Paused: "no such state",
			conformance.SetDeadline: "the API has no lifetimes", conformance.Capture: "the profile has no capture section",
		},
	}
	for name, start := range providers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := start(t)
			conformance.Test(t, conformance.Config{
				Plugin: plugin.Config{
					Path: rig.Build(t, "cmd/reaper-plugin-remote-api"),
					Env:  append(rig.Env(rig.TempDir(t)), server.Env()...),
					Open: sdk.OpenRequest{Target: server.Target},
				},
				Unsupported: unsupported[name],
				Witness: func(_ context.Context, ref sdk.Ref) (bool, error) {
					return server.Has(cmp.Or(ref.ID, ref.Name)), nil
				},
				CaptureClient: func(_ context.Context, env map[string]string, _ sdk.CreateRequest) (sdk.Ref, error) {
					return createAsClient(t, server, env[server.URLVariable])
				},
				Outage: func(context.Context) (func() error, error) {
					server.Intercept(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
					return func() error { server.Intercept(nil); return nil }, nil
				},
				Stall: func(context.Context) (conformance.Stall, error) { return stall.Requests(server.Intercept), nil },
			})
		})
	}
}

func createAsClient(t testing.TB, server *hosted.Server, base string) (sdk.Ref, error) {
	status, reply := request(t, http.MethodPost, base+createPath(server), server.Key, `{"templateID":"base"}`)
	var made struct{ ID, SandboxID string }
	if err := json.Unmarshal([]byte(reply), &made); err != nil || status/100 != 2 {
		return sdk.Ref{}, fmt.Errorf("the create gave %d %s", status, reply)
	}
	id := cmp.Or(made.ID, made.SandboxID)
	return sdk.Ref{Kind: sdk.Sandbox, Name: id, ID: id}, nil
}

func createPath(server *hosted.Server) string {
	return map[string]string{"e2b": "/v2/sandboxes", "daytona": "/sandbox"}[server.Target]
}
