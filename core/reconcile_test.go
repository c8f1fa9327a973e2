package core_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// scopeOf makes old sandboxes within a scope, and returns options that bind some names.
func (p place) scopeOf(existing []string, bound ...string) core.ReconcileOptions {
	scope := sdk.Labels{"env": "prod"}
	for _, name := range existing {
		p.putAt(name, scope, time.Now().Add(-time.Hour))
	}
	return core.ReconcileOptions{Backend: p.target(), Labels: scope, Bound: func(context.Context, []sdk.Resource) ([]string, error) { return bound, nil }}
}

func TestReconcileKeepsWhatTheCallbackNames(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	options := p.scopeOf([]string{"by-name", "by-id", "orphan"})
	p.put("young", options.Labels)
	options.Bound = func(_ context.Context, listed []sdk.Resource) ([]string, error) {
		byID := listed[slices.IndexFunc(listed, func(r sdk.Resource) bool { return r.Name == "by-id" })]
		return []string{" BY-NAME\r\n", strings.ToUpper(byID.ID), "", "orphan-2"}, nil
	}
	engine := p.open(core.ModeSweep)
	_, err := engine.Reconcile(t.Context(), options)
	rig.Check(t, err)
	p.expect("by-name", "by-id", "young")

	options.Grace = core.NoGrace
	_, err = engine.Reconcile(t.Context(), options)
	rig.Check(t, err)
	p.expect("by-name", "by-id")
}

func TestReconcileSeesARunThatBeginsAfterTheListing(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	options := p.scopeOf([]string{"bound", "tracked", "orphan"})
	options.Bound = func(context.Context, []sdk.Resource) ([]string, error) {
		p.begin(core.BeginOptions{}, "tracked")
		return []string{"bound"}, nil
	}
	_, err := p.open(core.ModeSweep).Reconcile(t.Context(), options)
	rig.Check(t, err)
	p.expect("bound", "tracked")
}

func TestAnEmptyListAmongSeveralMattersOnlyIfSomethingWouldGo(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	engine := p.open(core.ModeSweep)
	options := p.scopeOf([]string{"east", "west"}, "east")
	options.BoundLists = []core.BoundList{{Read: p.scopeOf(nil, "west").Bound}, {Name: "north", Read: p.scopeOf(nil).Bound}}
	if result, err := engine.Reconcile(t.Context(), options); err != nil || result.DryRun || len(result.Resources) != 2 {
		t.Errorf("with all bound: %+v, %v", result, err)
	}
	p.scopeOf([]string{"orphan"})
	if plan, err := engine.Reconcile(t.Context(), options); !errors.Is(err, core.ErrUnmatched) || !strings.HasPrefix(err.Error(), "north: ") || len(plan.Resources) != 3 {
		t.Errorf("with an orphan: %+v, %v", plan, err)
	}
	p.expect("east", "west", "orphan")
	options.BoundLists = options.BoundLists[:1]
	_, err := engine.Reconcile(t.Context(), options)
	rig.Check(t, err)
	p.expect("east", "west")
}

func TestReconcileRemovesNothingInDoubt(t *testing.T) {
	t.Parallel()
	errRedis := errors.New("connection refused")
	for name, c := range map[string]struct {
		want   error
		change func(place, *core.ReconcileOptions)
	}{
		"no scope":       {core.ErrInvalid, func(_ place, o *core.ReconcileOptions) { o.Labels = nil }},
		"nameless label": {core.ErrInvalid, func(_ place, o *core.ReconcileOptions) { o.Labels = sdk.Labels{"": ""} }},
		"no rule":        {core.ErrInvalid, func(_ place, o *core.ReconcileOptions) { o.Bound = nil }},
		"two rules":      {core.ErrInvalid, func(_ place, o *core.ReconcileOptions) { o.Expired = true }},
		"negative grace": {core.ErrInvalid, func(_ place, o *core.ReconcileOptions) { o.Grace = -time.Minute }},
		"too many":       {core.ErrTooMany, func(_ place, o *core.ReconcileOptions) { o.MaxRemove = new(1) }},
		"no match":       {core.ErrUnmatched, func(p place, o *core.ReconcileOptions) { *o = p.scopeOf(nil, "z") }},
		"one list of two": {core.ErrUnmatched, func(p place, o *core.ReconcileOptions) {
			o.BoundLists = []core.BoundList{{Name: "west", Read: p.scopeOf(nil).Bound}}
		}},
		"list with no reader": {core.ErrInvalid, func(_ place, o *core.ReconcileOptions) { o.BoundLists = []core.BoundList{{}} }},
		"no labels":           {errors.ErrUnsupported, func(p place, _ *core.ReconcileOptions) { p.faults(filebackend.Faults{NoLabels: true}) }},
		"callback fails": {errRedis, func(_ place, o *core.ReconcileOptions) {
			o.Bound = func(context.Context, []sdk.Resource) ([]string, error) { return []string{"a"}, errRedis }
		}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlace(t)
			options := p.scopeOf([]string{"a", "b", "c"}, "a")
			c.change(p, &options)
			result, err := p.open(core.ModeSweep).Reconcile(t.Context(), options)
			if !errors.Is(err, c.want) || len(result.Resources) > 0 && !result.DryRun {
				t.Errorf("got %+v, %v; want %v", result, err, c.want)
			}
			p.expect("a", "b", "c")
		})
	}
}
