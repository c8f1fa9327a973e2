//go:build unix

package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/hosted"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
	"github.com/reaper/reaper/sdk"
)

// scoped is a box of our tenant and config that is an hour old. More labels are keys and values.
func scoped(more ...string) hosted.Box {
	labels := sdk.Labels{"tenant": "t1", "config": "c1"}
	for i := 0; i < len(more); i += 2 {
		labels[more[i]] = more[i+1]
	}
	return hosted.Box{Labels: labels, Created: time.Now().Add(-time.Hour)}
}

func reconcileArgs(server *hosted.Server, flags ...string) []string {
	return append([]string{"reconcile", "-b", server.Backend(), "--label", "tenant=t1", "--label", "config=c1", "--json"}, flags...)
}

// expectReconciled compares the result with each name's outcome, or its reason if it is spared.
func expectReconciled(t testing.TB, result world.Result, wantCode int, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	if result.Stdout != "" {
		for _, r := range world.Decode[core.Reconciliation](t, result.Stdout).Resources {
			if got[r.Name] = string(r.Outcome); r.Outcome == "spared" {
				got[r.Name] = string(r.Reason)
			}
		}
	}
	if result.Code != wantCode || !maps.Equal(got, want) {
		t.Fatalf("reconcile exited with %d and %v, want %d and %v\n%s", result.Code, got, wantCode, want, result.Stderr)
	}
}

func TestOnlyOurOrphansGoThoughTheServerIgnoresTheFilter(t *testing.T) {
	onE2BAndDaytona(t, func(t *testing.T, w *world.World, server *hosted.Server) {
		server.SetQuirks(hosted.Quirks{IgnoreFilter: true})
		live := begin(unwatched(w), "-b", server.Backend())
		orphan, bound, tracked := server.Add(scoped()), server.Add(scoped()), server.Add(scoped())
		labelled, remote := server.Add(scoped(sdk.LabelRun, live.id)), server.Add(scoped(sdk.LabelRun, "r", sdk.LabelHost, "another"))
		young, reused := server.Add(hosted.Box{Labels: scoped().Labels}), server.Add(scoped(sdk.LabelKeep, "1"))
		survivors := []hosted.Box{
			bound, tracked, labelled, remote, young, reused,
			server.Add(scoped("config", "c2")), server.Add(scoped("tenant", "t10")), server.Add(hosted.Box{Created: orphan.Created}),
			server.Add(hosted.Box{Key: server.OtherKey, Labels: orphan.Labels, Created: orphan.Created}),
		}
		live.Reaper("track", "-b", server.Backend(), "--adopt", tracked.ID)
		args := reconcileArgs(server, "--bound", w.Write("bound.json", `{"s1": "`+strings.ToUpper(bound.ID)+`"}`))
		want := map[string]string{
			orphan.ID: "removed", bound.ID: "bound", tracked.ID: "bound", labelled.ID: "other-run", remote.ID: "other-run",
			young.ID: "young", reused.ID: "keep-alive",
		}

		before := snapshot(t, w.Cache)
		expectReconciled(t, w.Try(append(args, "--dry-run")...), 0, want)
		expectUnchanged(t, w.Cache, before)
		server.Expect(t, append(survivors, orphan)...)

		expectReconciled(t, w.Try(args...), 0, want)
		server.Expect(t, survivors...)
		if log := w.Reaper("log", "--name", orphan.ID); !strings.Contains(log, "unbound") {
			t.Errorf("the receipt is %q", log)
		}
		expectSummary(t, w, core.Summary{Resources: core.Teardowns{Confirmed: 1}})
	})
}

func TestARunUnderAnotherKeyOfTheAccountKeepsWhatItCovers(t *testing.T) {
	t.Parallel()
	server := hosted.E2B(t)
	server.Intercept(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		r.Header.Set("X-API-Key", server.Key)
		next.ServeHTTP(reply, r)
	})
	w := hostedWorld(t, server)
	live := begin(unwatched(w).With(server.KeyVariable + "=second-key"))
	orphan, bound, tracked, selected := server.Add(scoped()), server.Add(scoped()), server.Add(scoped()), server.Add(scoped("job", "7"))
	live.Reaper("track", "-b", server.Backend(), "--adopt", tracked.ID)
	live.Reaper("track", "-b", server.Backend(), "--adopt", "--label", "job=7")
	expectReconciled(t, w.Try(reconcileArgs(server, "--bound", w.Write("bound", bound.ID))...), 0,
		map[string]string{orphan.ID: "removed", bound.ID: "bound", tracked.ID: "bound", selected.ID: "bound"})
	server.Expect(t, bound, tracked, selected)

	dead := begin(unwatched(w))
	dead.Reaper("track", "-b", server.Backend(), "--adopt", tracked.ID, bound.ID)
	dead.owner.Kill()
	expectReport(t, report(t, w, 1, "sweep"), "kept owner-alive", "incomplete owner-dead", bound.ID+" removed", tracked.ID+" failed")
	server.Expect(t, tracked, selected)
	live.owner.Kill()
	report(t, live.World, 1, "sweep") // Each key reaps its own run.
	report(t, w, 0, "sweep")
	server.Expect(t)
	w.AwaitNothingLeft()
}

