//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/hosted"
	"github.com/reaper/reaper/internal/test/pgrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

// These mostly wait for periods to pass, so they run side by side whatever -parallel says.
func TestLeasesInAFleet(t *testing.T) {
	t.Parallel()
	var scenarios sync.WaitGroup
	for name, scenario := range map[string]func(*testing.T){
		"a lost machine's sandbox goes when its lease lapses": lostMachine,
		"of three sweepers one is killed in mid-reap":         threeSweepers,
		"an outage of three lease periods takes nothing live": outage,
		"an owner that slept through its lease is told":       sleepingOwner,
		"a long teardown keeps its lease":                     longTeardown,
	} {
		scenarios.Go(func() { t.Run(name, scenario) })
	}
	scenarios.Wait()
}

func lostMachine(t *testing.T) {
	f, provider := newFleet(t, pgrig.Shared(t)), hosted.Custom(t)
	// An API on loopback is local to its machine, so the double gets a name, and is its own proxy.
	double, err := url.Parse(provider.URL)
	rig.Check(t, err)
	remote := append(provider.Env(), provider.URLVariable+"=http://boxes.test"+double.Path, "HTTP_PROXY=http://"+double.Host, "NO_PROXY=", "no_proxy=")
	runner, sweeper := f.machine("runner", "remote-api").With(remote...), f.machine("sweeper", "remote-api").With(remote...)
	run := begin(runner.With("REAPER_LEASE=" + fleetLease.String()))
	run.Reaper("track", "-b", provider.Backend(), "box")
	provider.Add(hosted.Box{Name: "box"})
	provider.Add(hosted.Box{Name: "bystander"})
	began := f.run(run.id).Renewed
	rig.Eventually(t, "the lease is renewed", func() bool { return f.run(run.id).Renewed.After(began) })

	lose(t, runner)
	lapses := f.run(run.id).Renewed.Add(fleetLease)
	if listing := sweeper.Ls(); !strings.Contains(listing, "runner") || !strings.Contains(sweeper.Reaper("ls", run.id), "box") {
		t.Errorf("ls does not show the other host's run:\n%s", listing)
	}
	var last core.Report
	rig.Eventually(t, "a sweep reaps the run", func() bool {
		last = f.sweepAfar(sweeper, "-b", provider.Backend())
		return len(last.Runs) > 0 && last.Runs[0].Reason != ledger.OwnerUnknown
	})
	expectReport(t, last, "reaped lease-lapsed", "box removed")
	if provider.Has("box") || !provider.Has("bystander") {
		t.Errorf("the account has %+v", provider.Boxes())
	}
	if receipt := receiptsOf(t, f.machine("laptop"), "box")[0]; receipt.Host != "sweeper" || receipt.Time.Before(lapses) {
		t.Errorf("the lease lapsed at %s, and the receipt is %+v", lapses, receipt)
	}
}

func threeSweepers(t *testing.T) {
	f := newFleet(t, pgrig.Shared(t))
	live, doomed := f.machine("live"), f.machine("doomed")
	owners := []script{f.own(live, "live-1"), f.own(live, "live-2", "shared")}
	unleased := begin(unwatched(doomed))
	unleased.Reaper("track", "-b", "files", "unknown")
	put(t, f.files, "unknown", "bystander")
	var orphans []string
	var dead []script
	for i := range 5 {
		orphans = append(orphans, fmt.Sprint("orphan-", i))
		dead = append(dead, f.own(doomed, orphans[i]))
		dead[i].Reaper("track", "-b", "files", "shared")
	}
	rig.Check(t, f.files.SetFaults(filebackend.Faults{Hold: true}))
	lose(t, doomed)
	rig.Eventually(t, "their leases lapse", func() bool {
		return !slices.ContainsFunc(dead, func(run script) bool { return !f.run(run.id).Lapsed })
	})

	firstMachine := f.machine("first")
	first := f.sweeper(firstMachine)
	begun := func() (removals int) {
		for _, name := range orphans {
			removals += f.files.Calls("remove", name)
		}
		return removals
	}
	first.Await("every orphan is being removed", func() bool { return begun() == len(orphans) })
	second, third := f.sweeper(f.machine("second")), f.sweeper(f.machine("third"))
	// A teardown that outlasts the claim period keeps its claim.
	held := time.Now()
	rig.Eventually(t, "two claim periods have passed", func() bool { return time.Since(held) > 2*claimPeriod })
	second.awaitSweep()
	third.awaitSweep()
	if begun() != len(orphans) {
		t.Fatalf("%d removals have begun for %d orphans", begun(), len(orphans))
	}

	first.Kill()
	rig.Eventually(t, "its plugin has died with it", func() bool { return len(firstMachine.Processes()) == 0 })
	rig.Check(t, f.files.SetFaults(filebackend.Faults{}))
	rig.Eventually(t, "the orphans are gone", func() bool { return !slices.ContainsFunc(orphans, f.files.Has) })
	second.awaitSweep()
	third.awaitSweep()
	f.files.Expect(t, "live-1", "live-2", "shared", "unknown", "bystander")
	for _, run := range append(owners, unleased) {
		if ended := f.run(run.id).Ended; ended != nil {
			t.Errorf("a run that was not over has ended: %+v", ended)
		}
	}

	// The lost machine's process records wait for it, until a person gives them up.
	second.awaitMetric(`reaper_runs{verdict="over"}`, float64(len(dead)))
	second.awaitMetric(oldestOrphanHere, 0)
	firstMachine.Reaper("end", "--force", dead[0].id)
	second.awaitMetric(`reaper_runs{verdict="over"}`, float64(len(dead)-1))
}

