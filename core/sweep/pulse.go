package sweep

import (
	"os"
	"time"

	"github.com/reaper/reaper/core/ledger"
)

// Pulse gives a sign of life for a run that this process owns.
func (s *Sweeper) Pulse(id ledger.RunID) {
	_ = os.Chtimes(s.Store.LockPath(id), now(), now()) // Without it, the run is only kept for less long.
}

// lastPulse is zero if the owner gives none, or if its death was seen.
func (p *pass) lastPulse(run ledger.Run) time.Time {
	if p.options.Witnessed || run.Keep.Longest() == 0 || run.Owner == nil || run.Owner.Lock == 0 {
		return time.Time{}
	}
	info, err := os.Stat(p.sweeper.Store.LockPath(run.ID))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime().UTC()
}
