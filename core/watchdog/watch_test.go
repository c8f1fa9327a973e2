//go:build unix

package watchdog

import (
	"context"
	"errors"
	"os/exec"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
	"github.com/reaper/reaper/core/sweep"
	"github.com/reaper/reaper/internal/test/rig"
)

var errOutage = errors.New("the ledger is out of reach")

// patchy is a ledger that fails its first Get and every listing.
type patchy struct {
	ledger.Store
	gets, listings, renewals atomic.Int32
}

func (p *patchy) Get(ctx context.Context, id ledger.RunID) (ledger.Run, error) {
	if p.gets.Add(1) == 1 {
		return ledger.Run{}, errOutage
	}
	return p.Store.Get(ctx, id)
}

func (p *patchy) Runs(context.Context, ledger.Query) ([]ledger.Run, error) {
	p.listings.Add(1)
	return nil, errOutage
}

func (p *patchy) Renew(ctx context.Context, id ledger.RunID) error {
	p.renewals.Add(1)
	return p.Store.Renew(ctx, id)
}

func TestAWatchdogRenewsThroughAnOutageUntilTheOwnerDies(t *testing.T) {
	process := exec.CommandContext(t.Context(), "sleep", "600")
	rig.Check(t, process.Start())
	owner, err := liveness.Identify(process.Process.Pid)
	rig.Check(t, err)
	probe, err := liveness.NewProbe()
	rig.Check(t, err)
	store := &patchy{Store: ledger.NewFiles(rig.TempDir(t))}
	rig.Check(t, store.Create(t.Context(), ledger.Run{Version: ledger.FormatVersion, ID: "r1", Began: time.Now(), Host: probe.Host, Owner: owner, Lease: time.Second}))

	w := newWatch(&sweep.Sweeper{Store: store, Probe: probe, Logger: hclog.NewNullLogger()}, Config{Run: "r1"})
	w.doubtLimit = ledgerPoll / 2
	var exited atomic.Bool
	go func() {
		w.follow(t.Context(), "r1")
		exited.Store(true)
	}()
	rig.Eventually(t, "the outage has outlasted the limit", func() bool {
		return exited.Load() || store.listings.Load() > 2 && store.renewals.Load() > 0
	})
	if exited.Load() {
		t.Fatal("the watchdog has left a live run")
	}
	_, _ = process.Process.Kill(), process.Wait()
	rig.Eventually(t, "the watchdog has exited", exited.Load)
}

// readOnly is a ledger that refuses writes until a time.
type readOnly struct {
	ledger.Store
	until time.Time
	tries atomic.Int32
}

func (r *readOnly) Update(ctx context.Context, id ledger.RunID, change func(*ledger.Run) error) (ledger.Run, error) {
	if r.tries.Add(1); time.Now().Before(r.until) {
		return ledger.Run{}, errOutage
	}
	return r.Store.Update(ctx, id, change)
}

func TestAWatchdogSitsOutAnOutageForAnHourWithFewTries(t *testing.T) {
	probe, err := liveness.NewProbe()
	rig.Check(t, err)
	for outage, wantMark := range map[time.Duration]bool{59 * time.Minute: true, 2 * time.Hour: false} {
		dir := rig.TempDir(t)
		synctest.Test(t, func(t *testing.T) {
			store := &readOnly{Store: ledger.NewFiles(dir), until: time.Now().Add(outage)}
			run := ledger.Run{Version: ledger.FormatVersion, ID: "r1", Began: time.Now(), Deadline: time.Now(), Records: []ledger.Record{{Backend: "none"}}}
			rig.Check(t, store.Create(t.Context(), run))
			newWatch(&sweep.Sweeper{Store: store, Probe: probe, Logger: hclog.NewNullLogger()}, Config{Run: run.ID}).run(t.Context())
			run, err := store.Get(t.Context(), run.ID)
			if err != nil || (run.Ended != nil) != wantMark || store.tries.Load() > 1000 {
				t.Errorf("after an outage of %s and %d tries, the mark is %+v: %v", outage, store.tries.Load(), run.Ended, err)
			}
		})
	}
}
