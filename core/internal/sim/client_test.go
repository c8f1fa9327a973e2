//go:build unix

package sim

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/sdk"
)

// Runs compete for the shared names. A stranger has had the old one for an hour.
var sharedNames = []string{"a", "a", "a", "b"}

const oldName = "old"

func isShared(name string) bool { return slices.Contains(sharedNames, name) }

// client is a program with one run.
type client struct {
	*process
	run      *core.Run
	model    *run
	endpoint string
	// gaveUp means that a create of its own has failed, and may have landed.
	gaveUp bool
	// hasLifetime means that its run has a lease or a deadline.
	hasLifetime bool
}

// beClient begins a run, works in it, and leaves it in one of the ways that programs do.
func beClient(parent *run) func(*process) {
	return func(p *process) {
		w, c := p.world, &client{process: p, endpoint: east}
		if w.traits.twin != noTwin {
			c.endpoint = pick(p.dice, east, west)
		}
		options, style := core.BeginOptions{NoParent: true, Backends: []core.Target{c.target()}}, p.dice.IntN(10)
		p.do(func() {
			p.far, p.hidden = style == 0 && parent == nil || parent != nil && parent.client.far, style == 1
		}, "has style", style)
		switch {
		case p.far || style == 2:
			options.Lease = lease
		case style == 3:
			options.Deadline = time.Now().Add(3 * time.Second)
		}
		if parent != nil {
			options.Parent = parent.id
		}
		c.askToKeep(&options)
		closeEngine := p.open(core.ModeSweep)
		if closeEngine == nil {
			return
		}
		defer closeEngine()
		detached := style == 4 && !p.far
		if p.timed("Begin", func() error { return c.begin(options, detached) }) != nil || !p.do(func() { c.model = w.runOf(p); c.model.begun = true }, "has begun") {
			p.do(p.kill, "gives up")
			return
		}
		if c.buildStack(options) {
			for range 1 + p.dice.IntN(5) {
				pick(p.dice, w.actions...)(c)
				time.Sleep(time.Duration(p.dice.IntN(3)) * 200 * time.Millisecond)
			}
		}
		c.leave(detached)
	}
}

func (c *client) begin(options core.BeginOptions, detached bool) (err error) {
	if detached {
		options.Deadline = time.Now().Add(time.Hour)
		var id core.RunID
		if id, err = c.engine.BeginDetached(c.ctx, 0, options); err == nil {
			c.run, err = c.engine.Join(c.ctx, id)
		}
	} else {
		c.run, err = c.engine.Begin(c.ctx, options)
	}
	if err != nil {
		return err
	}
	c.hasLifetime = options.Lease > 0 || !options.Deadline.IsZero()
	return c.run.Capture(c.ctx, c.target())
}

func (c *client) leave(detached bool) {
	w := c.world
	switch way := c.dice.IntN(8); {
	case way == 0 && c.model.lease == 0:
		if c.do(func() { c.sturdy = true; w.lingering = append(w.lingering, c.process); w.working.Done() }, "lingers") {
			<-c.ctx.Done()
		}
	case way < 4:
		c.do(c.kill, "crashes")
	case detached:
		c.do(func() { c.model.called, w.keepsCut = true, true }, "ends")
		_ = c.timed("End", func() error { return second(c.engine.End(c.ctx, c.run.ID(), core.EndOptions{})) })
	default:
		closeRun := c.run.Close
		if c.gaveUp {
			closeRun = c.run.Abort
		}
		c.do(func() { c.model.called, c.model.closingSince = true, time.Now() }, "closes")
		_ = c.timed("Run.Close", func() error { return second(closeRun(c.ctx)) })
	}
}

func second[T any](_ T, err error) error { return err }

func actions() []func(*client) {
	return []func(*client){
		(*client).create, (*client).create, (*client).trackAndMake, (*client).trackAndMake, (*client).trackAndMake,
		(*client).release, (*client).release, (*client).release, (*client).keep, (*client).selectTeam, (*client).makeOwn, (*client).makeOwn,
		(*client).join, (*client).join, (*client).use, (*client).startTree, (*client).startChild, (*client).trackOld, (*client).trackUnmade,
		(*client).trackAnothers, (*client).use, (*client).keep,
	}
}

func (c *client) target() core.Target { return core.Target("sim:" + c.endpoint) }

func (c *client) at(kind sdk.Kind, called string) name {
	return name{c.world.placeOf(c.endpoint), kind, called}
}

func (c *client) sharedName() name {
	return c.at(pick(c.dice, sdk.Sandbox, sdk.Sandbox, sdk.Sandbox, sdk.Network), pick(c.dice, sharedNames...))
}

