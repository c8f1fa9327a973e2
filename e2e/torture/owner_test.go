//go:build linux

package torture

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/sdk"
)

const (
	ownerVariable = "REAPER_TEST_TORTURE_OWNER"
	mostHeld      = 5
)

// brief is what an owner is told.
type brief struct {
	Arena  arena
	Reaper string
	Seed   uint64
	Number int
	// Held gets a file for each resource that the owner depends on, and Steps a byte for each step.
	Held, Steps string
}

// The bytes in the Steps file.
const (
	created  = 'c'
	shared   = 's'
	released = 'r'
	closed   = 'x'
)

type owner struct {
	brief
	ground
	dice *rand.Rand
	run  *core.Run
	held []string
	made int
}

// own tracks, creates, shares and releases until it is killed.
func own() {
	var o owner
	must(json.Unmarshal([]byte(os.Getenv(ownerVariable)), &o.brief))
	ctx := context.Background()
	engine, err := core.Open(ctx, core.Options{Program: o.Reaper})
	must(err)
	o.ground, err = o.Arena.ground()
	must(err)
	for o.dice = rand.New(rand.NewPCG(o.Seed, uint64(o.Number))); ; time.Sleep(time.Duration(o.dice.IntN(40)) * time.Millisecond) {
		switch roll := o.dice.IntN(20); {
		case o.run == nil:
			o.run, _ = engine.Begin(ctx, core.BeginOptions{Backends: []core.Target{o.Arena.Target}}) // Its plugin may be killed.
		case roll == 0:
			o.close(ctx)
		case len(o.held) == mostHeld, len(o.held) > 0 && roll < 6:
			o.release(ctx)
		case roll < 9:
			o.share(ctx)
		default:
			o.make(ctx)
		}
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func (o *owner) named(name string) core.Selection {
	return core.Selection{Backend: o.Arena.Target, Names: []string{name}}
}

func (o *owner) make(ctx context.Context) {
	o.made++
	name := fmt.Sprintf("box-%d-%d", o.Number, o.made)
	var labels sdk.Labels
	how := o.dice.IntN(3) // By name, by label, or both.
	if how > 0 {
		labels = o.run.Labels()
	}
	if how == 1 || o.run.Track(ctx, o.named(name)) == nil {
		must(o.create(name, labels))
		o.hold(name, created)
	}
}

// share comes to depend on any resource, even one that is about to be reaped.
func (o *owner) share(ctx context.Context) {
	names, err := o.all()
	must(err)
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(o.held, name) })
	if len(names) == 0 {
		return
	}
	selection := o.named(names[o.dice.IntN(len(names))])
	if selection.Adopt = true; o.run.Track(ctx, selection) == nil && o.exists(selection.Names[0]) {
		o.hold(selection.Names[0], shared)
	}
}

func (o *owner) release(ctx context.Context) {
	name := o.held[0]
	o.letGo()
	if _, err := o.run.Release(ctx, o.named(name)); err == nil {
		o.step(released)
	}
}

func (o *owner) close(ctx context.Context) {
	for len(o.held) > 0 {
		o.letGo()
	}
	_, _ = o.run.Close(ctx) // What fails is left to the others.
	o.run = nil
	o.step(closed)
}

func (o *owner) hold(name string, step byte) {
	must(os.WriteFile(filepath.Join(o.Held, name), nil, 0o600))
	o.held = append(o.held, name)
	o.step(step)
}

// letGo leaves the file of a resource that has been taken, for the witness to find.
func (o *owner) letGo() {
	if o.exists(o.held[0]) {
		must(os.Remove(filepath.Join(o.Held, o.held[0])))
	}
	o.held = o.held[1:]
}

func (o *owner) exists(name string) bool {
	exists, err := o.has(name)
	must(err)
	return exists
}

func (o *owner) step(kind byte) {
	steps, err := os.OpenFile(o.Steps, os.O_WRONLY|os.O_APPEND, 0)
	must(err)
	defer steps.Close()
	_, err = steps.Write([]byte{kind})
	must(err)
}
