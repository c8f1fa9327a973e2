//go:build unix

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/hosted"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
	"github.com/reaper/reaper/sdk"
)

const shortLease = time.Second

// leasing is a provider whose timers are held until the test lets time pass.
type leasing struct {
	*hosted.Server
	t *testing.T
	w *world.World
}

func newLeasing(t *testing.T) leasing {
	t.Parallel()
	server := hosted.E2B(t)
	server.SetQuirks(hosted.Quirks{HoldTimers: true, MaxLifetime: 24 * time.Hour})
	return leasing{server, t, hostedWorld(t, server)}
}

func (l leasing) flags(more ...string) []string {
	return append([]string{"-b", l.Backend(), "--lease", shortLease.String()}, more...)
}

// leased makes a box of the run, and waits until the lease applies to it.
func (l leasing) leased(run string) hosted.Box {
	box := l.Add(boxOf(run))
	l.awaitPushes(box, 1)
	return box
}

func (l leasing) deadline(box hosted.Box) time.Time {
	box, _ = l.Get(box.ID)
	return box.Deadline
}

func (l leasing) awaitPushes(box hosted.Box, pushes int) {
	l.t.Helper()
	for range pushes {
		last := l.deadline(box)
		rig.Eventually(l.t, "the lease of "+box.ID+" is renewed", func() bool {
			now := l.deadline(box)
			return !now.Equal(last) && !now.IsZero() && time.Until(now) <= shortLease
		})
	}
}

// holdPush returns once a push is under way, which then waits for land. If by then its sender has given
// up, it lands only before mayTimeOut: nothing undoes one that outlasts a whole lease.
func (l leasing) holdPush(box hosted.Box, mayTimeOut time.Time) (land func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	var held atomic.Bool
	l.Intercept(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/sandboxes/"+box.ID+"/timeout" && !held.Swap(true) {
			keepBody(r)
			close(arrived)
			select {
			case <-released:
			case <-l.Closing():
			}
			if r.Context().Err() != nil && time.Now().After(mayTimeOut) {
				return
			}
		}
		next.ServeHTTP(reply, r)
	})
	rig.Eventually(l.t, "a push is under way", func() bool { return isClosed(arrived) })
	return func() { close(released) }
}

func (l leasing) pass(d time.Duration) {
	l.Advance(d)
	l.SetQuirks(hosted.Quirks{})
}

func TestTheProviderRemovesWhatALostMachineLeaves(t *testing.T) {
	l := newLeasing(t)
	wrapper, id := wrapped(l.w, "", l.flags()...)
	box, another := l.leased(id), l.Add(hosted.Box{})
	l.awaitPushes(box, 4)

	wrapper.KillUnwatched()
	rig.Eventually(t, "the plugins have ended", func() bool { return len(l.w.Find("reaper-plugin")) == 0 })
	rig.Check(t, os.RemoveAll(l.w.Cache))
	l.Expect(t, box, another)
	l.pass(shortLease)
	rig.Eventually(t, "the provider has deleted the box", func() bool { return !l.Has(box.ID) })
	if l.Expect(t, another); len(l.Calls("DELETE")) > 0 {
		t.Error("reaper deleted it")
	}
}

func TestTheLeaseIsRenewedThroughoutATeardown(t *testing.T) {
	l := newLeasing(t)
	wrapper, id := wrapped(l.w, `trap '' TERM; echo "ready $REAPER_RUN"; until [ -e stopped ]; do sleep 0.05; done; exit`, l.flags("--grace", "2m")...)
	box := l.leased(id)
	mayDelete := make(chan struct{})
	l.Intercept(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodDelete {
			select {
			case <-mayDelete:
			case <-l.Closing():
			}
		}
		next.ServeHTTP(reply, r)
	})
	wrapper.Signal(syscall.SIGTERM)
	l.awaitPushes(box, 4)
	l.w.Write("stopped", "")
	wrapper.Await("the delete is under way", func() bool { return len(l.Calls("DELETE")) > 0 })
	l.awaitPushes(box, 9)
	close(mayDelete)
	wrapper.Wait()
	l.Expect(t)
}

func TestALeaseNeverPassesTheDeadline(t *testing.T) {
	l := newLeasing(t)
	run := begin(l.w, l.flags()...)
	hard := time.Now().Add(3 * shortLease).Truncate(time.Second)
	box := l.Add(hosted.Box{Labels: sdk.Labels{sdk.LabelRun: run.id, sdk.LabelDeadline: strconv.FormatInt(hard.Unix(), 10)}, Deadline: hard})
	witness := l.leased(run.id)
	rig.Eventually(t, "the deadline has passed", func() bool { return time.Now().After(hard) })
	l.awaitPushes(witness, 2)
	pushes := len(l.Calls("POST /sandboxes/" + box.ID))
	l.awaitPushes(witness, 2)
	if len(l.Calls("POST /sandboxes/"+box.ID)) > pushes {
		t.Errorf("the box was given until %s, past %s", l.deadline(box), hard)
	}
}

