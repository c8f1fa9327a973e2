//go:build unix

package relay

import (
	"syscall"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
)

func TestAWitnessKnowsWhichSignalTheGroupGot(t *testing.T) {
	w := newWitness()
	defer w.dismiss()
	for _, sent := range []syscall.Signal{syscall.SIGTERM, syscall.SIGUSR2} {
		if w.saw(sent, true) {
			t.Fatalf("it saw %s before it was sent", sent)
		}
		rig.Check(t, w.cmd.Process.Signal(sent))
		if w.saw(syscall.SIGUSR1, true) {
			t.Errorf("it took %s for a USR1, which would then not be passed on", sent)
		}
		if first, second := w.saw(sent, false), w.saw(sent, true); !first || second {
			t.Errorf("asked twice about one %s, it said %t and %t", sent, first, second)
		}
	}
}
