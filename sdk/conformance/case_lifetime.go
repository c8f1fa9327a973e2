package conformance

import (
	"context"
	"sync"
	"time"

	"github.com/reaper/reaper/sdk"
)

// endpointReopens is what a sweep does: it has only what the ledger recorded.
func endpointReopens(t *trial) {
	ref := t.fixture(t.request(t.mainKind(), "recorded"))
	config := t.config.Plugin
	config.Open.Target, config.Open.Program = t.description.Endpoint, t.description.Program
	later := t.launch(config)
	if got, want := later.Description(), t.description; got.Endpoint != want.Endpoint || got.Identity != want.Identity {
		t.failf("opening the endpoint %q with identity %q gave %q with identity %q", want.Endpoint, want.Identity, got.Endpoint, got.Identity)
	}
	found, err := t.listBy(later, named(ref))
	t.check(err, "list at the reopened endpoint")
	if !holds(found, ref) {
		t.failf("another plugin process at the endpoint %q does not list %s", config.Open.Target, ref.Name)
	}
}

func exitsWithItsHost(t *trial) {
	client := t.launch(t.config.Plugin)
	_, err := t.listBy(client, named(sdk.Ref{Kind: t.mainKind(), Name: t.name("absent")}))
	t.check(err, "list")
	t.check(client.Close(), "close the plugin's standard input, as its host's death would")
}

// cancellationIsObeyed cannot go by the calls' results: the transport ends a cancelled call
// whatever the plugin does. It looks at the backend, and at the plugin's health afterwards.
func cancellationIsObeyed(t *trial) {
	ref := t.fixture(t.request(t.mainKind(), "cancelled"))
	if t.config.Stall != nil {
		t.cancelStalled("listing", func(ctx context.Context) { _, _ = t.client.List(ctx, named(ref)) })
		t.cancelStalled("removal", func(ctx context.Context) { _ = t.client.RemoveByName(ctx, ref) })
	} else {
		t.notef("no stalled backend was staged")
	}
	for wait := 100 * time.Microsecond; wait < 100*time.Millisecond; wait *= 2 {
		ctx, cancel := context.WithTimeout(t.ctx, wait)
		_, _ = t.client.List(ctx, named(ref))
		cancel()
	}
	if err := t.remove(ref); err != nil && !isGone(err) {
		t.failf("after cancelled calls, a removal gave %s", answer(err))
	}
	t.wantAbsent(ref, "after cancelled calls and a removal")
}

func (t *trial) cancelStalled(what string, call func(context.Context)) {
	stall, err := t.config.Stall(t.ctx)
	t.check(err, "stall the backend")
	defer func() { t.check(stall.Resume(), "end the stall") }()
	waiting := func() int {
		count, err := stall.Waiting()
		t.check(err, "count the stalled calls")
		return count
	}
	var calling sync.WaitGroup
	defer calling.Wait()
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	calling.Go(func() { call(ctx) })
	t.eventually("a "+what+" reached the stalled backend", func() bool { return waiting() > 0 })
	cancel()
	t.eventually("the plugin gave up a cancelled "+what, func() bool { return waiting() == 0 })
}
