//go:build linux

package release

import (
	"testing"

	"github.com/reaper/reaper/internal/test/pgrig"
)

func TestTheReleaseLeavesALingerAloneAndReapsItOnTime(t *testing.T) {
	t.Parallel()
	for ledger, open := range map[string]func(*testing.T) machine{
		"files":    newMachine,
		"postgres": func(t *testing.T) machine { return newMachine(t).with("REAPER_LEDGER=" + pgrig.Shared(t).Ledger(t)) },
	} {
		t.Run(ledger, func(t *testing.T) {
			t.Parallel()
			m := open(t)
			ours, theirs := m.install(current), m.install(released)
			lingering, _ := ours.wrap("", "--name", "db", "--linger", "1h")
			ours.create(lingering.id, "db")
			m.put(nil, "stranger")
			lingering.owner.Kill()
			ours.sweepUntil("only the keeper is left", func() bool { runs := ours.runs(); return len(runs) == 1 && runs[0] != lingering.id })

			rival := theirs.begin()
			theirs.track(rival.id, "db")
			rival.owner.Kill()
			theirs.sweepUntil("the rival has gone", func() bool { return len(theirs.runs()) == 1 })
			m.expect(true, "db")

			ours.do("extend", ours.runs()[0], "1ms")
			theirs.sweepUntilEmpty()
			m.expect(false, "db")
			m.expect(true, "stranger")
		})
	}
}
