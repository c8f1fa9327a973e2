//go:build linux

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

// BenchmarkSweep times the whole command, on rightsize's records and on runs of ours.
func BenchmarkSweep(b *testing.B) {
	for _, c := range []struct {
		name string
		size int
		fill func(testing.TB, *world.World, *world.Process, int)
		dead bool
	}{
		{"nothing", 0, fillForeign, false},
		{"live-foreign", 1000, fillForeign, false}, {"live-ours", 1000, fillOurs, false},
		{"live-foreign", 10000, fillForeign, false}, {"live-ours", 10000, fillOurs, false},
		{"dead-empty-foreign", 10000, fillForeignEmpty, true}, {"dead-empty-ours", 10000, fillOursEmpty, true},
	} {
		b.Run(fmt.Sprint(c.name, "/", c.size), func(b *testing.B) {
			w := world.New(b).With("REAPER_MODE=sweep")
			files := w.Files("docker")
			var times, floors []time.Duration
			var peak int64
			fill := func() {
				owner := w.Sleeper()
				if c.fill(b, w, owner, c.size); c.dead {
					owner.Kill()
				}
				syscall.Sync()
			}
			fill()
			for b.Loop() {
				if c.dead {
					began := time.Now()
					rig.Check(b, os.RemoveAll(w.Cache))
					floors = append(floors, time.Since(began))
					fill()
				}
				opened := files.Calls("open", "")
				took, kilobytes, output := timeSweep(b, w)
				times, peak = append(times, took), max(peak, kilobytes)
				want := map[bool]string{false: `"owner-alive"`, true: `"reaped"`}[c.dead]
				if got := strings.Count(output, want); got != c.size || files.Calls("open", "") != opened {
					b.Fatalf("%d records are %s, and plugins were started %d times", got, want, files.Calls("open", "")-opened)
				}
				if c.dead {
					fill()
				}
			}
			if c.dead {
				b.ReportMetric(medianMillis(floors), "deleting-alone-ms")
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(medianMillis(times), "ms")
			b.ReportMetric(float64(peak)/1000, "peak-MB")
		})
	}
}

// timeSweep goes through GNU time, since a Go program's child starts with its parent's peak memory.
func timeSweep(b *testing.B, w *world.World) (took time.Duration, kilobytes int64, output string) {
	if _, err := os.Stat("/usr/bin/time"); err != nil {
		rig.Missing(b, "peak memory is read with GNU time, which is not at /usr/bin/time")
	}
	cmd := w.Command("/usr/bin/time", "-f", "%M", "reaper", "sweep", "--json")
	began := time.Now()
	result := w.Start(cmd).Wait()
	took = time.Since(began)
	kilobytes, err := strconv.ParseInt(strings.TrimSpace(result.Stderr), 10, 64)
	rig.Check(b, err)
	return took, kilobytes, result.Stdout
}

func fillForeignEmpty(_ testing.TB, w *world.World, owner *world.Process, size int) {
	record := fmt.Sprintf(`{"pid":%d,"startedIso":%q,"backend":"docker"}`, owner.PID, time.Now().UTC().Format(time.RFC3339Nano))
	for i := range size {
		w.Write(fmt.Sprintf("cache/runs/%08x.json", i), record)
	}
}

func fillForeign(t testing.TB, w *world.World, owner *world.Process, size int) {
	fillForeignEmpty(t, w, owner, size)
	for i := range size {
		w.Write(fmt.Sprintf("cache/runs/%08x.sandboxes", i), fmt.Sprintf("rz-%08x-1\n", i))
	}
}

func fillOursEmpty(t testing.TB, w *world.World, owner *world.Process, size int) {
	multiply(t, w, w.Reaper("begin", "--owner-pid", strconv.Itoa(owner.PID)), size)
}

func fillOurs(t testing.TB, w *world.World, owner *world.Process, size int) {
	id := w.Reaper("begin", "--owner-pid", strconv.Itoa(owner.PID))
	w.Reaper("track", "--run", id, "-b", "docker", "db")
	multiply(t, w, id, size)
}

// multiply copies a run's files under other ids.
func multiply(t testing.TB, w *world.World, id string, size int) {
	for _, path := range w.LedgerFiles() {
		content, err := os.ReadFile(filepath.Join(w.Cache, path))
		rig.Check(t, err)
		for i := 1; i < size; i++ {
			rename := func(s string) string { return strings.ReplaceAll(s, id, fmt.Sprintf("%016x", i)) }
			w.Write(filepath.Join("cache", rename(path)), rename(string(content)))
		}
	}
}
