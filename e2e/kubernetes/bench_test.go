//go:build linux

package kubernetes

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reaper/reaper/internal/test/rig"
)

const (
	objects   = 200
	strangers = 10_000
)

// BenchmarkClusterKillToGone times from SIGKILL to the last "DELETED" event of a watch, beside 16 parallel
// deletes from a client that is connected. Then it does so again, with strangers' objects of the same
// type in the same namespace.
func BenchmarkClusterKillToGone(b *testing.B) {
	l, alone := newLab(b), 0.0
	l.elsewhere(b).timeReap() // A control plane that has just started is slow, which would flatter the crowd.
	measure := func(b *testing.B) (reaper float64) {
		var floors, reaps []time.Duration
		var peak float64
		for b.Loop() {
			for _, i := range rand.Perm(2) {
				if round := l.elsewhere(b); i == 0 {
					floors = append(floors, round.timeFloor())
				} else {
					took, megabytes := round.timeReap()
					reaps, peak = append(reaps, took), max(peak, megabytes)
				}
			}
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(medianMillis(floors), "floor-ms")
		b.ReportMetric(medianMillis(reaps), "reaper-ms")
		b.ReportMetric(medianMillis(reaps)/medianMillis(floors), "reaper/floor")
		b.ReportMetric(peak, "plugin-MB")
		return medianMillis(reaps)
	}
	b.Run("alone", func(b *testing.B) { alone = measure(b) })
	b.Run("crowded", func(b *testing.B) {
		l.client().makeAll(l.path("configmaps"), "theirs", strangers)
		if crowded := measure(b); alone > 0 {
			b.ReportMetric(crowded/alone, "crowded/alone")
		}
		l.wantIntact("configmaps/theirs-0", fmt.Sprint("configmaps/theirs-", strangers-1))
	})
}

func (l lab) timeFloor() time.Duration {
	c := l.client()
	c.makeAll(l.path("configmaps"), "ours", objects)
	return l.timeToGone(func() {
		inParallel(objects, func(i int) { c.want(200, http.MethodDelete, l.path(fmt.Sprint("configmaps/ours-", i)), "", "") })
	})
}

// timeReap also returns the peak memory of the plugin that reaps, which stays until the run has settled.
func (l lab) timeReap() (took time.Duration, megabytes float64) {
	r := l.start()
	r.client().makeAll(l.path("configmaps"), "ours", objects)
	took = l.timeToGone(func() { r.wrapper.Signal(syscall.SIGKILL) })
	rig.Eventually(l.t, "the run is forgotten", func() bool {
		for _, plugin := range l.Find("reaper-plugin-kubernetes") {
			megabytes = max(megabytes, peakMegabytes(plugin.PID))
		}
		return !l.Exists("cache/owners/" + r.id + ".json")
	})
	return took, megabytes
}

func (l lab) timeToGone(trigger func()) time.Duration {
	c := l.client()
	c.http.Timeout = rig.Patience
	watch, err := c.http.Get(c.host + l.path("configmaps") + "?watch=1&labelSelector=batch%3Dours")
	rig.Check(l.t, err)
	defer watch.Body.Close()
	events := json.NewDecoder(watch.Body)
	await := func(want string) {
		for range objects {
			var event struct{ Type string }
			if rig.Check(l.t, events.Decode(&event)); event.Type != want {
				l.t.Fatalf("the watch gave %s, want %s", event.Type, want)
			}
		}
	}
	await("ADDED")
	syscall.Sync() // Or the first to sync pays for the set-up.
	var triggering errgroup.Group
	defer triggering.Wait() //nolint:errcheck // It has none.
	began := time.Now()
	triggering.Go(func() error { trigger(); return nil })
	await("DELETED")
	return time.Since(began)
}

// BenchmarkClusterRead reads one object by turns straight from the API server, and through a capture.
func BenchmarkClusterRead(b *testing.B) {
	l := newLab(b)
	l.stranger(http.MethodPost, "configmaps", configMap("read", "k: v"))
	clients, times := []client{l.client(), l.start().client()}, make([][]time.Duration, 2)
	for b.Loop() {
		for i := range 400 {
			began := time.Now()
			clients[i%2].want(200, http.MethodGet, l.path("configmaps/read"), "", "")
			times[i%2] = append(times[i%2], time.Since(began))
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medianMillis(times[0]), "direct-ms")
	b.ReportMetric(medianMillis(times[1])-medianMillis(times[0]), "added-ms")
}

func (c client) makeAll(collection, batch string, count int) {
	inParallel(count, func(i int) {
		c.want(201, http.MethodPost, collection, "application/json", fmt.Sprintf(`{"metadata": {"name": "%s-%d", "labels": {"batch": %[1]q}}}`, batch, i))
	})
}

func inParallel(count int, do func(int)) {
	var all errgroup.Group
	all.SetLimit(16)
	for i := range count {
		all.Go(func() error { do(i); return nil })
	}
	_ = all.Wait()
}

// peakMegabytes is 0 for a process that has ended.
func peakMegabytes(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, after, _ := strings.Cut(string(status), "VmHWM:")
	figure, _, _ := strings.Cut(strings.TrimSpace(after), " ")
	kilobytes, _ := strconv.ParseFloat(figure, 64)
	return kilobytes / 1000
}

func medianMillis(times []time.Duration) float64 {
	return float64(slices.Sorted(slices.Values(times))[len(times)/2]) / float64(time.Millisecond)
}
