package capture

import (
	"cmp"
	"slices"
	"sync"

	"github.com/containerd/errdefs"
	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/sdk"
)

// The talk with the host runs under the endpoint's context, since several clients may wait for one answer.

// holdError is a failure to tell the host what a request needs, after which it must not go on.
type holdError struct{ error }

// owns reports whether labels name this run.
func (p *proxy) owns(labels sdk.Labels) bool {
	return labels[sdk.LabelRun] != "" && labels[sdk.LabelRun] == p.request.Labels[sdk.LabelRun]
}

// holdNamed holds resources under the names that a client gave, and returns those that are absent.
func (p *proxy) holdNamed(named []sdk.Ref) (absent []sdk.Ref, err error) {
	// A whole id needs no lookup, once it is known.
	named = slices.DeleteFunc(named, func(ref sdk.Ref) bool { return p.told.has(identity{kind: ref.Kind, id: ref.Name}) })
	named = slices.Compact(named)
	found := make([]sdk.Resource, len(named))
	var lookups errgroup.Group
	for i, ref := range named {
		lookups.Go(func() error {
			resource, err := p.engine.Peek(p.alive, ref.Kind, ref.Name)
			if err == nil {
				found[i] = resource
			} else if errdefs.IsNotFound(err) || errdefs.IsInvalidArgument(err) {
				return nil // The engine has its own words for this.
			}
			return err
		})
	}
	if err := lookups.Wait(); err != nil {
		return nil, holdError{err}
	}
	names := map[sdk.Kind][]string{}
	for i, resource := range found {
		if named[i].Kind == sdk.Sandbox {
			p.leavings.meet(named[i].Name, resource, p.owns(resource.Labels))
		}
		switch {
		case resource.Name == "":
			absent = append(absent, named[i])
		case p.owns(resource.Labels):
			p.told.skip(identify(resource))
		case !p.told.has(identify(resource)):
			names[resource.Kind] = append(names[resource.Kind], cmp.Or(resource.ID, resource.Name))
		}
	}
	var filters []sdk.Filter
	for kind, names := range names {
		filters = append(filters, sdk.Filter{Kind: kind, Names: names})
	}
	return absent, p.hold(filters)
}

// hold tells the host of what the filters select, less what is the run's or has been told.
func (p *proxy) hold(filters []sdk.Filter) error {
	var used []sdk.Resource
	for _, filter := range filters {
		found, err := p.engine.Backend.List(p.alive, filter)
		if err != nil {
			return holdError{err}
		}
		used = append(used, slices.DeleteFunc(found, func(r sdk.Resource) bool { return p.owns(r.Labels) })...)
	}
	for _, resource := range used {
		p.leavings.meet(resource.ID, resource, false)
	}
	err := p.told.once(used, func(untold []sdk.Resource) error {
		return p.request.Host.Tell(p.alive, sdk.CaptureEvent{Step: sdk.WillUse, Resources: untold})
	})
	if err != nil {
		return holdError{err}
	}
	return nil
}

// awaitRemovals returns once no removal of the names is under way.
func (p *proxy) awaitRemovals(refs []sdk.Ref) error {
	event := sdk.CaptureEvent{Step: sdk.WillCreate}
	for _, ref := range refs {
		if ref.Name != "" {
			event.Resources = append(event.Resources, sdk.Resource{Ref: ref})
		}
	}
	if len(event.Resources) == 0 {
		return nil
	}
	if err := p.request.Host.Tell(p.alive, event); err != nil {
		return holdError{err}
	}
	return nil
}

// identity tells a resource from a later one of the same name. A volume has no id, so its name and
// its run stand in.
type identity struct {
	kind          sdk.Kind
	id, name, run string
}

func identify(r sdk.Resource) identity {
	if r.ID == "" {
		return identity{kind: r.Kind, name: r.Name, run: r.Labels[sdk.LabelRun]}
	}
	return identity{kind: r.Kind, id: r.ID}
}

// told is the set of resources of which the host needs to hear no more.
type told struct {
	settled sync.Map // Its keys are identities.

	mu      sync.Mutex
	telling map[identity]*telling
}

type telling struct {
	done chan struct{}
	err  error
}

func (t *told) has(id identity) bool {
	_, settled := t.settled.Load(id)
	return settled
}

func (t *told) skip(id identity) { t.settled.Store(id, nil) }

// once calls tell with the resources that nobody has told of, and waits for those that somebody is
// telling of. After a failure, the next request tries again.
func (t *told) once(resources []sdk.Resource, tell func([]sdk.Resource) error) error {
	mine := &telling{done: make(chan struct{})}
	untold, others := t.claim(resources, mine)
	if len(untold) > 0 {
		mine.err = tell(untold)
	}
	t.mu.Lock()
	for _, r := range untold {
		if delete(t.telling, identify(r)); mine.err == nil {
			t.skip(identify(r))
		}
	}
	t.mu.Unlock()
	close(mine.done)
	for _, other := range append(others, mine) {
		if <-other.done; other.err != nil {
			return other.err
		}
	}
	return nil
}

func (t *told) claim(resources []sdk.Resource, mine *telling) (untold []sdk.Resource, others []*telling) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.telling == nil {
		t.telling = map[identity]*telling{}
	}
	for _, r := range resources {
		if other := t.telling[identify(r)]; other != nil {
			others = append(others, other)
		} else if !t.has(identify(r)) {
			t.telling[identify(r)], untold = mine, append(untold, r)
		}
	}
	return untold, others
}
