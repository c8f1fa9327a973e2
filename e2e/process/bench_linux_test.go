package process

import (
	"errors"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/test/rig"
)

func benchEachContainment(b *testing.B, bench func(*testing.B, machine)) {
	b.Run("cgroup", func(b *testing.B) { bench(b, withCgroups(b)) })
	b.Run("unprivileged", func(b *testing.B) { bench(b, unprivileged(b)) })
}

// BenchmarkRunTrue is the whole cost of `reaper run -- true`, with its watchdog and ledger.
func BenchmarkRunTrue(b *testing.B) {
	benchEachContainment(b, func(b *testing.B, m machine) {
		for b.Loop() {
			rig.Check(b, m.command(m.program, "run", "--", "true").Run())
		}
	})
}

// BenchmarkKilledOwnersTree is the time from an owner's SIGKILL until its 100 processes are gone.
func BenchmarkKilledOwnersTree(b *testing.B) {
	benchEachContainment(b, func(b *testing.B, m machine) {
		for range b.N {
			b.StopTimer()
			wrapper := m.wrap(`for i in $(seq 99); do sleep 120 & echo $!; done; echo $$; wait`)
			tree := m.printed(wrapper, 100)
			b.StartTimer()
			wrapper.Kill()
			giveUp := time.Now().Add(rig.Patience)
			for _, id := range tree {
				for !errors.Is(id.Check(), proc.ErrGone) {
					if time.Sleep(500 * time.Microsecond); time.Now().After(giveUp) {
						b.Fatalf("process %d has stayed", id.PID)
					}
				}
			}
			b.StopTimer()
			m.awaitNothingLeft()
		}
	})
}
