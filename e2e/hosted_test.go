//go:build unix

package e2e

import (
	"bytes"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/hosted"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
	"github.com/reaper/reaper/sdk"
)

// hostedWorld returns a world that reaches one provider's double, where no create lands late.
func hostedWorld(t testing.TB, server *hosted.Server) *world.World {
	return world.New(t, "remote-api", "process").With(server.Env()...).With("REAPER_REMOTE_API_SETTLE=0s")
}

func onE2BAndDaytona(t *testing.T, test func(*testing.T, *world.World, *hosted.Server)) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB) *hosted.Server{"e2b": hosted.E2B, "daytona": hosted.Daytona} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := start(t)
			test(t, hostedWorld(t, server), server)
		})
	}
}

func boxOf(run string) hosted.Box { return hosted.Box{Labels: sdk.Labels{sdk.LabelRun: run}} }

func expectSummary(t testing.TB, w *world.World, want core.Summary) {
	t.Helper()
	if got := world.Decode[core.Summary](t, w.Reaper("log", "--summary", "--json")); got != want {
		t.Fatalf("the summary is %+v, want %+v:\n%s", got, want, w.Reaper("log"))
	}
}

// startSDKClient wraps the maker's own SDK, which makes two sandboxes and then waits for finish.
func startSDKClient(t testing.TB, w *world.World, server *hosted.Server, flags ...string) (wrapper *world.Process, made []hosted.Box, finish func()) {
	args := append(append([]string{"run", "-b", server.Backend()}, flags...), "--")
	cmd := w.Command("reaper", append(append(args, server.SDKClient(t)...), "leak")...)
	stdin, err := cmd.StdinPipe()
	rig.Check(t, err)
	wrapper = w.Start(cmd)
	wrapper.Await("the SDK has made its sandboxes", func() bool { return strings.HasSuffix(wrapper.Output().Stdout, "\n") })
	for id := range strings.FieldsSeq(wrapper.Output().Stdout) {
		box, exists := server.Get(id)
		if made = append(made, box); !exists {
			t.Fatalf("the SDK printed %q, which is no box: %+v", id, wrapper.Output())
		}
	}
	return wrapper, made, func() { stdin.Close() }
}

func TestWhatTheMakersSDKsCreateGoesHoweverTheWrapperEnds(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"exit": 0, "SIGTERM": syscall.SIGTERM, "SIGKILL": syscall.SIGKILL} {
		t.Run(name, func(t *testing.T) {
			onE2BAndDaytona(t, func(t *testing.T, w *world.World, server *hosted.Server) {
				wrapper, made, finish := startSDKClient(t, w, server, "--deadline", "30m", "--log-level", "trace")
				another := server.Add(hosted.Box{Labels: sdk.Labels{"client": "sdk"}})
				if left := time.Until(made[0].Deadline); left <= 0 || left > 30*time.Minute || made[1].AutoPause || made[1].State == sdk.Running {
					t.Errorf("want one that runs until the deadline at most, and one that does not run: %+v", made)
				}
				expectKeyNowhere(t, w, server)
				wantCode := 0
				if signal == 0 {
					finish()
				} else {
					wantCode = 128 + int(signal)
					wrapper.Signal(signal)
				}
				if result := wrapper.Wait(); result.Code != wantCode {
					t.Errorf("want status %d: %+v", wantCode, result)
				}
				if signal != syscall.SIGKILL {
					server.Expect(t, another)
				}
				w.AwaitNothingLeft()
				server.Expect(t, another)
				expectSummary(t, w, core.Summary{Runs: core.Teardowns{Confirmed: 1}, Resources: core.Teardowns{Confirmed: 3}}) // With the process tree.
				expectKeyNowhere(t, w, server)
			})
		})
	}
}

// expectKeyNowhere searches the ledger, logs, receipts, every command's output and every command line.
func expectKeyNowhere(t testing.TB, w *world.World, server *hosted.Server) {
	t.Helper()
	texts := map[string]string{}
	rig.Check(t, filepath.WalkDir(w.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(path)
			texts[path] = string(content)
		}
		return nil // What vanishes meanwhile holds nothing.
	}))
	for _, process := range w.Processes() {
		texts["process "+strconv.Itoa(process.PID)] = process.Command
	}
	for place, text := range texts {
		for _, secret := range []string{server.Key, server.OtherKey, "envd-secret", "env-secret"} {
			if strings.Contains(text, secret) {
				t.Errorf("%s holds the secret %s:\n%.2000s", place, secret, text)
			}
		}
	}
}

