package core_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/hosted"
	"github.com/reaper/reaper/internal/test/rig"
	remoteapi "github.com/reaper/reaper/plugins/remote-api"
	"github.com/reaper/reaper/sdk"
)

// hostedRun is a run at a provider's double. Its test cannot be parallel.
type hostedRun struct {
	*core.Run
	*hosted.Server
	t      *testing.T
	engine *core.Engine
}

func beginHosted(t *testing.T, server *hosted.Server, options core.BeginOptions, changes ...func(*core.Options)) hostedRun {
	server.Setenv(t)
	t.Setenv("REAPER_REMOTE_API_SETTLE", "0s")
	setup := newPlace(t).options(core.ModeSweep)
	setup.Backends = map[string]sdk.Opener{"remote-api": remoteapi.Open}
	for _, change := range changes {
		change(&setup)
	}
	engine, err := core.Open(t.Context(), setup)
	rig.Check(t, err)
	t.Cleanup(func() { _ = engine.Close(context.Background()) })
	run, err := engine.Begin(t.Context(), options)
	rig.Check(t, err)
	return hostedRun{run, server, t, engine}
}

func (h hostedRun) try(request sdk.CreateRequest) (core.Created, error) {
	return h.Create(h.t.Context(), core.Target(h.Backend()), request)
}

func (h hostedRun) create(request sdk.CreateRequest) (core.Created, hosted.Box) {
	h.t.Helper()
	created, err := h.try(request)
	rig.Check(h.t, err)
	box, _ := h.Get(created.ID)
	return created, box
}

func (h hostedRun) closeAndExpect(want ...hosted.Box) {
	h.t.Helper()
	_, err := h.Close(h.t.Context())
	rig.Check(h.t, err)
	h.Expect(h.t, want...)
}

func TestCreateGivesTheProviderTheEarliestDeadline(t *testing.T) {
	in := func(d time.Duration) time.Time {
		if d == 0 {
			return time.Time{}
		}
		return time.Now().Add(d)
	}
	for name, c := range map[string]struct{ own, run, lease, want, label time.Duration }{
		"its own":      {own: 10 * time.Minute, run: time.Hour, want: 10 * time.Minute, label: 10 * time.Minute},
		"the run's":    {own: 5 * time.Hour, run: 3 * time.Hour, want: 3 * time.Hour, label: 3 * time.Hour},
		"the lease's":  {run: time.Hour, lease: 2 * time.Minute, want: 2 * time.Minute, label: time.Hour},
		"a lease only": {lease: 30 * time.Minute, want: 30 * time.Minute},
		"a long lease": {run: 10 * time.Minute, lease: time.Hour, want: 10 * time.Minute, label: 10 * time.Minute},
	} {
		for _, start := range []func(testing.TB) *hosted.Server{hosted.E2B, hosted.Daytona} {
			t.Run(name, func(t *testing.T) {
				run := beginHosted(t, start(t), core.BeginOptions{Deadline: in(c.run), Lease: c.lease})
				asked := sdk.Labels{"app": "a", sdk.LabelRun: "another"}
				created, box := run.create(sdk.CreateRequest{Labels: asked, Deadline: in(c.own)})
				if short := c.want - time.Until(box.Deadline); short < 0 || short > 90*time.Second || box.AutoPause || created.Warning != nil {
					t.Errorf("%s made %+v, and warned of %v; want %s", run.Target, box, created.Warning, c.want)
				}
				label, _ := strconv.ParseInt(box.Labels[sdk.LabelDeadline], 10, 64)
				if (label == 0) != (c.label == 0) || label != 0 && time.Unix(label, 0).Sub(in(c.label)).Abs() > time.Minute {
					t.Errorf("the deadline label is %d, want %s from now", label, c.label)
				}
				if box.Labels["app"] != "a" || box.Labels[sdk.LabelRun] != string(run.ID()) || asked[sdk.LabelRun] != "another" {
					t.Errorf("the box has %v, and the request now %v", box.Labels, asked)
				}
				run.closeAndExpect()
			})
		}
	}
}

func TestALeaseOfWholeMinutesLosesNoneToRounding(t *testing.T) {
	run := beginHosted(t, hosted.Daytona(t), core.BeginOptions{Lease: 2 * time.Minute})
	if _, box := run.create(sdk.CreateRequest{}); box.Deadline.Sub(box.Created).Round(time.Minute) != 2*time.Minute {
		t.Errorf("made %+v", box)
	}
}

// outage is a ledger that can be put out of reach.
type outage struct {
	ledger.Store
	down atomic.Bool
}

func (o *outage) Get(ctx context.Context, id ledger.RunID) (ledger.Run, error) {
	if o.down.Load() {
		<-ctx.Done()
		return ledger.Run{}, ctx.Err()
	}
	return o.Store.Get(ctx, id)
}

