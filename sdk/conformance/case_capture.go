package conformance

import (
	"context"
	"os"
	"slices"

	"github.com/reaper/reaper/sdk"
)

func captureStamps(t *trial) {
	if t.config.CaptureClient == nil {
		t.failf("the plugin declares capture, so the suite needs a client to try it with: give it --capture-cmd, or Config.CaptureClient")
	}
	stamp := sdk.Labels{"reaper-test.stamp": t.stem}
	capture, err := t.client.Capture(t.ctx, sdk.CaptureRequest{Labels: stamp})
	t.check(err, "start capturing")
	t.cleanup(func() { _ = capture.Stop(t.ctx) })
	if len(capture.Env) == 0 {
		t.failf("Capture returned no environment that would point a client at it")
	}
	create := func(suffix string) (ref sdk.Ref, err error) {
		req := t.request(t.capturedKind(), suffix)
		err = t.creating(func(ctx context.Context) (err error) {
			ref, err = t.config.CaptureClient(ctx, capture.Env, req)
			return err
		})
		t.removeLater(req, ref)
		return ref, err
	}

	captured, err := create("captured")
	t.check(err, "create through the capture endpoint")
	t.fixture(t.request(t.capturedKind(), "outsider"))
	t.wantListed(sdk.Filter{Kind: t.capturedKind(), Labels: stamp}, captured)
	t.wantRealEndpointWithin(capture.Env)

	t.check(capture.Stop(t.ctx), "stop capturing")
	t.wantPresent(captured, "after capturing stopped")
	if _, err := create("late"); err == nil {
		t.failf("a create through the capture endpoint succeeded after it was stopped")
	}
}

// wantRealEndpointWithin checks what a nested run would record.
func (t *trial) wantRealEndpointWithin(env map[string]string) {
	config := t.config.Plugin
	config.Env = slices.Clone(config.Env)
	if config.Env == nil {
		config.Env = os.Environ()
	}
	for name, value := range env {
		config.Env = append(config.Env, name+"="+value)
	}
	if got := t.launch(config).Description().Endpoint; got != t.description.Endpoint {
		t.failf("a plugin in the captured environment resolved %q, want the real endpoint %q", got, t.description.Endpoint)
	}
}