func TestABoundListThatMayBeMisreadRemovesNothing(t *testing.T) {
	t.Parallel()
	server := hosted.E2B(t)
	w := hostedWorld(t, server)
	bound, other := server.Add(scoped()), server.Add(scoped())
	good := w.Write("good", bound.ID)
	for _, c := range []struct {
		says  string
		flags []string
	}{
		{"no such file", []string{"--bound", "absent"}},
		{"is a directory", []string{"--bound", "."}},
		{"--allow-unmatched", []string{"--bound", w.Write("empty", "")}},
		{"--allow-unmatched", []string{"--bound", "-"}},
		{"--allow-unmatched", []string{"--bound", w.Write("sessions", "session-1\nsession-2\n")}},
		{"--allow-unmatched", []string{"--bound-cmd", "echo '(error) NOAUTH Authentication required.'"}},
		{"--bound empty", []string{"--bound", good, "--bound", "empty"}},
		{"--bound sessions", []string{"--bound", "sessions", "--bound-cmd", "cat good"}},
		{"--bound-cmd number 2", []string{"--bound-cmd", "cat good", "--bound-cmd", "true"}},
		{"not whole text", []string{"--bound", w.Write("damaged", bound.ID+"\n\x00\x00"), "--allow-unmatched"}},
		{"exit status 3", []string{"--bound-cmd", "cat good; exit 3", "--allow-unmatched"}},
		{"exit status 3", []string{"--bound-cmd", "(cat good; exit 3) | sort"}},
		{"signal: killed", []string{"--bound-cmd", "cat good; kill -9 $$"}},
		{"exit status 127", []string{"--bound", good, "--bound-cmd", "no-such-program"}},
		{"only once", []string{"--bound", good, "--bound", "-", "--bound", "-"}},
		{"--max-remove is 0", []string{"--bound", good, "--max-remove", "0"}},
	} {
		if result := w.Try(reconcileArgs(server, c.flags...)...); result.Code != 1 || !strings.Contains(result.Stderr, c.says) {
			t.Errorf("%q gave %+v, want status 1 and %q", c.flags, result, c.says)
		}
	}
	for _, args := range [][]string{
		{"reconcile", "-b", server.Backend(), "--bound", good},
		{"reconcile", "--label", "tenant=t1", "--bound", good},
		reconcileArgs(server),
		reconcileArgs(server, "--bound", good, "--expired"),
		reconcileArgs(server, "--bound", good, "--label", "env="),
		reconcileArgs(server, "--bound", good, "--grace", "-1m"),
		reconcileArgs(server, "--bound", good, "second-file"),
	} {
		if result := w.Try(args...); result.Code != 2 {
			t.Errorf("%q gave %+v, want status 2", args, result)
		}
	}
	server.Expect(t, bound, other)

	piped := w.Command("reaper", reconcileArgs(server, "--bound", "-", "--bound", "empty", "--allow-unmatched", "--max-remove", "1")...)
	piped.Stdin = strings.NewReader(bound.ID + ";Ren\xe9e")
	expectReconciled(t, w.Start(piped).Wait(), 0, map[string]string{bound.ID: "bound", other.ID: "removed"})
	young := server.Add(hosted.Box{Labels: bound.Labels})
	clearOut := reconcileArgs(server, "--bound", "empty", "--allow-unmatched", "--grace", "0")
	expectReconciled(t, w.Try(clearOut...), 0, map[string]string{bound.ID: "removed", young.ID: "removed"})
	expectReconciled(t, w.Try(reconcileArgs(server, "--bound", "empty")...), 0, map[string]string{})
	server.Expect(t)
}

func TestWhatIsBoundDuringTheListingStays(t *testing.T) {
	t.Parallel()
	server := hosted.E2B(t)
	w := hostedWorld(t, server)
	early, late, orphan := server.Add(scoped()), server.Add(scoped()), server.Add(scoped())
	path := w.Write("bound", early.ID)
	server.Intercept(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Get("limit") == "100" {
			_ = os.WriteFile(path, []byte(early.ID+"\n"+late.ID), 0o600)
		}
		next.ServeHTTP(reply, r)
	})
	expectReconciled(t, w.Try(reconcileArgs(server, "--bound", path)...), 0, map[string]string{early.ID: "bound", late.ID: "bound", orphan.ID: "removed"})
}