func TestAKeyThatTheProviderEchoesReachesNoFileOrLog(t *testing.T) {
	t.Parallel()
	server := hosted.E2B(t)
	w := hostedWorld(t, server)
	run := begin(w, "-b", server.Backend())
	box := server.Add(boxOf(run.id))
	server.Intercept(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodDelete {
			next.ServeHTTP(reply, r)
			return
		}
		http.Error(reply, `{"message":"`+server.Key+` may not delete"}`, http.StatusForbidden)
	})
	run.owner.Kill()
	rig.Eventually(t, "the watchdog has given up", func() bool { return len(w.Processes()) == 0 })
	report(t, w, 1, "sweep", "--log-level", "trace")
	for _, said := range []string{w.Reaper("log"), w.Try("sweep").Stderr} {
		if !strings.Contains(said, "[key] may not delete") {
			t.Errorf("the provider's reason is missing from %q", said)
		}
	}
	w.Try("doctor", "-b", server.Backend())
	w.Reaper("ls", run.id, "--json")
	expectKeyNowhere(t, w, server)
	server.Expect(t, box)
}

func TestAnotherAccountsKeyProvesNoAbsence(t *testing.T) {
	onE2BAndDaytona(t, func(t *testing.T, w *world.World, server *hosted.Server) {
		box := server.Add(hosted.Box{})
		deadRun(w, server.Backend(), box.ID)
		expectReport(t, report(t, w.With(server.KeyVariable+"="+server.OtherKey), 1, "sweep"), "incomplete owner-dead")
		server.Expect(t, box)
		expectReport(t, report(t, w, 0, "sweep"), "reaped owner-dead", box.ID+" removed")
		server.Expect(t)
	})
}

func TestACreateThatIsCommittedAfterTheOwnerDiedIsRemoved(t *testing.T) {
	t.Parallel()
	server := hosted.E2B(t)
	w := hostedWorld(t, server).With("REAPER_REMOTE_API_SETTLE=") // The profile's own.
	another := server.Add(hosted.Box{})
	arrived, commit := make(chan struct{}), make(chan struct{})
	server.Intercept(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost {
			keepBody(r)
			close(arrived)
			select {
			case <-commit:
			case <-server.Closing():
			}
		}
		next.ServeHTTP(reply, r)
	})
	wrapper := w.Start(w.Command("reaper", append(append([]string{"run", "-b", server.Backend(), "--"}, server.SDKClient(t)...), "leak")...))
	wrapper.Await("the create has arrived", func() bool { return isClosed(arrived) })
	wrapper.Kill()
	died := time.Now()
	rig.Eventually(t, "the watchdog has looked in vain for 5 s", func() bool {
		return time.Since(died) > 5*time.Second && len(server.Calls("GET /v2/sandboxes")) > 4
	})
	close(commit)
	rig.Eventually(t, "the late box is deleted", func() bool { return len(server.Calls("DELETE")) > 0 && len(server.Boxes()) == 1 })
	server.Expect(t, another)
}

