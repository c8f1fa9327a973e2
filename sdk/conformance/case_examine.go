package conformance

import (
	"slices"
	"time"

	"github.com/reaper/reaper/sdk"
)

func (t *trial) examine(refs ...sdk.Ref) (all []sdk.Ties, err error) {
	err = t.retrying(func() (err error) {
		all, err = t.client.Examine(t.ctx, refs)
		return err
	})
	return all, err
}

// removeAlone calls Remove.
func (t *trial) removeAlone(ref sdk.Ref) error {
	return t.retrying(func() error {
		_, err := t.client.Remove(t.ctx, sdk.RemoveRequest{Ref: ref})
		return err
	})
}

func removerIsExact(t *trial) {
	t.forEachKind(func(kind sdk.Kind) {
		refs := t.fixtures(t.request(kind, "a"), t.request(kind, "a-2"))
		target, neighbour := t.lookUp(refs[0]).Ref, t.lookUp(refs[1]).Ref
		var ties []sdk.Ties
		var err error
		if t.has(examiner) {
			ties, err = t.examine(target)
			t.check(err, "examine "+target.Name)
		}
		t.check(t.removeAlone(target), "remove "+target.Name)
		for _, tied := range ties {
			for _, part := range tied.Parts {
				t.removeLater(sdk.CreateRequest{}, part)
				t.wantPresent(part, "after Remove took the resource that it is a part of")
			}
		}
		t.wantAbsent(target, "after its removal succeeded")
		absent := []sdk.Ref{target, {Kind: kind, Name: target.Name}}
		if target.ID != "" && target.ID != target.Name && target.ID != neighbour.ID {
			absent = append(absent, sdk.Ref{Kind: kind, Name: neighbour.Name, ID: target.ID})
		}
		for _, ref := range absent {
			err := t.removeAlone(ref)
			t.wantPresent(neighbour, "after another was removed")
			if !isGone(err) {
				t.failf("removing the absent %+v gave %s, want a gone error", ref, answer(err))
			}
		}
	})
}

func examineOnlyLooks(t *trial) {
	if !t.has(remover) {
		t.failf("a plugin that declares examine must declare remove too")
	}
	t.forEachKind(func(kind sdk.Kind) {
		made := t.fixtures(t.request(kind, "examined"), t.request(kind, "gone"))
		before := t.lookUp(made[0])
		refs := []sdk.Ref{t.lookUp(made[1]).Ref, before.Ref}
		t.wantRemoved(refs[0])
		all, err := t.examine(refs...)
		t.check(err, "examine two resources, of which one has gone")
		if after := t.lookUp(before.Ref); before.State == sdk.Running && after.State != sdk.Running {
			t.failf("%s %s is %s after it was examined", kind, before.Name, after.State)
		}
		for _, ties := range all {
			if !slices.Contains(refs, ties.Ref) {
				t.failf("Examine gave ties for %+v, which it was not asked about", ties.Ref)
			}
			for _, tied := range slices.Concat(ties.Parts, ties.UsedBy, ties.WritesTo) {
				t.lookUp(tied)
			}
		}
	})
}

func stopStops(t *trial) {
	if !slices.Contains(t.config.Kinds, sdk.Sandbox) {
		t.notef("no sandbox was made, so nothing was stopped")
		return
	}
	refs := t.fixtures(t.request(sdk.Sandbox, "a"), t.request(sdk.Sandbox, "a-2"))
	target, neighbour := t.lookUp(refs[0]).Ref, t.lookUp(refs[1])
	stop := func(what string) {
		if err := t.retrying(func() error { return t.client.Stop(t.ctx, sdk.StopRequest{Ref: target, Timeout: time.Second}) }); err != nil {
			t.failf("stopping %s sandbox gave %s, want success", what, answer(err))
		}
	}
	stop("a running")
	if slices.ContainsFunc(t.list(named(target)), func(r sdk.Resource) bool { return r.State == sdk.Running }) {
		t.failf("sandbox %s is still running after its stop succeeded", target.Name)
	}
	stop("a stopped")
	if err := t.remove(target); err != nil && !isGone(err) {
		t.failf("removing a stopped sandbox gave %s", answer(err))
	}
	stop("an absent")
	if after := t.lookUp(neighbour.Ref); neighbour.State == sdk.Running && after.State != sdk.Running {
		t.failf("sandbox %s is %s after another was stopped", neighbour.Name, after.State)
	}
}