func TestPausedOrphansOnEveryPageGoAndNoneIsResumed(t *testing.T) {
	onE2BAndDaytona(t, func(t *testing.T, w *world.World, server *hosted.Server) {
		var survivors []hosted.Box
		var bound strings.Builder
		want := map[string]string{}
		for i := range 450 {
			box := scoped()
			box.State = sdk.Paused
			if box = server.Add(box); i%5 == 0 {
				want[box.ID] = "removed"
				continue
			}
			want[box.ID], survivors = "bound", append(survivors, box)
			fmt.Fprintln(&bound, box.ID)
		}
		args := reconcileArgs(server, "--bound", w.Write("bound", bound.String()))

		server.Intercept(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
			if query := r.URL.Query(); query.Has("nextToken") || query.Has("cursor") {
				fmt.Fprint(reply, "<html>Maintenance</html>")
				return
			}
			next.ServeHTTP(reply, r)
		})
		if expectReconciled(t, w.Try(args...), 1, nil); len(server.Calls("DELETE")) > 0 {
			t.Fatal("part of a listing was acted on")
		}

		server.Intercept(nil)
		expectReconciled(t, w.Try(args...), 0, want)
		if server.Expect(t, survivors...); len(server.Calls("POST")) > 0 {
			t.Errorf("a paused box may have been woken by %q", server.Calls("POST"))
		}
	})
}

func TestOneFailedDeleteStopsNoOther(t *testing.T) {
	t.Parallel()
	server := hosted.Custom(t)
	w := hostedWorld(t, server)
	busy := scoped()
	busy.Busy = true
	busy, bound, orphan := server.Add(busy), server.Add(scoped()), server.Add(scoped())
	result := w.Try(reconcileArgs(server, "--bound-cmd", "echo "+bound.ID)...)
	expectReconciled(t, result, 1, map[string]string{busy.ID: "failed", bound.ID: "bound", orphan.ID: "removed"})
	if server.Expect(t, busy, bound); !strings.Contains(result.Stderr, busy.ID) || !strings.Contains(result.Stderr, "409") {
		t.Errorf("the failure is told as %q", result.Stderr)
	}
	expectSummary(t, w, core.Summary{Resources: core.Teardowns{Confirmed: 1, Unconfirmed: 1}})
}

func TestExpiredNeedsNoLedgerAndTakesAnyHostsBoxes(t *testing.T) {
	onE2BAndDaytona(t, func(t *testing.T, w *world.World, server *hosted.Server) {
		past, future := strconv.FormatInt(time.Now().Unix()-60, 10), strconv.FormatInt(time.Now().Unix()+3600, 10)
		expired := scoped(sdk.LabelDeadline, past, sdk.LabelRun, "r", sdk.LabelHost, "another")
		expired.State = sdk.Paused
		expired = server.Add(expired)
		want := map[string]string{expired.ID: "removed"}
		survivors := []hosted.Box{server.Add(scoped(sdk.LabelDeadline, past, "config", "c2")), server.Add(scoped(sdk.LabelDeadline, past, sdk.LabelKeep, "1"))}
		want[survivors[1].ID] = "keep-alive"
		for _, label := range []string{future, future + "000", "", "0", "-1", "tomorrow", "9223372036854775807"} {
			box := server.Add(scoped(sdk.LabelDeadline, label))
			want[box.ID], survivors = "not-expired", append(survivors, box)
		}
		expectReconciled(t, w.Try(reconcileArgs(server, "--expired")...), 0, want)
		server.Expect(t, survivors...)
	})
}

func TestGraceProtectsABoxOfUnknownAge(t *testing.T) {
	t.Parallel()
	server := hosted.Custom(t)
	w := hostedWorld(t, server)
	profile, err := os.ReadFile(server.Target)
	rig.Check(t, err)
	server.Target = w.Write("ageless.yaml", strings.Replace(string(profile), "created: created_ms", "", 1))
	bound, ageless := server.Add(scoped()), server.Add(scoped())
	args := reconcileArgs(server, "--bound-cmd", "echo "+bound.ID)
	expectReconciled(t, w.Try(args...), 0, map[string]string{bound.ID: "bound", ageless.ID: "young"})
	expectReconciled(t, w.Try(append(args, "--grace", "0")...), 0, map[string]string{bound.ID: "bound", ageless.ID: "removed"})
}

func TestReconcileKnowsAContainerByItsNameOrShortID(t *testing.T) {
	t.Parallel()
	w, engine := dockerWorld(t)
	scope, named, short, orphan := dockerrig.Name("scope"), dockerrig.Name("named"), dockerrig.Name("short"), dockerrig.Name("orphan")
	for _, name := range []string{named, orphan} {
		engine.Run(t, name, map[string]string{"scope": scope})
	}
	id := engine.Run(t, short, map[string]string{"scope": scope})
	result := w.Try("reconcile", "-b", "docker", "--label", "scope="+scope, "--grace", "0", "--json", "--bound-cmd", "echo /"+named+" "+id[:12])
	expectReconciled(t, result, 0, map[string]string{named: "bound", short: "bound", orphan: "removed"})
	expectContainers(t, engine, map[string]bool{named: true, short: true, orphan: false})
}
