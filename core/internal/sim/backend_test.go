//go:build unix

package sim

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/reaper/reaper/sdk"
)

// The endpoints. The first two have one identity.
const (
	east  = "east"
	west  = "west"
	local = "local"
)

// thing is a resource, with what the witness knows of it.
type thing struct {
	sdk.Resource
	place string
	// maker is nil for a stranger's.
	maker *run
	// uses breaks if that goes, part came with it, and data is a volume that it writes to.
	uses, part, data *thing
	// shared means that some other run has used it.
	isPart, shared bool
	// kept means that the only run with a claim on it was told that it would stay.
	kept          bool
	writesOutside bool
	keptUntil     time.Time
	// anchored means that it would go with its maker's machine.
	anchored bool
	// excuse says why it may be left at the end.
	excuse string

	removedAt time.Time
	removedBy *process
}

func (t *thing) exists() bool { return t.removedBy == nil }

// placeOf returns the place behind an endpoint.
func (w *world) placeOf(endpoint string) string {
	if endpoint == west && w.traits.twin == alias {
		return east
	}
	return endpoint
}

func (w *world) existing(match func(*thing) bool) []*thing {
	return slices.DeleteFunc(slices.Clone(w.things), func(t *thing) bool { return !t.exists() || !match(t) })
}

func (w *world) find(place string, ref sdk.Ref) *thing {
	found := w.existing(func(t *thing) bool { return t.place == place && t.Kind == ref.Kind && t.Is(cmp.Or(ref.ID, ref.Name)) })
	if len(found) == 0 {
		return nil
	}
	return found[0]
}

func (w *world) usersOf(t *thing) []*thing {
	return slices.DeleteFunc(w.usersEver(t), func(user *thing) bool { return !user.exists() })
}

func (w *world) usersEver(t *thing) (users []*thing) {
	for _, user := range w.things {
		if user.uses == t || user.part == t || user.data == t {
			users = append(users, user)
		}
	}
	return users
}

// put makes a thing, unless its name is taken or what it needs has gone.
func (w *world) put(t *thing) error {
	if w.find(t.place, sdk.Ref{Kind: t.Kind, Name: t.Name}) != nil || t.uses != nil && !t.uses.exists() || t.data != nil && !t.data.exists() {
		return errors.New("it cannot be made")
	}
	if w.traits.ids && t.Kind != sdk.Volume {
		t.ID = w.unique("id")
	}
	if t.Created.IsZero() {
		t.Created = time.Now()
	}
	if !w.traits.labels && t.place != local {
		t.Labels = nil
	}
	w.things = append(w.things, t)
	if t.part != nil {
		t.part.Created = time.Now().Add(time.Hour) // As on engines that give the time of the last write.
		w.things = append(w.things, t.part)
	}
	w.note("  made %s %v %v", t.place, t.Ref, t.Labels)
	w.excuseIfLate(t)
	return nil
}

// send makes a request that lands after a while, even if its sender has gone.
func (p *process) send(ctx context.Context, land func() error, what ...any) error {
	w, answer, sent := p.world, make(chan error, 1), false
	err := p.call(ctx, beforeOrAfter, func() error {
		p.mayChange(what[0])
		sent = true
		w.after(w.upTo(pick(w.dice, 10*time.Millisecond, 100*time.Millisecond, latestLanding)), func() {
			w.note("%s %v lands", p.name, what)
			answer <- land()
		})
		return nil
	}, what...)
	if !sent {
		return err
	}
	select {
	case landed := <-answer:
		return cmp.Or(err, landed)
	case <-ctx.Done():
		return ctx.Err()
	}
}

type backend struct {
	p        *process
	endpoint string
}

func (p *process) openBackend(_ context.Context, request sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
	traits := p.world.traits
	return backend{p, request.Target}, sdk.Description{
		Endpoint: request.Target, Identity: "engine", Kinds: p.world.kinds(), Concurrency: 256, Settle: settle,
		Capabilities: sdk.Capabilities{
			Labels: traits.labels, Create: true, Capture: true, Examine: true, Remove: true, SetDeadline: traits.lifetimes, DeadlineStep: time.Millisecond,
		},
	}, nil
}

func (b backend) place() string { return b.p.world.placeOf(b.endpoint) }

func (backend) Classify(err error) sdk.Verdict { return sdk.Classify(err) }

func (b backend) List(ctx context.Context, filter sdk.Filter) ([]sdk.Resource, error) {
	var all []sdk.Resource
	err := b.p.call(ctx, before, func() error {
		for _, t := range b.p.world.existing(func(t *thing) bool { return t.place == b.place() }) {
			all = append(all, b.p.world.resourceOf(t))
		}
		return nil
	}, "list", b.endpoint, filter)
	if err != nil {
		return nil, err
	}
	return filter.Select(all), nil
}