func (c *client) newName(prefix string) (n name) {
	c.do(func() { n = c.at(sdk.Sandbox, c.world.unique(prefix)) }, "thinks of a name")
	return n
}

func (c *client) selection(n name) core.Selection {
	return core.Selection{Backend: c.target(), Kind: n.kind, Names: []string{n.name}}
}

func (c *client) promise(n name) bool {
	return c.do(func() {
		c.model.names[n] = time.Now()
		delete(c.model.letGo, n)
	}, "holds", n)
}

func (c *client) track(n name) bool {
	c.do(func() { delete(c.model.disowned, n) }, "will track", n)
	asked := time.Now()
	err := c.timed("Track", func() error { return c.run.Track(c.ctx, c.selection(n)) })
	if err == nil && c.world.traits.anchors {
		c.do(func() { c.checkUnanchored(n, asked) }, "has tracked", n)
	}
	return (err == nil || errors.Is(err, core.ErrGone)) && c.promise(n)
}

// make is the program's own create.
func (c *client) make(n name, t *thing) {
	t.Kind, t.Name, t.place, t.maker = n.kind, n.name, n.place, c.model
	if c.send(c.ctx, func() error { return c.world.put(t) }, "make", n) != nil {
		c.gaveUp = true
	}
}

func (c *client) create() {
	n := c.sharedName()
	c.do(func() {
		delete(c.model.disowned, n)
		c.model.creatingSince = time.Now()
	}, "will create", n)
	defer func() { c.model.creatingSince = time.Time{} }()
	if c.timed("Create", func() error {
		return second(c.run.Create(c.ctx, c.target(), sdk.CreateRequest{Kind: n.kind, Name: n.name}))
	}) == nil {
		c.promise(n)
	}
}

func (c *client) trackAndMake() {
	if n := c.sharedName(); c.track(n) {
		c.make(n, &thing{})
	}
}

func (c *client) trackOld() { c.track(c.at(sdk.Sandbox, oldName)) }

func (c *client) trackUnmade() { c.track(c.newName("unmade")) }

// trackAnothers lists what may be another run's by its label alone.
func (c *client) trackAnothers() {
	t, _ := c.choose(func(t *thing) bool { return c.isAnothers(t) && t.Labels[sdk.LabelRun] != "" })
	if t != nil && c.do(func() { c.world.listedByOthers[t] = true }, "wants", t.Ref) && c.track(t.name()) && c.dice.IntN(2) == 0 {
		c.releaseOne(t.name())
	}
}

func (c *client) isAnothers(t *thing) bool {
	return t.maker != nil && t.maker != c.model && !t.maker.isOver() && !isShared(t.Name) && t.excuse == ""
}

func (c *client) letGo(n name) {
	c.do(func() {
		delete(c.model.names, n)
		c.model.letGo[n] = true
	}, "lets go of", n)
}

func (c *client) release() { c.releaseOne(c.sharedName()) }

func (c *client) releaseOne(n name) {
	c.letGo(n)
	ctx, cancel := context.WithTimeout(c.ctx, pick(c.dice, time.Hour, time.Hour, time.Hour, 60*time.Millisecond))
	defer cancel()
	_ = c.timed("Release", func() error { return second(c.run.Release(ctx, c.selection(n))) })
}

func (c *client) keep() {
	w, n := c.world, c.sharedName()
	if c.dice.IntN(3) > 0 {
		n = c.makeCovered("kept", &thing{})
		time.Sleep(time.Duration(c.dice.IntN(3)) * 400 * time.Millisecond) // Another may come to use it.
	}
	c.letGo(n)
	c.do(func() {
		w.everDisowned[n] = true
		for _, t := range w.existing(func(t *thing) bool { return t.name() == n }) {
			t.excuse = "it was disowned"
		}
	}, "will keep", n)
	asked := time.Now()
	if c.timed("Disown", func() error { return second(c.run.Disown(c.ctx, c.selection(n))) }) == nil {
		c.do(func() {
			c.model.disowned[n] = time.Now()
			c.checkUnanchored(n, asked)
			for _, t := range w.existing(func(t *thing) bool { return t.name() == n && !isShared(t.Name) }) {
				t.kept = true
			}
		}, "keeps", n)
	}
}

// makeCovered makes a sandbox with a new name, under the run's label or else tracked.
func (c *client) makeCovered(prefix string, t *thing) name {
	n := c.newName(prefix)
	if c.world.traits.labels && c.dice.IntN(3) > 0 {
		labels := c.run.Labels()
		maps.Copy(labels, t.Labels)
		if t.Labels = labels; c.world.traits.anchors && c.hasLifetime {
			c.makeAnchored(n, t)
			return n
		}
	} else if !c.track(n) {
		return n
	}
	c.make(n, t)
	return n
}

