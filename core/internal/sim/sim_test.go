//go:build unix

package sim

import (
	"flag"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/cryptotest"
	"testing/synctest"

	"github.com/reaper/reaper/internal/test/rig"
)

var (
	first = flag.Uint64("first", 1, "the first seed")
	seeds = flag.Uint64("seeds", 200, "how many seeds to run; with 1, the trace is printed")
)

func TestMain(m *testing.M) { os.Exit(rig.RunPinned(m)) }

func simulate(t *testing.T, seed uint64) (w *world) {
	cryptotest.SetGlobalRandom(t, seed)
	// In memory where that can be had, since the ledger syncs every write.
	dir, err := os.MkdirTemp("/dev/shm", "reaper-sim")
	if err != nil {
		dir = rig.TempDir(t)
	}
	defer os.RemoveAll(dir)
	synctest.Test(t, func(*testing.T) {
		w = newWorld(seed, dir)
		w.spawn("narrator", w.tell).sturdy = true
		finished := make(chan struct{})
		go func() {
			w.actors.Wait()
			close(finished)
		}()
		w.schedule(finished)
	})
	return w
}

func TestSeeds(t *testing.T) {
	reached, steps := map[string]int{}, 0
	for seed := *first; seed < *first+*seeds; seed++ {
		w := simulate(t, seed)
		if *seeds == 1 {
			t.Log(strings.Join(w.trace, "\n"))
		}
		if len(w.broken) > 0 {
			t.Errorf("%s\nreplay it with: go test ./core/internal/sim -run TestSeeds -first %d -seeds 1 -v", w.broken[0], seed)
			if isMutant {
				return
			}
		}
		for what, count := range w.reached {
			reached[what] += count
		}
		steps += len(w.trace)
	}
	t.Logf("%d seeds, %d steps", *seeds, steps)
	for _, what := range slices.Sorted(maps.Keys(reached)) {
		t.Logf("%7d %s", reached[what], what)
	}
	for _, what := range mustReach {
		if *seeds >= 200 && reached[what] == 0 {
			t.Errorf("no seed reached %q", what)
		}
	}
}

var mustReach = []string{
	"Create", "Track", "Release", "Disown", "Use", "Reconcile", "Off", "Plan", "kill", "unreadable run", "squatter", "a tree's create",
	"clean stop", "planned removal", "provider's deadline", "closed", "ended", "deadline", "owner-dead", "parent-ended", "lease-lapsed",
	"spared handed-over", "spared in-use", "spared in-doubt", "spared keep-alive", "spared disowned", "spared namesake", "spared other-run",
	"refused write", "a tree's end with no write", "a run that is put back",
	"Extend", "resumed", "spared lingering", "a whole stack", "a fresh start", "off its anchor",
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := *first; seed < *first+max(*seeds/20, 1); seed++ {
		once, again := simulate(t, seed).trace, simulate(t, seed).trace
		for i := range max(len(once), len(again)) {
			if i >= min(len(once), len(again)) || once[i] != again[i] {
				t.Fatalf("seed %d parts at step %d:\n%q\n%q", seed, i, once[max(i-2, 0):min(i+2, len(once))], again[max(i-2, 0):min(i+2, len(again))])
			}
		}
	}
}