// keepBody lets a request be served after its sender has gone.
func keepBody(r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestADeleteThatIsNotConfirmedStaysListed(t *testing.T) {
	t.Parallel()
	// Not t.Parallel: these mostly wait, and would hold up as many other tests.
	var cases sync.WaitGroup
	defer cases.Wait()
	for _, status := range []int{http.StatusNoContent, http.StatusConflict, http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusUnauthorized} {
		cases.Go(func() { t.Run(strconv.Itoa(status), func(t *testing.T) { testUnconfirmedDelete(t, status) }) })
	}
}

func testUnconfirmedDelete(t *testing.T, status int) {
	server := hosted.E2B(t)
	w := hostedWorld(t, server)
	stuck, other := server.Add(hosted.Box{}), server.Add(hosted.Box{})
	run := deadRun(w, server.Backend(), stuck.ID, other.ID)
	server.Fail("DELETE /sandboxes/"+stuck.ID, status)
	expectReport(t, report(t, w, 1, "sweep"), "incomplete owner-dead", stuck.ID+" failed", other.ID+" removed")
	server.Expect(t, stuck)
	if listed := w.Reaper("ls", run.id); !strings.Contains(listed, stuck.ID) || strings.Contains(listed, other.ID) {
		t.Errorf("want only %s listed:\n%s", stuck.ID, listed)
	}
	expectSummary(t, w, core.Summary{Runs: core.Teardowns{Unconfirmed: 1}, Resources: core.Teardowns{Confirmed: 1, Unconfirmed: 1}})

	server.Intercept(nil)
	expectReport(t, report(t, w, 0, "sweep"), "reaped owner-dead", stuck.ID+" removed")
	expectSummary(t, w, core.Summary{Runs: core.Teardowns{Confirmed: 1}, Resources: core.Teardowns{Confirmed: 2}})
}

func TestABoxThatTheProviderDeletesAfterAFailureCountsAsConfirmed(t *testing.T) {
	t.Parallel()
	server := hosted.E2B(t)
	w := hostedWorld(t, server)
	run := begin(unwatched(w), "-b", server.Backend())
	box := server.Add(hosted.Box{Labels: boxOf(run.id).Labels, Deadline: time.Now().Add(time.Hour)})
	run.owner.Kill()
	server.Fail("DELETE", http.StatusForbidden)
	expectReport(t, report(t, w, 1, "sweep"), "incomplete owner-dead", box.ID+" failed")
	server.Advance(2 * time.Hour)
	expectReport(t, report(t, w, 0, "sweep"), "reaped owner-dead")
	expectSummary(t, w, core.Summary{Runs: core.Teardowns{Confirmed: 1}, Resources: core.Teardowns{Confirmed: 1}})
}

func TestARunThatIsEndedEarlyTearsDownItsChildrensSandboxesFirst(t *testing.T) {
	t.Parallel()
	for _, reason := range []string{"ended", "deadline"} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			server := hosted.Daytona(t)
			w := unwatched(hostedWorld(t, server))
			parent := begin(w, "-b", server.Backend(), "--deadline", "1h")
			child := begin(parent.World, "-b", server.Backend())
			grandchild := begin(child.World, "-b", server.Backend())
			own, another := server.Add(boxOf(parent.id)), server.Add(boxOf(begin(w, "-b", server.Backend()).id))
			childs, grandchilds := server.Add(boxOf(child.id)), server.Add(boxOf(grandchild.id))
			checkOrder := sync.OnceFunc(func() {
				if server.Has(childs.ID) || server.Has(grandchilds.ID) {
					t.Error("the parent's box was deleted before its children's were gone")
				}
			})
			server.Intercept(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, own.ID) {
					checkOrder()
				}
				next.ServeHTTP(reply, r)
			})
			end, want := []string{"end", parent.id}, []string{"reaped " + reason, "reaped parent-ended", "reaped parent-ended"}
			if reason == "deadline" {
				editOwnerFile(t, parent, `"deadline":"\d{4}`, `"deadline":"2001`)
				end, want = []string{"sweep"}, append(want, "kept owner-alive")
			}
			expectReport(t, report(t, w, 0, end...), append(want, own.ID+" removed", childs.ID+" removed", grandchilds.ID+" removed")...)
			server.Expect(t, another)
			expectSummary(t, w, core.Summary{Runs: core.Teardowns{Confirmed: 3}, Resources: core.Teardowns{Confirmed: 3}})
		})
	}
}

func TestANestedWrapperStampsItsOwnRunAndGoesWithTheOuterOne(t *testing.T) {
	t.Parallel()
	server := hosted.E2B(t)
	w := hostedWorld(t, server)
	outer, made, _ := startSDKClient(t, w, server, "--", "sh", "-c", `echo $REAPER_RUN >outer; exec reaper run -b "$0" "$@"`, server.Backend())
	id, err := os.ReadFile(filepath.Join(w.Dir, "outer"))
	if stamp := made[0].Labels[sdk.LabelRun]; err != nil || stamp == "" || strings.Contains(string(id), stamp) {
		t.Errorf("the stamp is %q, and the outer run %q (%v)", stamp, id, err)
	}
	outer.SignalGroup(syscall.SIGKILL)
	w.AwaitNothingLeft()
	server.Expect(t)
}
