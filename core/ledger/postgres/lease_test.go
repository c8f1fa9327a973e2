package postgres

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/ledger/internal/contract"
	"github.com/reaper/reaper/internal/test/pgrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// elapse makes the ledger look as it would after a time in which nobody was heard.
func elapse(t testing.TB, url string, d time.Duration) {
	t.Helper()
	pgrig.Exec(t, url, `
		WITH runs AS (UPDATE reaper_runs SET expires = expires - $1::interval)
		UPDATE reaper_uptime SET since = since - $1::interval, heard = heard - $1::interval`, d)
}

// elapseInUse is elapse for a ledger that a sweeper reaches all along.
func elapseInUse(t testing.TB, url string, s *store, d time.Duration) {
	t.Helper()
	for step := 20 * time.Minute; d > 0; d -= step {
		elapse(t, url, min(step, d))
		s.Tidy(t.Context())
	}
}

func lapsed(t testing.TB, s *store) (ids []ledger.RunID) {
	t.Helper()
	runs, err := s.Runs(t.Context(), ledger.Query{DueOn: "sweeper"})
	rig.Check(t, err)
	for _, run := range runs {
		if run.Lapsed {
			ids = append(ids, run.ID)
		}
	}
	return ids
}

func TestOnlyWhatIsDueIsRead(t *testing.T) {
	t.Parallel()
	url := pgrig.Shared(t).Ledger(t)
	s := open(t, url)
	for id, change := range map[ledger.RunID]func(*ledger.Run){
		"here":     func(r *ledger.Run) { r.Host = "sweeper" },
		"unknown":  func(*ledger.Run) {},
		"leased":   func(r *ledger.Run) { r.Lease = 100 * time.Hour },
		"lapsed":   func(r *ledger.Run) { r.Lease = time.Hour },
		"in-time":  func(r *ledger.Run) { r.Deadline = time.Now().Add(time.Hour) },
		"past-due": func(r *ledger.Run) { r.Deadline, r.Lease = time.Now().Add(-time.Minute), 100*time.Hour },
		"ended":    func(*ledger.Run) {},
	} {
		run := contract.Run(id)
		change(&run)
		rig.Check(t, s.Create(t.Context(), run))
	}
	contract.End(t, s, "ended")
	elapse(t, url, 61*time.Minute)
	contract.Want(t, "due", contract.IDs(t, s, ledger.Query{DueOn: "sweeper"}), "ended", "here", "lapsed", "past-due")
}

func TestAHostsClockDecidesNothing(t *testing.T) {
	t.Parallel()
	for _, wrongBy := range []time.Duration{-12 * time.Hour, 12 * time.Hour} {
		url := pgrig.Shared(t).Ledger(t)
		owner, sweeper := open(t, url), open(t, url)
		owner.now = func() time.Time { return time.Now().Add(wrongBy) }
		sweeper.now = func() time.Time { return time.Now().Add(-wrongBy) }
		for id, left := range map[ledger.RunID]time.Duration{"in-time": time.Hour, "past-due": -time.Hour} {
			run := contract.Run(id)
			run.Lease, run.Renewed, run.Deadline = time.Hour, owner.now(), owner.now().Add(left)
			rig.Check(t, owner.Create(t.Context(), run))
			if run = contract.Get(t, sweeper, id); run.Lapsed || run.ReadAt.Before(run.Deadline) != (left > 0) {
				t.Errorf("with a clock wrong by %s: %+v", wrongBy, run)
			}
		}
		contract.Want(t, "due", contract.IDs(t, sweeper, ledger.Query{DueOn: "sweeper"}), "past-due")
	}
}

// wantFullGrace is for a ledger whose runs "live" and "dead" have hour-long leases that ran out in an outage.
func wantFullGrace(t *testing.T, url string, sweeper *store) {
	t.Helper()
	contract.Want(t, "lapsed straight after the outage", lapsed(t, sweeper))
	if contract.Get(t, sweeper, "dead").Lapsed {
		t.Fatal("read by itself, a run has lapsed straight after the outage")
	}
	sweeper.Tidy(t.Context())
	later := open(t, url)
	elapseInUse(t, url, later, 55*time.Minute)
	contract.Want(t, "lapsed within the grace", lapsed(t, later))
	rig.Check(t, later.Renew(t.Context(), "live"))
	elapseInUse(t, url, later, 10*time.Minute)
	contract.Want(t, "lapsed after the grace", lapsed(t, later), "dead")
}

