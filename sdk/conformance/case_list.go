package conformance

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin"
)

func listByNames(t *trial) {
	kind := t.mainKind()
	refs := t.fixtures(t.request(kind, "one"), t.request(kind, "two"), t.request(kind, "three"))
	t.wantListed(sdk.Filter{Kind: kind, Names: []string{refs[0].Name, t.name("absent"), refs[1].Name}}, refs[:2]...)
	if id := t.lookUp(refs[2]).ID; id != "" {
		t.wantListed(sdk.Filter{Kind: kind, Names: []string{id}}, refs[2])
	}
	everything := t.list(sdk.Filter{Kind: kind})
	for _, ref := range refs {
		if !holds(everything, ref) {
			t.failf("a listing with no filter lacks %s", ref.Name)
		}
	}
}

func absentIsEmpty(t *trial) {
	for _, kind := range t.description.Kinds {
		ref := sdk.Ref{Kind: kind, Name: t.name("absent")}
		t.wantListed(named(ref))
		if err := t.remove(ref); !isGone(err) {
			t.failf("removing a %s that never existed gave %s, want a gone error", kind, answer(err))
		}
	}
}

func unreachableIsAnError(t *trial) {
	if t.config.Unreachable != "" {
		config := t.config.Plugin
		config.Open.Target = t.config.Unreachable
		client, err := plugin.Launch(t.ctx, config)
		if err == nil {
			_ = client.Close()
			t.failf("opening the unreachable target %q succeeded", config.Open.Target)
		}
	}
	if t.config.Outage == nil {
		t.notef("no outage after opening was staged")
		return
	}
	ref := t.fixture(t.request(t.mainKind(), "cut-off"))
	restore, err := t.config.Outage(t.ctx)
	t.check(err, "start the outage")
	t.cleanup(func() { t.check(restore(), "end the outage") })
	if found, err := t.client.List(t.ctx, named(ref)); err == nil || isGone(err) {
		t.failf("listing during an outage gave %s and %d resources", answer(err), len(found))
	}
	if err := t.client.RemoveByName(t.ctx, ref); err == nil || isGone(err) {
		t.failf("removing during an outage gave %s", answer(err))
	}
}

func stoppedIsListed(t *trial) { t.wantListedIn(sdk.Stopped) }
func pausedIsListed(t *trial)  { t.wantListedIn(sdk.Paused) }

func (t *trial) wantListedIn(state sdk.State) {
	req := t.request(sdk.Sandbox, string(state))
	req.State = state
	ref := t.fixture(req)
	listed := t.lookUp(ref)
	if listed.State != state {
		t.failf("a %s sandbox is listed as %q", state, listed.State)
	}
	if !holds(t.list(sdk.Filter{Kind: sdk.Sandbox}), ref) {
		t.failf("a listing with no filter lacks the %s sandbox", state)
	}
	t.wantRemoved(listed.Ref)
}

func labelFiltersAreExact(t *trial) {
	t.forEachKind(func(kind sdk.Kind) {
		const owner, tier = "reaper-test.owner", "reaper-test.tier"
		value := t.name("a.b")
		labelled := func(suffix string, labels sdk.Labels) sdk.CreateRequest {
			req := t.request(kind, suffix)
			req.Labels = labels
			return req
		}
		both := sdk.Labels{owner: value, tier: value}
		refs := t.fixtures(
			labelled("both", both),
			labelled("one", sdk.Labels{owner: value}),
			labelled("longer-value", sdk.Labels{owner: value + "2", tier: value}),
			labelled("longer-key", sdk.Labels{owner: t.name("axb"), owner + "2": value}),
		)
		t.wantListed(sdk.Filter{Kind: kind, Labels: sdk.Labels{owner: value}}, refs[:2]...)
		t.wantListed(sdk.Filter{Kind: kind, Labels: both}, refs[0])
		t.wantListed(sdk.Filter{Kind: kind, Labels: sdk.Labels{owner: t.name("a")}})
		t.wantListed(sdk.Filter{Kind: kind, Labels: sdk.Labels{owner: value, tier: ""}})
		t.wantListed(sdk.Filter{Kind: kind, Labels: both, Names: []string{refs[1].Name}})
		t.wantLabels(t.lookUp(refs[0]), both, fmt.Sprintf("a %s listed by name", kind))
	})
}

func (t *trial) wantLabels(resource sdk.Resource, want sdk.Labels, what string) {
	if !resource.Labels.Contain(want) {
		t.failf("%s has the labels %q, want %q among them", what, resource.Labels, want)
	}
}

// listedNamesResolve is what lets a user track or release what reaper has printed.
func listedNamesResolve(t *trial) {
	t.forEachKind(func(kind sdk.Kind) {
		listed := t.lookUp(t.fixture(t.request(kind, "resolved"))).Ref
		t.wantRemoved(listed)
		var got []sdk.Ref
		t.check(t.retrying(func() (err error) {
			got, err = t.client.Resolve(t.ctx, []string{listed.Name, cmp.Or(listed.ID, listed.Name)})
			return err
		}), "resolve "+listed.Name)
		if want := []sdk.Ref{{Kind: kind, Name: listed.Name}, listed}; !slices.Equal(got, want) {
			t.failf("the name and the id of a removed resource resolve to %+v, want %+v", got, want)
		}
	})
}
