package sweep

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// mute is a backend that never answers.
type mute struct{ sdk.Backend }

func (mute) List(ctx context.Context, _ sdk.Filter) ([]sdk.Resource, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func (mute) Classify(err error) sdk.Verdict { return sdk.Classify(err) }

func TestARunWhoseBackendHangsIsPutOffAndThenTriedAgain(t *testing.T) {
	dir := rig.TempDir(t)
	probe, err := liveness.NewProbe()
	rig.Check(t, err)
	synctest.Test(t, func(t *testing.T) {
		var opened atomic.Int32
		open := func(context.Context, sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
			opened.Add(1)
			return mute{}, sdk.Description{Capabilities: sdk.Capabilities{Labels: true}}, nil
		}
		s := &Sweeper{Store: ledger.NewFiles(dir), Probe: probe, Logger: hclog.NewNullLogger()}
		s.Catalog = dispatch.Catalog{InProcess: map[string]sdk.Opener{"mute": open}, CacheDir: dir, CallTimeout: time.Minute}
		rig.Check(t, s.Store.Create(t.Context(), ledger.Run{
			Version: ledger.FormatVersion, ID: "r", Began: time.Now(), Deadline: time.Now(), Records: []ledger.Record{{Backend: "mute"}},
		}))
		stalled := make(chan struct{})
		go func() { _ = s.StartUp(t.Context(), StartUp{Stalled: func() { close(stalled) }}) }()
		began := time.Now()
		<-stalled
		rig.Check(t, s.StartUp(t.Context(), StartUp{}))
		if took := time.Since(began); took != stall || opened.Load() != 1 {
			t.Errorf("two sweeps took %s, and opened the backend %d times", took, opened.Load())
		}
		time.Sleep(putOffFactor * stall)
		rig.Check(t, s.StartUp(t.Context(), StartUp{}))
		if opened.Load() != 2 {
			t.Errorf("it was opened %d times", opened.Load())
		}
	})
}