func (c *client) makeOwn() {
	t, prefix := &thing{}, "own"
	switch c.dice.IntN(6) {
	case 0:
		t.Labels = sdk.Labels{sdk.LabelKeep: ""}
	case 1:
		t.writesOutside = true
	case 2:
		n := c.newName("part")
		t.part = &thing{place: n.place, maker: c.model, isPart: true, Resource: sdk.Resource{Ref: sdk.Ref{Kind: sdk.Volume, Name: n.name}}}
	case 3:
		c.do(func() { t.data = c.world.find(c.world.placeOf(c.endpoint), sdk.Ref{Kind: sdk.Volume, Name: oldName}) }, "mounts")
	default:
		prefix = "plain"
	}
	c.makeCovered(prefix, t)
}

func (c *client) selectTeam() {
	labels := sdk.Labels{"team": "t"}
	if c.timed("Track", func() error { return c.run.Track(c.ctx, core.Selection{Backend: c.target(), Labels: labels}) }) == nil {
		c.do(func() { c.model.teams[c.at(sdk.Sandbox, "t")] = time.Now() }, "holds the team")
		c.make(c.newName("teamed"), &thing{Resource: sdk.Resource{Labels: labels}})
	}
}

func anything(*thing) bool { return true }

// choose returns something that exists and is wanted, or nil.
func (c *client) choose(wanted func(*thing) bool) (t *thing, resource sdk.Resource) {
	w := c.world
	c.do(func() {
		if all := w.existing(func(t *thing) bool { return t.place == w.placeOf(c.endpoint) && !t.isPart && wanted(t) }); len(all) > 0 {
			t = all[len(all)-1-w.dice.IntN(min(len(all), 4))]
			t.shared, resource = true, w.resourceOf(t)
		}
	}, "looks around")
	return t, resource
}

// use is a captured command's start or exec. What another run held all the while, this one holds now.
func (c *client) use() { c.useOne() }

func (c *client) useOne() (t *thing) {
	t, resource := c.choose(pick(c.dice, anything, c.isAnothers))
	asked := time.Now()
	if t == nil || c.timed("Use", func() error {
		return c.host.Tell(c.ctx, sdk.CaptureEvent{Step: sdk.WillUse, Resources: []sdk.Resource{resource}})
	}) != nil {
		return nil
	}
	c.do(func() {
		if t.maker == nil || c.world.isExcused(t) {
			return
		}
		if since, held := t.maker.holds(t); held && since.Before(asked) && !t.maker.isExposed(c.process) {
			if c.model.used[t] = time.Now(); t.maker != c.model {
				c.checkUnanchored(t.name(), asked)
			}
		}
	}, "uses", t.Ref)
	return t
}

// join makes a sandbox that needs another resource, with or without capture.
func (c *client) join() {
	var used *thing
	if c.dice.IntN(2) == 0 {
		used = c.useOne()
	} else {
		used, _ = c.choose(anything)
	}
	if used != nil {
		c.makeCovered("guest", &thing{uses: used})
	}
}

// startTree starts processes that go on creating for as long as they run, whatever becomes of the run.
func (c *client) startTree() {
	w, tree, first, later := c.world, c.newName("tree"), c.newName("bytree"), c.newName("bytree")
	c.do(func() { c.model.hasTree = true }, "will start", tree)
	if c.far || c.run.Track(c.ctx, core.Selection{Backend: "process", Names: []string{tree.name}}) != nil || !c.track(first) || !c.track(later) {
		return
	}
	c.do(func() {
		if c.model.isOver() {
			return
		}
		t := &thing{place: local, maker: c.model, Resource: sdk.Resource{Ref: sdk.Ref{Kind: sdk.Sandbox, Name: tree.name}, Labels: c.run.Labels()}}
		must(0, w.put(t))
		for _, n := range []name{first, later} {
			w.after(w.upTo(7*time.Second), func() {
				if t.exists() {
					w.after(w.upTo(latestLanding), func() {
						w.reached["a tree's create"]++
						must(0, w.put(&thing{place: n.place, maker: c.model, Resource: sdk.Resource{Ref: sdk.Ref{Kind: n.kind, Name: n.name}}}))
					})
				}
			})
		}
	}, "starts", tree)
}

func (c *client) startChild() {
	c.do(func() {
		if c.model.parent == nil || c.model.parent.parent == nil {
			c.model.hasChild = true
			c.world.hire("child", beClient(c.model))
		}
	}, "starts a child")
}
