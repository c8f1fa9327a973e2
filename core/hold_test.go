package core_test

import (
	"context"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// idless is a backend that can capture, and whose resources have only names.
type idless struct {
	sdk.Backend
	sdk.Capturer
}

func (b idless) List(ctx context.Context, filter sdk.Filter) ([]sdk.Resource, error) {
	found, err := b.Backend.List(ctx, filter)
	for i := range found {
		found[i].ID = ""
	}
	return found, err
}

func TestANameThatARunHeldIsItsOwnOnceItTracksIt(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	engine := p.openWith(func(options *core.Options) {
		options.Backends = map[string]sdk.Opener{"files": func(ctx context.Context, request sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
			backend, description, err := filebackend.Open(ctx, request)
			description.Capabilities = sdk.Capabilities{Capture: true}
			return idless{Backend: backend}, description, err
		}}
	})
	run, err := engine.Begin(t.Context(), core.BeginOptions{Backends: []core.Target{p.target()}})
	rig.Check(t, err)
	store := ledger.NewFiles(p.cache())
	stored, err := store.Get(t.Context(), run.ID())
	rig.Check(t, err)
	for _, name := range []string{"held", "tracked"} {
		rig.Check(t, store.Add(t.Context(), run.ID(), stored.Records[0], decide.Held.On(sdk.Ref{Kind: sdk.Sandbox, Name: name})))
		p.put(name, nil)
	}
	rig.Check(t, run.Track(t.Context(), p.names("tracked")))
	p.close(run)
	p.expect("held")
}

func TestWhatAnEndedRunHasStillToHandToItsKinStays(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	lingering := core.BeginOptions{Name: "shop", Linger: time.Millisecond}
	first, other := p.begin(lingering, "db"), p.begin(core.BeginOptions{}, "db")
	kin := p.begin(lingering)
	p.put("db", nil)
	// The first has ended, its linger is over, and nobody has reaped it yet.
	_, err := ledger.NewFiles(p.cache()).Update(t.Context(), first.ID(), func(run *ledger.Run) error {
		now := time.Now()
		run.Ended = &ledger.Ending{At: now, Quiet: now, KeptUntil: now, Reason: ledger.Closed, Clean: true}
		return nil
	})
	rig.Check(t, err)
	_, _ = other.Close(t.Context()) // It is left in doubt.
	p.expect("db")
	p.close(first)
	p.expect("db")
	p.close(kin)
	rig.Eventually(t, "the last linger is over", func() bool {
		_, _ = p.open(core.ModeSweep).Sweep(t.Context(), core.SweepOptions{})
		return !p.folder().Has("db")
	})
}