func outage(t *testing.T) {
	database := pgrig.New(t)
	f := newFleet(t, database)
	runner, doomed := f.machine("runner"), f.machine("doomed")
	live := f.own(runner, "live")
	f.own(doomed, "orphan")
	standing := f.sweeper(f.machine("standing"))
	standing.awaitSweep()

	database.Stop(t)
	stopped := time.Now()
	lose(t, doomed)
	creator := live.Start(live.Command("sh", "-c", "reaper track -b files late && touch created")).Wait()
	if !strings.Contains(creator.Stderr, "cannot reach the ledger at "+database.Address) || live.Exists("created") {
		t.Errorf("track during the outage: %+v", creator)
	}
	if started := runner.Try("run", "--", "touch", "started"); started.Code != 125 || runner.Exists("started") {
		t.Errorf("run during the outage: %+v", started)
	}
	if body := standing.awaitHealth(http.StatusServiceUnavailable); !strings.Contains(body, "cannot reach the ledger") || strings.Contains(body, pgrig.Password) {
		t.Errorf("/healthz says %q", body)
	}
	rig.Eventually(t, "three lease periods have passed", func() bool { return time.Since(stopped) > 3*fleetLease })

	// The sweepers get to the ledger before the owner does, one of them with no memory of the outage.
	newcomer := f.machine("newcomer")
	live.owner.Signal(syscall.SIGSTOP)
	database.Start(t)
	first := f.sweepAfar(newcomer)
	live.owner.Signal(syscall.SIGCONT)
	expectReport(t, first, "kept owner-unknown", "kept owner-unknown", "kept owner-unknown", "kept owner-unknown")

	standing.awaitHealth(http.StatusOK)
	standing.Await("the dead run's grace is over", func() bool { return !f.files.Has("orphan") })
	standing.awaitSweep()
	f.files.Expect(t, "live")
	live.Reaper("track", "-b", "files", "late")
	if logs := standing.Output().Stderr + live.owner.Output().Stderr + creator.Stderr; strings.Contains(logs, pgrig.Password) {
		t.Errorf("the password is in a log:\n%s", logs)
	}
}

func sleepingOwner(t *testing.T) {
	f := newFleet(t, pgrig.Shared(t))
	laptop := f.machine("laptop")
	run := f.own(laptop, "box")
	run.owner.Signal(syscall.SIGSTOP)
	rig.Eventually(t, "the lease lapses", func() bool { return f.run(run.id).Lapsed })
	// On its own host the lock still decides.
	expectReport(t, f.sweepAfar(laptop), "kept owner-alive", "kept owner-alive")

	sweeper := f.machine("sweeper")
	var last core.Report
	rig.Eventually(t, "a sweep from elsewhere reaps the run", func() bool {
		last = f.sweepAfar(sweeper)
		return !f.files.Has("box")
	})
	expectReport(t, last, "reaped lease-lapsed", "box removed", "kept waiting-elsewhere")
	if late := run.Try("track", "-b", "files", "late"); late.Code != 1 || !strings.Contains(late.Stderr, "lease-lapsed") {
		t.Errorf("track after the lease: %+v", late)
	}
	run.owner.Signal(syscall.SIGCONT)
	if woken := run.owner.Wait(); woken.Code == 0 || !strings.Contains(woken.Stderr, "lease") {
		t.Errorf("the owner ended with %+v", woken)
	}
	laptop.AwaitNothingLeft()
	if listing := laptop.Ls(); listing != "No runs." {
		t.Errorf("left:\n%s", listing)
	}
}

func longTeardown(t *testing.T) {
	f := newFleet(t, pgrig.Shared(t))
	runner := f.machine("runner")
	owner := runner.Start(runner.Command("reaper", "run", "--lease", fleetLease.String(), "--grace", "1m", "--", "sh", "-c",
		`trap 'while [ ! -e torn-down ]; do sleep 0.1; done; exit' TERM; reaper track -b files box; touch ready; while :; do sleep 0.1; done`))
	owner.Await("its command is ready", func() bool { return runner.Exists("ready") })
	put(t, f.files, "box")
	sweeper := f.sweeper(f.machine("sweeper"))
	owner.Signal(syscall.SIGTERM)
	began := time.Now()
	owner.Await("the teardown has lasted three lease periods", func() bool { return time.Since(began) > 3*fleetLease })
	sweeper.awaitSweep()
	f.files.Expect(t, "box")

	runner.Write("torn-down", "")
	owner.Wait()
	rig.Eventually(t, "the sandbox is gone", func() bool { return !f.files.Has("box") })
	if receipt := receiptsOf(t, runner, "box")[0]; receipt.Reason != ledger.Closed {
		t.Errorf("the receipt is %+v", receipt)
	}
}

// lose ends a machine as a power cut would, and takes its disk.
func lose(t *testing.T, w *world.World) {
	t.Helper()
	w.CutPower()
	rig.Check(t, os.RemoveAll(w.Cache))
}

func receiptsOf(t *testing.T, w *world.World, name string) []core.Receipt {
	t.Helper()
	return world.Decode[map[string][]core.Receipt](t, w.Reaper("log", "--json", "--name", name))["receipts"]
}