func TestALeaseLeavesAloneWhatTheRunWouldSpare(t *testing.T) {
	l := newLeasing(t)
	run, other := begin(l.w, l.flags()...), begin(l.w, "-b", l.Backend())
	spared := []hosted.Box{
		l.Add(hosted.Box{Labels: sdk.Labels{sdk.LabelKeep: "1"}}),
		l.Add(hosted.Box{Created: time.Now().Add(-time.Hour)}),
		l.Add(hosted.Box{Labels: boxOf(other.id).Labels, Deadline: time.Now().Add(time.Hour)}),
	}
	shared := l.Add(hosted.Box{})
	other.Reaper("track", "-b", l.Backend(), shared.ID)
	for _, box := range append(spared, shared) {
		run.Reaper("track", "-b", l.Backend(), box.ID)
	}
	l.awaitPushes(l.leased(run.id), 2)
	for _, box := range append(spared, shared) {
		if got := l.deadline(box); !got.Equal(box.Deadline) {
			t.Errorf("%+v was given the deadline %s", box, got)
		}
	}
}

func TestABoxReleasedWithKeepComesOffTheLease(t *testing.T) {
	l := newLeasing(t)
	run := begin(l.w, l.flags()...)
	kept, witness := l.leased(run.id), l.leased(run.id)

	land := l.holdPush(kept, time.Now())
	result := run.Try("release", "--keep", "-b", l.Backend(), kept.ID, "--json")
	land()

	told := world.Decode[map[string][]core.ResourceResult](t, result.Stdout)["resources"][0]
	const says = "the provider will still delete it at "
	if result.Code != 0 || time.Until(told.Deadline) < 23*time.Hour || !strings.Contains(result.Stderr, says) || !strings.Contains(l.w.Reaper("log"), says) {
		t.Errorf("want the plan's cap, in a warning and a receipt: %+v", result)
	}
	l.awaitPushes(witness, 2)
	rig.Eventually(t, "the late push is undone", func() bool { return time.Until(l.deadline(kept)) > 23*time.Hour })
	run.owner.Kill()
	l.w.AwaitNothingLeft()
	l.pass(time.Hour)
	l.Expect(t, kept)
}

func TestAPushThatLandsAfterTheRunsEndTakesNoBoxThatWasKept(t *testing.T) {
	l := newLeasing(t)
	began, lease := time.Now(), 4*time.Second
	wrapper, id := wrapped(l.w, "", "-b", l.Backend(), "--lease", lease.String())
	kept := l.Add(hosted.Box{Labels: boxOf(id).Labels, Deadline: time.Now().Add(time.Minute)})
	land := l.holdPush(kept, began.Add(lease))
	l.w.Reaper("release", "--run", id, "--keep", "-b", l.Backend(), kept.ID)
	wrapper.Signal(syscall.SIGTERM)
	rig.Eventually(t, "the run has been forgotten", func() bool { return len(l.w.LedgerFiles()) == 0 })
	land()
	wrapper.Wait()
	l.w.AwaitNothingLeft()
	l.pass(time.Hour)
	l.Expect(t, kept)
}

func TestReleaseWithKeepFailsIfTheBoxStaysOnTheLease(t *testing.T) {
	l := newLeasing(t)
	run := begin(l.w, l.flags()...)
	box := l.leased(run.id)
	l.Fail("POST", http.StatusForbidden)
	if result := run.Try("release", "--keep", "-b", l.Backend(), box.ID); result.Code != 1 || !strings.Contains(result.Stderr, "the provider will still delete it at ") {
		t.Errorf("got %+v", result)
	}
	l.Intercept(nil)
	if run.Reaper("release", "--keep", "-b", l.Backend(), box.ID); time.Until(l.deadline(box)) < time.Hour {
		t.Errorf("a second try left the deadline at %s", l.deadline(box))
	}
}

