//go:build unix

package e2e

import (
	"io"
	"net"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
	"github.com/reaper/reaper/sdk"
)

// server is a running `reaper serve`.
type server struct {
	*world.Process
	t       *testing.T
	address string
}

func serveArgs(flags ...string) []string {
	return append([]string{"serve", "--every", "100ms", "--listen", ":0"}, flags...)
}

func startServer(t *testing.T, w *world.World, flags ...string) server {
	t.Helper()
	return awaitServer(t, w, w.Command("reaper", serveArgs(flags...)...))
}

var listening = regexp.MustCompile(`listen=(\S+) `)

func awaitServer(t *testing.T, w *world.World, cmd *exec.Cmd) server {
	t.Helper()
	p := w.Start(cmd)
	p.Await("it listens", func() bool { return listening.MatchString(p.Output().Stderr) })
	address := listening.FindStringSubmatch(p.Output().Stderr)[1]
	if !strings.HasPrefix(address, "127.0.0.1:") {
		t.Fatalf("it listens on %s, not on loopback", address)
	}
	return server{p, t, address}
}

func (s server) get(path string) (status int, body string) {
	s.t.Helper()
	response, err := http.Get("http://" + s.address + path)
	rig.Check(s.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	rig.Check(s.t, err)
	return response.StatusCode, string(data)
}

// metric returns the value of a series, or -1 if there is none.
func (s server) metric(series string) float64 {
	s.t.Helper()
	_, body := s.get("/metrics")
	for line := range strings.Lines(body) {
		if number, found := strings.CutPrefix(line, series+" "); found {
			value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
			rig.Check(s.t, err)
			return value
		}
	}
	return -1
}

func (s server) awaitMetric(series string, want float64) {
	s.t.Helper()
	s.Await(series+" is "+strconv.FormatFloat(want, 'f', -1, 64), func() bool { return s.metric(series) == want })
}

// awaitSweep returns when a sweep that began after the call has ended.
func (s server) awaitSweep() {
	s.t.Helper()
	const sweeps = "reaper_sweep_duration_seconds_count"
	before := s.metric(sweeps)
	s.Await("it has swept again", func() bool { return s.metric(sweeps) >= before+2 })
}

func (s server) awaitHealth(want int) (body string) {
	s.t.Helper()
	s.Await("/healthz answers "+strconv.Itoa(want), func() bool {
		var status int
		status, body = s.get("/healthz")
		return status == want
	})
	return body
}

func (s server) stop() (log string) {
	s.t.Helper()
	s.Signal(syscall.SIGTERM)
	result := s.Wait()
	if result.Code != 0 {
		s.t.Fatalf("after TERM: %+v", result)
	}
	return result.Stderr
}

const oldestOrphanHere = `reaper_oldest_orphan_age_seconds{reach="here"}`

func TestServeReapsAndCounts(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	files := w.Files("files")
	rig.Check(t, files.SetFaults(filebackend.Faults{Stuck: map[string]bool{"stuck": true}}))
	live, dying := begin(unwatched(w)), begin(unwatched(w))
	live.Reaper("track", "-b", "files", "live")
	dying.Reaper("track", "-b", "files", "orphan", "stuck", "never-made")
	put(t, files, "live", "orphan", "stuck", "bystander")
	s := startServer(t, w)
	s.awaitMetric(`reaper_runs{verdict="alive"}`, 2)
	s.awaitMetric(oldestOrphanHere, 0)

	dying.owner.Kill()
	s.awaitMetric(`reaper_runs{verdict="over"}`, 1)
	s.awaitMetric(`reaper_removals_total{backend="files",outcome="removed"}`, 1)
	// The owner's death and the interval each start a sweep. If they meet, both count what they find gone.
	s.Await("it counts the name that was never made", func() bool {
		return s.metric(`reaper_removals_total{backend="files",outcome="already-gone"}`) >= 1
	})
	s.Await("the orphan ages, and its removal goes on failing", func() bool {
		return s.metric(oldestOrphanHere) > 0.2 && s.metric(`reaper_removals_total{backend="files",outcome="failed"}`) > 1 &&
			s.metric(`reaper_failures_total{task="sweep"}`) > 1
	})
	if status, body := s.get("/healthz"); status != http.StatusOK {
		t.Errorf("a stuck resource made it unhealthy: %s", body)
	}

	rig.Check(t, files.SetFaults(filebackend.Faults{}))
	s.awaitMetric(oldestOrphanHere, 0)
	s.awaitMetric(`reaper_runs{verdict="over"}`, 0)
	s.awaitMetric(`reaper_removals_total{backend="files",outcome="removed"}`, 2)
	files.Expect(t, "live", "bystander")
	if log := s.stop(); !strings.Contains(log, "removed: ") || !strings.Contains(log, "name=orphan") || !strings.Contains(log, "it is stuck") {
		t.Errorf("the log does not tell what happened:\n%s", log)
	}
}

func TestServeStopsCleanlyInMidReap(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	files := w.Files("files")
	rig.Check(t, files.SetFaults(filebackend.Faults{Hold: true}))
	deadRun(w, "files", "orphan")
	put(t, files, "orphan")
	s := startServer(t, w)
	s.Await("the removal is under way", func() bool { return files.Calls("remove", "orphan") > 0 })
	s.awaitHealth(http.StatusOK)
	s.stop()

	rig.Check(t, files.SetFaults(filebackend.Faults{}))
	expectReport(t, report(t, w, 0, "sweep"), "reaped owner-dead", "orphan removed")
	w.AwaitNothingLeft()
}

func TestServeKeepsToItsLimits(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	files := w.Files("files")
	deadRun(w, "files", "a", "b")
	put(t, files, "a", "b")
	for _, flag := range []string{"--dry-run", "--max-remove=1"} {
		s := startServer(t, w, flag)
		s.awaitSweep()
		if s.metric(oldestOrphanHere) <= 0 || s.metric(`reaper_removals_total{backend="files",outcome="removed"}`) > 0 {
			t.Errorf("with %s, the metrics say that the orphans went", flag)
		}
		if log := s.stop(); !strings.Contains(log, "would remove") {
			t.Errorf("with %s, the log has no plan:\n%s", flag, log)
		}
		files.Expect(t, "a", "b")
	}
}

func TestServeReconcilesWithAFreshListEachTime(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	files := w.Files("files")
	for name, env := range map[string]string{"kept": "prod", "let-go": "prod", "unbound": "prod", "out-of-scope": "dev"} {
		_, err := files.Put(sdk.Resource{Ref: sdk.Ref{Name: name}, Labels: sdk.Labels{"env": env}, Created: time.Now().Add(-time.Hour)})
		rig.Check(t, err)
	}
	s := startServer(t, w, "--reconcile", "files", "--label", "env=prod", "--bound", "bound.txt")
	s.Await("the missing list is a failure", func() bool { return s.metric(`reaper_failures_total{task="reconcile"}`) > 0 })
	files.Expect(t, "kept", "let-go", "unbound", "out-of-scope")

	for removed, list := range []string{"kept let-go", "kept"} {
		rig.Check(t, syscall.Rename(w.Write("next.txt", list), w.Dir+"/bound.txt"))
		s.awaitMetric(`reaper_removals_total{backend="files",outcome="removed"}`, float64(removed+1))
		files.Expect(t, append(strings.Fields(list), "out-of-scope")...)
	}
	s.stop()
}

func TestServeRefusesWrongCalls(t *testing.T) {
	t.Parallel()
	w := world.New(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	defer taken.Close()
	rig.Check(t, syscall.Mkfifo(w.Dir+"/pipe", 0o600))
	for flags, want := range map[string]struct {
		code int
		says string
	}{
		"--every 0":                                  {2, "--every must be more than 0"},
		"--listen everywhere":                        {2, "write PORT, HOST:PORT or off"},
		"--listen off -b a/b":                        {2, "is not a backend"},
		"--label env=prod --expired":                 {2, "needs --reconcile"},
		"--reconcile files --expired":                {2, "at least one --label"},
		"--reconcile files --label a=b --bound -":    {2, "can be read only once"},
		"--reconcile files --label a=b --bound pipe": {2, "can be read only once"},
		"--listen " + taken.Addr().String():          {1, "name another address with --listen"},
		"--ledger ledger.db":                         {1, "postgres://USER@HOST/DATABASE"},
		"--mode off":                                 {0, "reaper is off"},
	} {
		if got := w.Try(serveArgs(strings.Fields(flags)...)...); got.Code != want.code || !strings.Contains(got.Stderr, want.says) {
			t.Errorf("%s: got %+v, want %+v", flags, got, want)
		}
	}
}