func TestALeaseOutlastsALedgerThatIsOutOfReach(t *testing.T) {
	store := &outage{}
	run := beginHosted(t, hosted.E2B(t), core.BeginOptions{Lease: time.Second}, func(options *core.Options) {
		store.Store, options.Ledger = ledger.NewFiles(options.CacheDir), "outage:"
		options.OpenLedger = func(context.Context, string, string) (ledger.Store, error) { return store, nil }
	})
	run.SetQuirks(hosted.Quirks{HoldTimers: true})
	awaitPushes := func(box hosted.Box) {
		want := len(run.Calls("POST /sandboxes/"+box.ID)) + 3
		rig.Eventually(t, "the lease is renewed", func() bool { return len(run.Calls("POST /sandboxes/"+box.ID)) >= want })
	}
	tracked := run.Add(hosted.Box{})
	rig.Check(t, run.Track(t.Context(), core.Selection{Backend: core.Target(run.Backend()), Names: []string{tracked.ID}}))
	awaitPushes(tracked)
	store.down.Store(true)
	defer store.down.Store(false)
	awaitPushes(run.Add(hosted.Box{Labels: run.Labels(), Deadline: time.Now()}))
	awaitPushes(tracked)
}

func TestCreateSaysPlainlyWhenTheDeadlineIsNotKept(t *testing.T) {
	for says, quirks := range map[string]hosted.Quirks{"it will delete": {MaxLifetime: time.Hour}, "it will never delete": {IgnoreLifetime: true}} {
		for _, start := range []func(testing.TB) *hosted.Server{hosted.E2B, hosted.Daytona} {
			t.Run(says, func(t *testing.T) {
				run := beginHosted(t, start(t), core.BeginOptions{Deadline: time.Now().Add(5 * time.Hour)})
				run.SetQuirks(quirks)
				created, box := run.create(sdk.CreateRequest{})
				if !errors.Is(created.Warning, core.ErrDeadlineNotKept) || !strings.Contains(created.Warning.Error(), says) || !created.Deadline.Equal(box.Deadline) {
					t.Errorf("%s gave %+v for %+v", run.Target, created, box)
				}
				run.closeAndExpect()
			})
		}
	}
}

func TestCreateLeavesAKeepAliveSandboxOutOfTheRun(t *testing.T) {
	run := beginHosted(t, hosted.Daytona(t), core.BeginOptions{Deadline: time.Now().Add(time.Hour), Lease: time.Minute})
	_, box := run.create(sdk.CreateRequest{Labels: sdk.Labels{sdk.LabelKeep: "1"}})
	if len(box.Labels) != 1 || !box.Deadline.IsZero() {
		t.Errorf("made %+v", box)
	}
	run.closeAndExpect(box)
}

func TestCreateWhoseReplyIsLostIsFoundByItsLabel(t *testing.T) {
	run := beginHosted(t, hosted.E2B(t), core.BeginOptions{})
	run.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost {
			defer w.WriteHeader(http.StatusBadGateway)
			w = httptest.NewRecorder()
		}
		next.ServeHTTP(w, r)
	})
	if _, err := run.try(sdk.CreateRequest{}); err == nil || len(run.Boxes()) != 1 {
		t.Fatalf("got %v and %d boxes, want an error and one", err, len(run.Boxes()))
	}
	run.closeAndExpect()
}

func TestCreateThatLandsAfterItsRunWasEndedRemovesWhatItMade(t *testing.T) {
	run := beginHosted(t, hosted.E2B(t), core.BeginOptions{})
	run.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost {
			if _, err := run.engine.End(r.Context(), run.ID(), core.EndOptions{}); err != nil {
				t.Error(err)
			}
		}
		next.ServeHTTP(w, r)
	})
	for range 2 {
		if _, err := run.try(sdk.CreateRequest{}); !errors.Is(err, core.ErrEnded) {
			t.Errorf("got %v", err)
		}
	}
	if run.Expect(t); len(run.Calls("POST")) != 1 {
		t.Errorf("an ended run sent a create: %q", run.Calls("POST"))
	}
	receipts, err := run.engine.Receipts(t.Context(), core.ReceiptQuery{Run: run.ID()})
	if !slices.ContainsFunc(receipts, func(receipt core.Receipt) bool { return receipt.Outcome == core.Removed }) {
		t.Errorf("the removal has no receipt among %+v (%v)", receipts, err)
	}
}

func TestCreateRefusesADeadlineThatCannotBeSet(t *testing.T) {
	run := beginHosted(t, hosted.Custom(t), core.BeginOptions{})
	for want, deadline := range map[error]time.Time{errors.ErrUnsupported: time.Now().Add(time.Hour), core.ErrInvalid: time.Now().Add(-time.Hour)} {
		if _, err := run.try(sdk.CreateRequest{Deadline: deadline}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	run.Expect(t)
}

func TestCreateWithATakenNameDoesNotComeToOwnIt(t *testing.T) {
	t.Parallel()
	for _, noLabels := range []bool{false, true} {
		p := newPlace(t)
		p.faults(filebackend.Faults{NoLabels: noLabels})
		p.put("db", nil)
		run := p.begin(core.BeginOptions{})
		if _, err := run.Create(t.Context(), p.target(), sdk.CreateRequest{Name: "db"}); err == nil {
			t.Error("a second db was made")
		}
		created, err := run.Create(t.Context(), p.target(), sdk.CreateRequest{})
		rig.Check(t, err)
		p.expect("db", created.Name)
		p.close(run)
		p.expect("db")
	}
}
