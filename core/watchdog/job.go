package watchdog

import (
	"context"
	"errors"
	"time"

	"github.com/reaper/reaper/core/ledger"
)

// jobPoll is the time between two probes of a job.
const jobPoll = 10 * time.Second

// followJob probes a job now and then, and at its deadline. It reports whether the job's run has
// ended and is still to be reaped.
func (w *watch) followJob(ctx context.Context, run ledger.Run) bool {
	for probed, sure := run.Began, time.Now(); run.HasOpenJob(); {
		reachesDeadline := probed.Before(run.Deadline) && !run.ReadAt.Before(run.Deadline)
		if reachesDeadline || run.ReadAt.Sub(probed) >= jobPoll {
			probed = run.ReadAt
			w.reap(ctx, []ledger.Run{run})
			if probed.Sub(run.Deadline) > run.Job.LostAfter+patience {
				return false
			}
		}
		nap, _ := w.nap([]ledger.Run{run}, false)
		select {
		case <-ctx.Done():
			return false
		case <-w.news:
		case <-time.After(min(nap, jobPoll-run.ReadAt.Sub(probed))):
		}
		switch now, err := w.get(ctx, run.ID); {
		case err == nil:
			run, sure = now, time.Now()
		case errors.Is(err, ledger.ErrNotFound), time.Since(sure) > w.doubtLimit && !w.lives(run):
			return false
		}
	}
	return true
}