func TestASharedBoxLastsAsLongAsTheRunThatNeedsItLongest(t *testing.T) {
	l := newLeasing(t)
	maker, longer, unleased := begin(l.w, l.flags()...), begin(l.w, "--lease", "1h"), begin(l.w)
	box := l.leased(maker.id)
	awaitLeft := func(least, most time.Duration) {
		rig.Eventually(t, "the box has up to "+most.String(), func() bool { return time.Until(l.deadline(box)) > least && time.Until(l.deadline(box)) <= most })
	}
	longer.Reaper("track", "-b", l.Backend(), box.ID)
	awaitLeft(50*time.Minute, time.Hour)
	unleased.Reaper("track", "-b", l.Backend(), box.ID)
	awaitLeft(23*time.Hour, 24*time.Hour)
	l.w.Reaper("end", unleased.id)
	l.w.Reaper("end", longer.id)
	l.awaitPushes(box, 2)
}

func TestABoxThatIsHandedOverComesOffTheLease(t *testing.T) {
	l := newLeasing(t)
	// So long a lease has no beat before the run ends.
	maker, heir := begin(l.w, "-b", l.Backend(), "--lease", "10m"), begin(l.w)
	soon, hard := time.Now().Add(10*time.Minute), time.Now().Add(2*time.Hour).Truncate(time.Second)
	box := l.Add(hosted.Box{Labels: boxOf(maker.id).Labels, Deadline: soon})
	bounded := l.Add(hosted.Box{Labels: sdk.Labels{sdk.LabelRun: maker.id, sdk.LabelDeadline: strconv.FormatInt(hard.Unix(), 10)}, Deadline: soon})
	heir.Reaper("track", "-b", l.Backend(), box.ID, bounded.ID)

	ended := report(t, l.w, 0, "end", maker.id)
	expectReport(t, ended, "reaped ended", box.ID+" spared handed-over", bounded.ID+" spared handed-over")
	for _, told := range ended.Runs[0].Resources {
		got, _ := l.Get(told.ID)
		if told.Deadline.Sub(got.Deadline).Abs() > time.Second || !strings.Contains(told.Detail, "will still delete it") {
			t.Errorf("the deadline is %s, and the report says %+v", got.Deadline, told)
		}
	}
	l.pass(time.Hour)
	l.Expect(t, box, bounded)
	l.pass(time.Hour + time.Minute)
	l.Expect(t, box)
	expectReport(t, report(t, l.w, 0, "end", heir.id), "reaped ended", box.ID+" removed", bounded.ID+" already-gone")
}

func TestARunKeepsAliveWhatItBorrowsFromALostOne(t *testing.T) {
	l := newLeasing(t)
	run := begin(l.w, l.flags()...)
	box := l.Add(hosted.Box{Labels: sdk.Labels{sdk.LabelRun: "elsewhere", sdk.LabelHost: "another"}, Deadline: time.Now().Add(time.Second)})
	run.Reaper("track", "-b", l.Backend(), box.ID)
	l.awaitPushes(box, 3)
}

func TestTheLeaseOutlastsTroubleElsewhere(t *testing.T) {
	for name, trouble := range map[string]func(l leasing, run script, neighbour hosted.Box){
		"the listing fails": func(l leasing, _ script, _ hosted.Box) { l.Fail("GET /v2/sandboxes", http.StatusInternalServerError) },
		"the listing hangs": func(l leasing, _ script, _ hosted.Box) { hang(l.Server, "/v2/sandboxes") },
		"a neighbour hangs": func(l leasing, _ script, neighbour hosted.Box) { hang(l.Server, "/sandboxes/"+neighbour.ID) },
		"its list is damaged": func(l leasing, run script, _ hosted.Box) {
			rig.Check(l.t, os.MkdirAll(filepath.Join(l.w.Cache, "plugin-runs", run.id+".sandboxes"), 0o700))
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLeasing(t)
			run := begin(l.w, l.flags()...)
			box, neighbour := l.leased(run.id), l.leased(run.id)
			trouble(l, run, neighbour)
			l.awaitPushes(box, 4)
			l.Intercept(nil)
		})
	}
}

func hang(server *hosted.Server, path string) {
	server.Intercept(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == path {
			<-r.Context().Done()
			return
		}
		next.ServeHTTP(reply, r)
	})
}

func TestALeaseThatTheProviderIgnoresIsReportedOnce(t *testing.T) {
	l := newLeasing(t)
	l.SetQuirks(hosted.Quirks{IgnoreLifetime: true})
	wrapper, id := wrapped(l.w, "", l.flags()...)
	l.Add(boxOf(id))
	wrapper.Await("four pushes", func() bool { return len(l.Calls("POST")) >= 4 })
	if said := wrapper.Output().Stderr; strings.Count(said, "it will never delete") != 1 {
		t.Errorf("the wrapper said %q", said)
	}
}