func TestGraceAfterARestart(t *testing.T) {
	t.Parallel()
	server := pgrig.New(t)
	for _, stop := range []func(testing.TB){server.Stop, server.Crash} {
		url := server.Ledger(t)
		owner := open(t, url)
		lease(t, owner, "live", "host-a", time.Hour)
		lease(t, owner, "dead", "host-a", time.Hour)
		elapse(t, url, 3*time.Hour)
		if !contract.Get(t, owner, "live").Lapsed {
			t.Fatal("with no outage, the lease has not lapsed")
		}

		stop(t)
		err := owner.Add(t.Context(), "live", contract.Docker("e"), contract.Sandboxes("", "web"))
		if sdk.Classify(err).Class != sdk.Transient || !strings.Contains(err.Error(), "cannot reach the ledger at "+server.Address) {
			t.Fatalf("Add during the outage: %v", err)
		}
		server.Start(t)
		wantFullGrace(t, url, open(t, url))
	}
}

func TestGraceAfterTheWholeFleetFellSilent(t *testing.T) {
	t.Parallel()
	for name, firstBack := range map[string]func(t *testing.T, s *store){
		"a sweeper": func(*testing.T, *store) {},
		"a new run": func(t *testing.T, s *store) { lease(t, s, "new", "host-c", 100*time.Hour) },
		"a renewal": func(t *testing.T, s *store) { rig.Check(t, s.Renew(t.Context(), "live")) },
	} {
		// After the shorter silence the leases have minutes left, which is too little for a heartbeat.
		for _, silence := range []time.Duration{55 * time.Minute, 3 * time.Hour} {
			t.Run(name+" after "+silence.String(), func(t *testing.T) {
				url := pgrig.Shared(t).Ledger(t)
				s := open(t, url)
				lease(t, s, "live", "host-a", time.Hour)
				lease(t, s, "dead", "host-b", time.Hour)
				elapse(t, url, silence)
				firstBack(t, s)
				wantFullGrace(t, url, s)
			})
		}
	}
}

func TestHostsThatDieWhileOthersAreHeardGetNoGrace(t *testing.T) {
	t.Parallel()
	url := pgrig.Shared(t).Ledger(t)
	s := open(t, url)
	lease(t, s, "a", "host-a", time.Hour)
	lease(t, s, "b", "host-b", time.Hour)
	elapseInUse(t, url, s, 61*time.Minute)
	s.cutOff.Store(true) // Nor does one client's bad network hold the fleet's sweeps up.
	s.Tidy(t.Context())
	contract.Want(t, "lapsed", lapsed(t, s), "a", "b")
}

func TestGraceFromASweeperThatWasCutOffToo(t *testing.T) {
	t.Parallel()
	server := pgrig.Shared(t)
	for name, outage := range map[string]func(t *testing.T, l *link, sweeper *store){
		"broken": func(t *testing.T, l *link, sweeper *store) {
			l.setCut(true)
			if _, err := sweeper.Runs(t.Context(), ledger.Query{}); err == nil {
				t.Fatal("the link is not cut")
			}
			l.setCut(false)
		},
		"frozen": func(_ *testing.T, l *link, _ *store) {
			l.flowing.Lock()
			time.AfterFunc(2*stall, l.flowing.Unlock)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := server.Ledger(t)
			l := newLink(t, server, url)
			sweeper := open(t, l.url)
			lease(t, sweeper, "live", "host-a", time.Hour)
			lease(t, sweeper, "dead", "host-a", time.Hour)
			elapse(t, url, 3*time.Hour)
			outage(t, l, sweeper)
			wantFullGrace(t, url, sweeper)
		})
	}
}

func TestAClientThatStopsInATransactionLosesItsLock(t *testing.T) {
	t.Parallel()
	url := pgrig.Shared(t).Ledger(t)
	stopped, sweeper := open(t, url), open(t, url)
	lease(t, stopped, "r1", "host-a", time.Hour)
	_, err := stopped.Update(t.Context(), "r1", func(*ledger.Run) error {
		contract.End(t, sweeper, "r1")
		return nil
	})
	if err == nil || !errors.Is(stopped.Renew(t.Context(), "r1"), ledger.ErrEnded) {
		t.Errorf("on waking, the client undid the ending: %v", err)
	}
}
