package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
)

// onEachBackend gives a benchmark a way to start a job that first writes some bytes.
func onEachBackend(b *testing.B, sizes []int64, bench func(b *testing.B, size int64, start func(then string) job)) {
	for _, backend := range []string{"process", "docker"} {
		for _, size := range sizes {
			b.Run(fmt.Sprintf("%s/%dKiB", backend, size>>10), func(b *testing.B) {
				bench(b, size, func(then string) job {
					script := fmt.Sprintf(`head -c %d /dev/zero; %s`, size, then)
					var j job
					if backend == "docker" {
						j = newBox(b).start(script, "--adopt")
					} else {
						j = startJob(b, unwatched(world.New(b, "process")), script)
					}
					j.await("it has written everything", func(s core.JobStatus) bool { return s.StdoutBytes == size })
					return j
				})
			})
		}
	}
}

// BenchmarkJobProbe is a whole sweep over one producing job.
func BenchmarkJobProbe(b *testing.B) {
	onEachBackend(b, []int64{1 << 10, 1 << 30}, func(b *testing.B, _ int64, start func(string) job) {
		j := start("exec sleep 3000")
		for b.Loop() {
			expectReport(b, report(b, j.World, 0, "sweep"), "kept job-producing")
		}
		j.Reaper("end", string(j.Run))
	})
}

// BenchmarkJobSave is a whole sweep over one finished job. Its peak is the largest resident size of
// the sweep or its plugin.
func BenchmarkJobSave(b *testing.B) {
	onEachBackend(b, []int64{64 << 20, 1 << 30}, func(b *testing.B, size int64, start func(string) job) {
		b.SetBytes(size)
		var peakKiB int64
		for b.Loop() {
			b.StopTimer()
			j := start("")
			j.awaitState(core.JobFinished)
			sweep := j.Command("reaper", "sweep")
			b.StartTimer()
			rig.Check(b, sweep.Run())
			peakKiB = max(peakKiB, sweep.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
			if saved, err := os.Stat(filepath.Join(j.transcripts()[0], "stdout")); err != nil || saved.Size() != size {
				b.Fatalf("the transcript is not whole: %v, %v", saved, err)
			}
		}
		b.ReportMetric(float64(peakKiB)/1024, "peak-MiB")
	})
}
