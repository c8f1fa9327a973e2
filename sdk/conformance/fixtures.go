package conformance

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin"
)

// mainKind is the kind for cases that need only one.
func (t *trial) mainKind() sdk.Kind { return t.config.Kinds[0] }

// capturedKind is the kind that a captured client makes.
func (t *trial) capturedKind() sdk.Kind {
	if slices.Contains(t.description.Kinds, sdk.Sandbox) {
		return sdk.Sandbox
	}
	return t.mainKind()
}

// forEachKind runs a step for every kind of which fixtures can be made.
func (t *trial) forEachKind(step func(sdk.Kind)) {
	for _, kind := range t.description.Kinds {
		if !slices.Contains(t.config.Kinds, kind) {
			t.notef("no fixture of kind %s was made", kind)
		}
	}
	for _, kind := range t.config.Kinds {
		step(kind)
	}
}

func (t *trial) request(kind sdk.Kind, suffix string) sdk.CreateRequest {
	req := sdk.CreateRequest{Kind: kind, Name: t.name(suffix)}
	if kind == sdk.Sandbox || kind == sdk.Image {
		req.Image, req.Command = t.config.Image, t.config.Command
	}
	return req
}

// fixture makes a resource that goes with the case. Its name is the backend's, not always req's.
func (t *trial) fixture(req sdk.CreateRequest) sdk.Ref {
	var ref sdk.Ref
	var err error
	if t.config.Create != nil {
		err = t.creating(func(ctx context.Context) (err error) {
			ref, err = t.config.Create(ctx, req)
			return err
		})
		t.removeLater(req, ref)
	} else {
		var made sdk.Resource
		made, err = t.create(req)
		ref = made.Ref
	}
	t.check(err, fmt.Sprintf("create %s %s", req.Kind, req.Name))
	t.wantPresent(ref, "after it was created")
	return ref
}

func (t *trial) fixtures(requests ...sdk.CreateRequest) []sdk.Ref {
	refs := make([]sdk.Ref, len(requests))
	steps := make([]func(), len(requests))
	for i, req := range requests {
		steps[i] = func() { refs[i] = t.fixture(req) }
	}
	t.concurrently(steps...)
	return refs
}

// create calls the plugin's own Create.
func (t *trial) create(req sdk.CreateRequest) (made sdk.Resource, err error) {
	err = t.once(func() error {
		return t.creating(func(ctx context.Context) (err error) {
			made, err = t.client.Create(ctx, req)
			return err
		})
	})
	t.removeLater(req, made.Ref)
	return made, err
}

// creating lets a create outlast the case a little: cut short, it could land after the cleanup.
func (t *trial) creating(create func(context.Context) error) error {
	const grace = 10 * time.Second
	if err := t.ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.ctx))
	defer cancel()
	defer context.AfterFunc(t.ctx, func() { time.AfterFunc(min(grace, t.config.Timeout), cancel) })()
	return create(ctx)
}

// removeLater falls back on the requested name, since a create that failed can have landed.
func (t *trial) removeLater(req sdk.CreateRequest, ref sdk.Ref) {
	if ref.Name == "" {
		ref = sdk.Ref{Kind: req.Kind, Name: req.Name}
	}
	t.cleanup(func() {
		if err := t.remove(ref); err != nil && !isGone(err) {
			t.failf("%s %s may be left behind: %v", ref.Kind, ref.Name, err)
		}
	})
}

func (t *trial) remove(ref sdk.Ref) error {
	return t.retrying(func() error { return t.client.RemoveByName(t.ctx, ref) })
}

func (t *trial) wantRemoved(ref sdk.Ref) {
	if err := t.remove(ref); err != nil {
		t.failf("removing %s %s gave %s", ref.Kind, ref.Name, answer(err))
	}
	t.wantAbsent(ref, "after its removal succeeded")
}

func (t *trial) listBy(client *plugin.Client, filter sdk.Filter) (found []sdk.Resource, err error) {
	err = t.retrying(func() (err error) {
		found, err = client.List(t.ctx, filter)
		return err
	})
	return found, err
}

func (t *trial) list(filter sdk.Filter) []sdk.Resource {
	found, err := t.listBy(t.client, filter)
	t.check(err, fmt.Sprintf("list %+v", filter))
	return found
}

// wantListed checks that a filter selects exactly these resources, and returns them.
func (t *trial) wantListed(filter sdk.Filter, want ...sdk.Ref) []sdk.Resource {
	found := t.list(filter)
	var got, wanted []string
	for _, resource := range found {
		got = append(got, string(resource.Kind)+" "+resource.Name)
	}
	for _, ref := range want {
		wanted = append(wanted, string(ref.Kind)+" "+ref.Name)
	}
	slices.Sort(got)
	slices.Sort(wanted)
	if !slices.Equal(got, wanted) {
		t.failf("listing %+v gave %q, want %q", filter, got, wanted)
	}
	return found
}

// lookUp returns a fixture as the plugin lists it.
func (t *trial) lookUp(ref sdk.Ref) sdk.Resource { return t.wantListed(named(ref), ref)[0] }

func named(ref sdk.Ref) sdk.Filter { return sdk.Filter{Kind: ref.Kind, Names: []string{ref.Name}} }

func holds(resources []sdk.Resource, ref sdk.Ref) bool {
	return slices.ContainsFunc(resources, func(r sdk.Resource) bool { return r.Is(ref.Name) })
}

func (t *trial) exists(ref sdk.Ref) bool {
	if t.config.Witness != nil {
		exists, err := t.config.Witness(t.ctx, ref)
		t.check(err, "ask the witness about "+ref.Name)
		return exists
	}
	found, err := t.listBy(t.observer, named(ref))
	t.check(err, "list "+ref.Name)
	return holds(found, ref)
}

func (t *trial) wantPresent(ref sdk.Ref, when string) {
	if !t.exists(ref) {
		t.failf("%s %q is missing %s", ref.Kind, ref.Name, when)
	}
}

func (t *trial) wantAbsent(ref sdk.Ref, when string) {
	if t.exists(ref) {
		t.failf("%s %q is still there %s", ref.Kind, ref.Name, when)
	}
}
