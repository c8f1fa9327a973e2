package e2e

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/hosted"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

// underMemoryCap runs reaper, and so its plugins, with 128 MiB each, of which Go's runtime takes half.
func underMemoryCap(w *world.World, args ...string) *world.Process {
	return w.Start(w.With("GOMAXPROCS=2").Command("sh", append([]string{"-c", `ulimit -d 131072 && exec reaper "$@"`, "sh"}, args...)...))
}

func TestInputPastAHostedLimitIsRefusedInLittleMemory(t *testing.T) {
	t.Parallel()
	huge := func(t *testing.T, w *world.World) string {
		path := w.Write("huge", "")
		rig.Check(t, os.Truncate(path, 1<<40))
		return path
	}
	for name, c := range map[string]struct {
		says    string
		prepare func(*testing.T, *world.World, *hosted.Server) (flags []string)
	}{
		"bound file": {"at most 64 MiB", func(t *testing.T, w *world.World, _ *hosted.Server) []string {
			return []string{"--bound", huge(t, w)}
		}},
		"endless command": {"at most 64 MiB", func(*testing.T, *world.World, *hosted.Server) []string {
			return []string{"--bound-cmd", `yes "$(printf %01000d 0)" | tr -d '\n'`}
		}},
		"endless device": {"not whole text", func(*testing.T, *world.World, *hosted.Server) []string { return []string{"--bound", "/dev/zero"} }},
		"profile": {"at most 256 KiB", func(t *testing.T, w *world.World, server *hosted.Server) []string {
			server.Target = huge(t, w)
			return []string{"--expired"}
		}},
		"profile of aliases": {"bomb.yaml:", func(_ *testing.T, w *world.World, server *hosted.Server) []string {
			bomb := "delete:\n  body:\n    a0: &a0 x\n"
			for i := range 30 {
				bomb += fmt.Sprintf("    a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
			}
			server.Target = w.Write("bomb.yaml", bomb)
			return []string{"--expired"}
		}},
		"endless listing": {"more than 1000000 sandboxes", func(_ *testing.T, _ *world.World, server *hosted.Server) []string {
			server.Intercept(func(reply http.ResponseWriter, r *http.Request, _ http.Handler) {
				first, _ := strconv.Atoi(r.URL.Query().Get("nextToken"))
				reply.Header().Set("X-Next-Token", strconv.Itoa(first+5000))
				page := []byte("[")
				for id := first; id < first+5000; id++ {
					page = fmt.Appendf(page, `{"sandboxID":"i%d"},`, id)
				}
				fmt.Fprintf(reply, "%s]", page[:len(page)-1])
			})
			return []string{"--expired"}
		}},
		"endless reply": {"over 16 MiB", func(_ *testing.T, _ *world.World, server *hosted.Server) []string {
			server.Intercept(func(reply http.ResponseWriter, _ *http.Request, _ http.Handler) {
				for err := error(nil); err == nil; {
					_, err = fmt.Fprint(reply, strings.Repeat(" ", 1<<16))
				}
			})
			return []string{"--expired"}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := hosted.E2B(t)
			w := hostedWorld(t, server)
			box := server.Add(scoped("reaper.deadline", "1"))
			flags := c.prepare(t, w, server)
			result := underMemoryCap(w, reconcileArgs(server, append(flags, "--allow-unmatched")...)...).Wait()
			if result.Code != 1 || !strings.Contains(result.Stderr, c.says) {
				t.Errorf("got status %d and %.1000q, want 1 and %q", result.Code, result.Stderr, c.says)
			}
			server.Expect(t, box)
		})
	}
}

func TestAnEndlessCreateIsRefusedInLittleMemory(t *testing.T) {
	t.Parallel()
	server := hosted.E2B(t)
	w := hostedWorld(t, server)
	wrapper := underMemoryCap(w, "run", "-b", server.Backend(), "--", "sh", "-c", `echo "$E2B_API_URL"; exec sleep 600`)
	wrapper.Await("the capture is open", func() bool { return strings.HasSuffix(wrapper.Output().Stdout, "\n") })
	zeros, err := os.Open("/dev/zero")
	rig.Check(t, err)
	reply, err := http.Post(strings.TrimSpace(wrapper.Output().Stdout)+"/sandboxes", "application/json", zeros)
	rig.Check(t, err)
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusRequestEntityTooLarge || len(server.Calls("POST")) > 0 {
		t.Errorf("the client got %s, and the provider %q", reply.Status, server.Calls("POST"))
	}
}

// BenchmarkReconcile takes 1,000 orphans out of 10,000 boxes, at 50 ms a call. peak-MB adds the
// peaks of the command and its plugin.
func BenchmarkReconcile(b *testing.B) {
	for name, start := range map[string]func(testing.TB) *hosted.Server{"e2b": hosted.E2B, "daytona": hosted.Daytona} {
		b.Run(name, func(b *testing.B) {
			peak := 0
			for b.Loop() {
				b.StopTimer()
				server := start(b)
				server.SetQuirks(hosted.Quirks{Latency: 50 * time.Millisecond, DeleteDelay: 20 * time.Millisecond})
				w := hostedWorld(b, server)
				var survivors []hosted.Box
				var bound strings.Builder
				for i := range 10_000 {
					if box := server.Add(scoped("session", strconv.Itoa(i))); i%10 > 0 {
						survivors = append(survivors, box)
						fmt.Fprintln(&bound, box.ID)
					}
				}
				cmd := w.Command("reaper", reconcileArgs(server, "--bound", w.Write("bound", bound.String()))...)
				b.StartTimer()
				process := w.Start(cmd)
				peak = max(peak, peakMemory(w, process))
				b.StopTimer()
				if result := process.Wait(); result.Code != 0 {
					b.Fatal(result.Stderr)
				}
				server.Expect(b, survivors...)
				b.StartTimer()
			}
			b.ReportMetric(float64(peak)/1e6, "peak-MB")
		})
	}
}

var highWater = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakMemory follows a command and its one plugin to the end, and returns bytes.
func peakMemory(w *world.World, process *world.Process) (total int) {
	peaks := map[int]int{process.PID: 0}
	for ; !process.Exited(); time.Sleep(5 * time.Millisecond) {
		if len(peaks) == 1 {
			for _, plugin := range w.Find("reaper-plugin-") {
				peaks[plugin.PID] = 0
			}
		}
		for pid := range peaks {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			if match := highWater.FindSubmatch(status); match != nil {
				peaks[pid], _ = strconv.Atoi(string(match[1]))
			}
		}
	}
	for _, kilobytes := range peaks {
		total += kilobytes << 10
	}
	return total
}

func TestAnInterruptedReconcileEndsItsWholeBoundCommand(t *testing.T) {
	t.Parallel()
	server := hosted.E2B(t)
	w, orphan := hostedWorld(t, server), server.Add(scoped())
	cmd := w.Command("reaper", reconcileArgs(server, "--bound-cmd", "(: >started; sleep 600) | cat")...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // With no terminal, wherever the tests are run.
	reconcile := w.Start(cmd)
	reconcile.Await("the command has started", func() bool { return w.Exists("started") })
	reconcile.Signal(syscall.SIGTERM)
	if result := reconcile.Wait(); result.Code != 1 {
		t.Errorf("got %+v", result)
	}
	w.AwaitNothingLeft()
	server.Expect(t, orphan)
}
