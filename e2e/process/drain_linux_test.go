package process

import (
	"flag"
	"strings"
	"syscall"
	"testing"

	"github.com/reaper/reaper/internal/test/world"
)

var pipelineRuns = flag.Int("pipeline-runs", 3, "how often to run each pipeline")

func TestPipelinesGiveTheSameBytesWrappedAsUnwrapped(t *testing.T) {
	inEachContainment(t, func(t *testing.T, m machine) {
		for name, script := range map[string]string{
			"tee":  `exec > >(tee log) 2>&1; seq 20000; echo FAILED; exit 1`,
			"loop": `exec > >(while read -r l; do echo "$(date -ud @0 +%T) $l"; done) 2>&1; seq 100; echo FAILED; exit 1`,
			"gzip": `exec > >(gzip -n9); seq 200000; exit 1`,
		} {
			// The pipe to cat lasts for as long as the filter does.
			through := func(wrapper string) world.Result {
				return m.start("bash", "-o", "pipefail", "-c", wrapper+` bash -c "$0" | cat`, script).Wait()
			}
			want := through("")
			if want.Code != 1 || len(want.Stdout) < 1000 {
				t.Fatalf("unwrapped, %s gave %.200v", name, want)
			}
			for run := range *pipelineRuns {
				if got := through("reaper run --grace 1h"); got != want {
					t.Errorf("%s, run %d: status %d with %d of %d bytes, and %q", name, run, got.Code, len(got.Stdout), len(want.Stdout), got.Stderr)
				}
			}
		}
		m.awaitNothingLeft()
	})
}

// endings are the ways in which a wrapper's run ends, if its command exits on USR1.
func endings(m machine) map[string]func(*world.Process) {
	return map[string]func(*world.Process){
		"exit":     func(p *world.Process) { p.Signal(syscall.SIGUSR1) },
		"signal":   func(p *world.Process) { p.Signal(syscall.SIGTERM) },
		"deadline": func(*world.Process) {},
		"watchdog": (*world.Process).Kill,
		"sweep": func(p *world.Process) {
			p.KillUnwatched()
			expectSuccess(m.t, m.start(m.program, "sweep").Wait())
		},
	}
}

func flagsFor(way string, flags ...string) []string {
	if way == "deadline" {
		return append(flags, "--deadline", "6s")
	}
	return flags
}

func expectSuccess(t testing.TB, result world.Result) {
	t.Helper()
	if result.Code != 0 {
		t.Errorf("got %+v", result)
	}
}

func TestCompressedOutputIsWholeHoweverTheRunEnds(t *testing.T) {
	inEachContainment(t, func(t *testing.T, m machine) {
		const script = `exec bash -c 'trap exit USR1; exec 3>&1 > >(echo $BASHPID >&3; exec gzip >out.gz); seq 3; sleep 120 & echo $! >&3; wait'`
		for way, end := range endings(m) {
			t.Log(way)
			wrapper := m.wrap(script, flagsFor(way, "--grace", "1h")...)
			tree := m.printed(wrapper, 2)
			end(wrapper)
			awaitGone(t, tree...)
			m.awaitNothingLeft()
			expectResult(t, m.start("zcat", "out.gz").Wait(), world.Result{Stdout: "1\n2\n3\n"})
		}
	})
}

func TestFilterThatOutlastsTheGraceIsNamed(t *testing.T) {
	t.Parallel()
	got := newMachine(t).wrap(`true | md5sum /dev/zero & exit 3`, "--grace", "1s").Wait()
	if got.Code != 3 || !strings.Contains(got.Stderr, "output may be missing") || !strings.Contains(got.Stderr, "md5sum") {
		t.Errorf("got %+v", got)
	}
}
