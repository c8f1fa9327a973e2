//go:build linux

package bench

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/world"
	"github.com/reaper/reaper/sdk"
)

func startService(w *world.World) {
	service := w.Start(w.Command("reaper", "serve", "--listen", "off", "--docker-socket", w.Dir+"/service.sock"))
	service.Await("it stands", func() bool { return strings.Contains(service.Output().Stderr, "standing in") })
}

// BenchmarkServeAlone is KillToGone for a wrapper whose watchdog is dead, beside `reaper serve`.
func BenchmarkServeAlone(b *testing.B) {
	engine := dockerrig.Shared(b)
	served := contender{"serve", func(w *world.World, c *containers) func() {
		i := builds(b)[0].install(w)
		startService(i.World)
		wrapper, id := i.hold("REAPER_RUN", "-b", "docker")
		c.labels[sdk.LabelRun] = id
		wrapper.Signal(syscall.SIGSTOP) // Or it would replace its watchdog.
		w.KillWatchdogs()
		return func() { wrapper.Signal(syscall.SIGKILL) }
	}}
	times := map[string][]time.Duration{}
	for b.Loop() {
		times[served.name] = append(times[served.name], race(b, engine, served, 1))
	}
	reportMedians(b, times)
}

// BenchmarkIdleService is the share of a core that `reaper serve` and its plugin take beside 30 live runs, over
// two of its sweeps.
func BenchmarkIdleService(b *testing.B) {
	w := world.New(b, "docker", "process").With("DOCKER_HOST=" + dockerrig.Shared(b).Host)
	for range 30 {
		w.With("REAPER_MODE=sweep").Reaper("begin", "--owner-pid", strconv.Itoa(os.Getpid()))
	}
	startService(w)
	time.Sleep(6 * time.Second)
	before, began := cpuSoFar(w), time.Now()
	for b.Loop() {
		time.Sleep(time.Minute)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*float64(cpuSoFar(w)-before)/float64(time.Since(began)), "%")
}
