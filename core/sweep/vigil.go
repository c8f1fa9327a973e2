package sweep

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reaper/reaper/core/internal/ending"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
	"github.com/reaper/reaper/internal/flock"
	"github.com/reaper/reaper/internal/sleep"
)

const (
	// lookEvery is how often the folders are looked at in which a new run leaves a file.
	lookEvery = 400 * time.Millisecond
	// coarsestTime is the unit of a folder's time on any file system, within which a change may not show.
	coarsestTime = 2 * time.Second
	// headStart leaves a run to its own watchdog, if that lives.
	headStart = 200 * time.Millisecond
	// An owner's parent gets briefCollect to collect it, or longCollect if the status decides what is kept.
	briefCollect, longCollect = 100 * time.Millisecond, 2 * time.Second
	// longestBegin is how long a run's file may precede the run.
	longestBegin = time.Minute
	// vigilPasses bounds the runs that are reaped at once, each with plugins of its own.
	vigilPasses = 16
)

// AwaitDeath returns nil once a run's owner is dead. If that was the run's command, and the system tells
// how it ended, the run is closed as the owner would have closed it.
func (s *Sweeper) AwaitDeath(ctx context.Context, run ledger.Run) error {
	if run.OwnerIsMain {
		patience := briefCollect
		if run.Keep.OnFailure > 0 {
			patience = longCollect
		}
		if status, known := run.Owner.AwaitStatus(ctx, patience); known {
			_, _ = s.markClosed(context.WithoutCancel(ctx), run.ID, false, ending.Of(status)) // Its death ends it anyway.
		}
	}
	if run.Owner.Check() == nil {
		_ = run.Owner.AwaitGone(ctx)
	}
	// A child that it had just forked may hold its lock a moment longer. And of an owner in another
	// namespace, only the lock tells.
	for pause := 200 * time.Microsecond; s.Judge(run).Owner.State != liveness.Dead; pause = min(2*pause, lookEvery) {
		if err := sleep.For(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}

// Vigil reaps each run of this machine as soon as its owner has died, unless its watchdog does. It
// returns when ctx is done. What fails is left to a sweep.
func (s *Sweeper) Vigil(ctx context.Context, options Options, reaped func(Report, error)) {
	options.NoWait = true // A wait would hold up another run.
	v := vigil{s, options, reaped, make(chan struct{}, vigilPasses)}
	var following sync.WaitGroup
	defer following.Wait()
	folders := []*runFolder{{path: filepath.Dir(s.Store.LockPath("run"))}, {path: s.postsDir()}}
	followed := map[ledger.RunID]context.CancelFunc{}
	for ok := true; ok; ok = sleep.For(ctx, lookEvery) == nil {
		if changed := []bool{folders[0].refresh(), folders[1].refresh()}; !slices.Contains(changed, true) {
			continue
		}
		for id, stop := range followed {
			if !folders[0].ids[id] && !folders[1].ids[id] {
				stop()
				delete(followed, id)
			}
		}
		for _, folder := range folders {
			for id := range folder.ids {
				if followed[id] == nil {
					var waiting context.Context
					waiting, followed[id] = context.WithCancel(ctx)
					following.Go(func() { v.attend(ctx, waiting, id) })
				}
			}
		}
	}
}

// runFolder has a file that is named after each of some runs.
type runFolder struct {
	path     string
	ids      map[ledger.RunID]bool
	modified time.Time
	// sure means that a change since the last reading would show in the folder's time.
	sure bool
}

func (f *runFolder) refresh() (changed bool) {
	var modified time.Time
	if info, err := os.Stat(f.path); err == nil {
		modified = info.ModTime()
	}
	if f.sure && modified.Equal(f.modified) {
		return false
	}
	f.modified, f.sure, f.ids = modified, time.Since(modified).Abs() > coarsestTime, map[ledger.RunID]bool{}
	entries, _ := os.ReadDir(f.path)
	for _, entry := range entries {
		if id, _, _ := strings.Cut(entry.Name(), "."); id != "" {
			f.ids[ledger.RunID(id)] = true
		}
	}
	return true
}

type vigil struct {
	sweeper *Sweeper
	options Options
	reaped  func(Report, error)
	passes  chan struct{}
}

// attend waits for one run until waiting ends, and reaps it until ctx does.
func (v vigil) attend(ctx, waiting context.Context, id ledger.RunID) {
	s, options := v.sweeper, v.options
	run, err := s.Store.Get(waiting, id)
	for pause := 10 * time.Millisecond; err != nil && pause < longestBegin && sleep.For(waiting, pause) == nil; pause *= 2 {
		run, err = s.Store.Get(waiting, id)
	}
	if err != nil || run.Flaw != nil || run.Owner == nil || !s.Probe.SameBoot(*run.Owner, run.Host) {
		return
	}
	run.OwnerIsMain = run.OwnerIsMain && !options.DryRun // Which writes nothing.
	options.Witnessed = s.Judge(run).Owner.State != liveness.Dead
	if !options.Witnessed && time.Since(run.Began) > longestBegin || s.AwaitDeath(waiting, run) != nil {
		return // What is long dead is for the sweep, which bounds its work.
	}
	for pause := headStart; pause < s.Catalog.CallTimeout && sleep.For(waiting, pause) == nil; pause += pause / 2 {
		if s.isBeingReaped(waiting, id) {
			continue
		}
		v.passes <- struct{}{}
		report, err := s.sweepSome(ctx, ledger.Query{ID: id}, options)
		<-v.passes
		v.reaped(report, err)
		if !slices.ContainsFunc(report.Runs, func(r RecordResult) bool { return r.Reason == ledger.Settling }) {
			return
		}
	}
}

func (s *Sweeper) isBeingReaped(ctx context.Context, id ledger.RunID) bool {
	held, _, _ := flock.Probe(s.Post(id))
	return held || s.isAnnounced(ctx, id)
}