// resourceOf leaves the users of a sandbox to Examine.
func (w *world) resourceOf(t *thing) sdk.Resource {
	resource := t.Resource
	if resource.Labels = maps.Clone(t.Labels); t.Kind != sdk.Sandbox {
		resource.UsedBy = refsOf(w.usersOf(t)...)
	}
	return resource
}

func refsOf(things ...*thing) (refs []sdk.Ref) {
	for _, t := range things {
		if t != nil {
			refs = append(refs, t.Ref)
		}
	}
	return refs
}

func (b backend) Examine(ctx context.Context, refs []sdk.Ref) ([]sdk.Ties, error) {
	w := b.p.world
	var ties []sdk.Ties
	err := b.p.call(ctx, before, func() error {
		for _, ref := range refs {
			if t := w.find(b.place(), ref); t != nil && t.Kind == sdk.Sandbox {
				ties = append(ties, sdk.Ties{Ref: ref, Parts: refsOf(t.part), UsedBy: refsOf(w.usersOf(t)...), WritesTo: refsOf(t.part, t.data), WritesOutside: t.writesOutside})
			}
		}
		return nil
	}, "examine", b.endpoint, refs)
	if err != nil {
		return nil, err
	}
	return ties, nil
}

func (b backend) Stop(ctx context.Context, request sdk.StopRequest) error {
	return b.p.send(ctx, func() error {
		t := b.p.world.find(b.place(), request.Ref)
		if t == nil {
			return sdk.ErrGone
		}
		t.State = sdk.Stopped
		b.p.world.reached["clean stop"]++
		return nil
	}, "stop", b.endpoint, request.Ref)
}

func (b backend) Create(ctx context.Context, request sdk.CreateRequest) (sdk.Resource, error) {
	t := &thing{place: b.place(), Resource: sdk.Resource{Ref: sdk.Ref{Kind: request.Kind, Name: request.Name}, Labels: request.Labels, Deadline: request.Deadline}}
	var made sdk.Resource
	err := b.p.send(ctx, func() error {
		t.maker = b.p.world.runOf(b.p)
		defer func() { made = t.Resource }()
		return b.p.world.put(t)
	}, "create", b.endpoint, t.Ref)
	if err != nil {
		return sdk.Resource{}, err
	}
	return made, nil
}

func (b backend) Remove(ctx context.Context, request sdk.RemoveRequest) (sdk.Removal, error) {
	return sdk.Removal{}, b.RemoveByName(ctx, request.Ref)
}

func (b backend) RemoveByName(ctx context.Context, ref sdk.Ref) error {
	announced := b.p.announcementsOf(b.endpoint, ref)
	return b.p.send(ctx, func() error { return b.remove(ref, announced) }, "remove", b.endpoint, ref)
}

func (b backend) remove(ref sdk.Ref, announced []*announcement) error {
	t := b.p.world.find(b.place(), ref)
	if t == nil {
		return sdk.ErrGone
	}
	b.p.checkRemoval(t, announced)
	t.removedAt, t.removedBy = time.Now(), b.p
	return nil
}

// SetDeadline deletes nothing: a lease may fairly lapse under faults. The witness checks what is asked.
func (b backend) SetDeadline(ctx context.Context, request sdk.DeadlineRequest) (time.Time, error) {
	if request.Deadline.IsZero() {
		return time.Time{}, b.unanchor(ctx, request.Ref)
	}
	return request.Deadline, b.p.call(ctx, beforeOrAfter, func() error {
		b.p.mayChange("set a deadline")
		t := b.p.world.find(b.place(), request.Ref)
		if t == nil {
			return sdk.ErrGone
		}
		b.p.checkDeadline(t, request.Deadline)
		t.Deadline = request.Deadline
		return nil
	}, "deadline", b.endpoint, request.Ref)
}

func (b backend) Capture(_ context.Context, request sdk.CaptureRequest) (sdk.Capture, error) {
	b.p.host = request.Host
	return sdk.Capture{Stop: func(context.Context) error { return nil }}, nil
}

// trees is the process backend. A tree outlasts its TERM, and is killed only if its remover stays.
type trees struct{ backend }

func (p *process) openTrees(context.Context, sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
	return trees{backend{p, local}}, sdk.Description{Endpoint: local, Concurrency: 256, Capabilities: sdk.Capabilities{Labels: true}}, nil
}

func (t trees) RemoveByName(ctx context.Context, ref sdk.Ref) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(3 * settle):
	}
	announced := t.p.announcementsOf(local, ref)
	return t.p.call(ctx, beforeOrAfter, func() error { return t.remove(ref, announced) }, "kill tree", ref)
}
