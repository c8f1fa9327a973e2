package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reaper/reaper/sdk"
)

func removalRemoves(t *trial) {
	t.forEachKind(func(kind sdk.Kind) {
		refs := t.fixtures(t.request(kind, "by-name"), t.request(kind, "as-listed"))
		t.wantRemoved(sdk.Ref{Kind: kind, Name: refs[0].Name})
		t.wantPresent(refs[1], "after another was removed")
		t.wantRemoved(t.lookUp(refs[1]).Ref)
		t.wantListed(sdk.Filter{Kind: kind, Names: []string{refs[0].Name, refs[1].Name}})
	})
}

func neighboursStay(t *trial) {
	t.forEachKind(func(kind sdk.Kind) {
		target, inside := t.request(kind, "a.b"), t.request(kind, "in-"+t.name("a.b"))
		refs := t.fixtures(target, inside, t.request(kind, "a.b-2"), t.request(kind, "a"), t.request(kind, "axb"))
		if refs[0].Name != target.Name {
			t.notef("the backend names each %s itself, so the neighbours were not lookalikes", kind)
		}
		t.lookUp(refs[0])
		t.wantRemoved(sdk.Ref{Kind: kind, Name: refs[0].Name})
		for _, neighbour := range refs[1:] {
			t.wantPresent(neighbour, "after "+refs[0].Name+" was removed")
		}
	})
}

// lookalikesMatchNothing tries absent names that resemble a bystander's name or id.
func lookalikesMatchNothing(t *trial) {
	t.forEachKind(func(kind sdk.Kind) {
		bystander := t.lookUp(t.fixture(t.request(kind, "bystander"))).Ref
		name, id := bystander.Name, bystander.ID
		// Part of a short name could be the whole of somebody else's.
		const distinctive = 12
		var lookalikes []string
		if len(name) >= distinctive {
			most := name[:len(name)-1]
			lookalikes = []string{most, name[1:], most + ".", most + "?", most + "*", most + ".*", most + "%", "^" + name + "$"}
		} else {
			t.notef("the name %q is too short to try its parts safely", name)
		}
		if len(id) > distinctive {
			lookalikes = append(lookalikes, id[:distinctive], id[:len(id)-1])
		}
		t.wantNoMatch(bystander, append(lookalikes, name+"x", strings.ToUpper(name)))
	})
}

// wantNoMatch checks that no name lists or removes anything. A backend may refuse a name that it
// could never have, but must not claim to have removed it.
func (t *trial) wantNoMatch(bystander sdk.Ref, names []string) {
	for _, name := range slices.DeleteFunc(names, bystander.Is) {
		ref := sdk.Ref{Kind: bystander.Kind, Name: name}
		if found, _ := t.listBy(t.client, named(ref)); len(found) > 0 {
			t.failf("listing the absent name %q gave %q", name, found[0].Name)
		}
		err := t.remove(ref)
		t.wantPresent(bystander, fmt.Sprintf("after %q was removed", name))
		if err == nil {
			t.failf("removing the absent name %q gave success, want a gone error", name)
		}
	}
}

func hostileNamesAreData(t *trial) {
	dir, err := os.MkdirTemp("", "reaper-test-")
	t.check(err, "make a folder for the canary")
	t.cleanup(func() { _ = os.RemoveAll(dir) })
	canary := filepath.Join(dir, "canary")
	defer func() {
		if _, err := os.Stat(canary); err == nil {
			t.failf("a name reached a shell: the canary file was made")
		}
	}()
	bystander := t.fixture(t.request(t.mainKind(), "bystander"))
	name, touch := bystander.Name, "echo >"+canary
	t.wantNoMatch(bystander, []string{
		t.stem + ";" + touch, t.stem + "$(" + touch + ")", t.stem + "`" + touch + "`", t.stem + "&" + touch,
		t.stem + "';" + touch + ";'", t.stem + `";` + touch + `;"`, t.stem + "\n" + touch,
		"--help", t.stem + " " + name, t.stem + "," + name,
		t.stem + "/../" + name, "./" + name, name + "/", name + "?x=1", name + "#x",
		fmt.Sprintf("%%%02x%s", name[0], name[1:]),
	})
}

func idWins(t *trial) {
	req := t.request(t.mainKind(), "namesake")
	earlier := t.lookUp(t.fixture(req)).Ref
	if earlier.ID == "" || earlier.ID == earlier.Name {
		t.notef("the backend lists no ids apart from names")
		return
	}
	t.wantRemoved(earlier)
	later := t.lookUp(t.fixture(req)).Ref
	if later.ID == earlier.ID {
		t.failf("a new resource has the id %q of a removed one; leave the id empty if there is none", later.ID)
	}
	err := t.remove(sdk.Ref{Kind: later.Kind, Name: later.Name, ID: earlier.ID})
	t.wantPresent(later, "after a namesake with another id was removed")
	if !isGone(err) {
		t.failf("removing by an id that is gone gave %s, want a gone error", answer(err))
	}
}

func removeTwice(t *trial) {
	ref := t.fixture(t.request(t.mainKind(), "twice"))
	t.wantRemoved(ref)
	if err := t.remove(ref); !isGone(err) {
		t.failf("the second removal gave %s, want a gone error", answer(err))
	}
}

func removeConcurrently(t *trial) {
	ref := t.fixture(t.request(t.mainKind(), "raced"))
	race := func() {
		err := t.remove(ref)
		if err != nil && !isGone(err) {
			t.failf("one of several removals at once gave %s", answer(err))
		}
		t.wantAbsent(ref, "after one of several removals at once gave "+answer(err))
	}
	t.concurrently(race, race, race, race)
}

// unknownErrorIsPermanent uses the one error that any backend can be made to meet.
func unknownErrorIsPermanent(t *trial) {
	ref := t.fixture(t.request(t.mainKind(), "of-another-kind"))
	unknown := sdk.Ref{Kind: "no-such-kind", Name: ref.Name}
	err := t.once(func() error { return t.client.RemoveByName(t.ctx, unknown) })
	t.wantPresent(ref, "after a namesake of an unknown kind was removed")
	if err == nil || sdk.Classify(err).Class != sdk.Permanent {
		t.failf("removing a resource of an unknown kind gave %s, want a permanent error", answer(err))
	}
}
