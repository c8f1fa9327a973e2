// Package sweep judges runs and reaps those that are over. Sweep, end, Close, release, reconcile and
// the watchdog differ only in how they choose; they share one remover.
//
// It is a part of package core. Only core, and the types that core aliases, are the stable API:
// anything else here may change in any release.
package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
	"github.com/reaper/reaper/internal/scratch"
)

// ErrTooMany means that there was more to remove than the caller allowed, so nothing was.
var ErrTooMany = errors.New("too much to remove")

// Sweeper reaps from one ledger, through one set of backends.
type Sweeper struct {
	Store   ledger.Store
	Catalog dispatch.Catalog
	Probe   *liveness.Probe
	Logger  hclog.Logger
	// Progress, if set, is told of each removal, from any goroutine.
	Progress func(ResourceResult)
}

// Options narrow a pass over the ledger.
type Options struct {
	// Targets, if there are any, are the only backends to reap.
	Targets []dispatch.Target
	DryRun  bool
	// MaxRemove, if set, is the most resources that the pass may remove.
	MaxRemove *int
	// Force also ends a run whose owner is unknown, and forgets what cannot be removed.
	Force bool
	// NoWait keeps a record as settling where the pass would wait for it.
	NoWait bool
	// LeaveOwn makes a sweep pass over this process's runs, which it closes itself.
	LeaveOwn bool
}

// Sweep judges every run, and reaps those that are over.
func (s *Sweeper) Sweep(ctx context.Context, options Options) (Report, error) {
	report, err := withinLimit(options, func(options Options) (Report, int, error) {
		runs, err := s.Store.Runs(ctx, ledger.Query{DueOn: s.Probe.Host})
		if err != nil {
			return Report{}, 0, err
		}
		if options.LeaveOwn {
			runs = slices.DeleteFunc(runs, func(run ledger.Run) bool { return run.Owner != nil && s.Probe.IsSelf(*run.Owner) })
		}
		p := s.newPass(options)
		defer p.pool.Close()
		p.claims = true
		report, err := p.run(ctx, runs, s.Judge)
		return report, p.tally.removals(), err
	})
	if err == nil && !options.DryRun {
		s.Store.Tidy(ctx)
		s.Transcripts().Tidy()
		scratch.Tidy()
	}
	return report, err
}

// Reap reaps those of some runs that are over, with their children.
func (s *Sweeper) Reap(ctx context.Context, runs []ledger.Run, options Options) (Report, error) {
	p := s.newPass(options)
	defer p.pool.Close()
	// Plugins start while the runs are being marked. Whoever needs one meets its error.
	for _, run := range runs {
		for _, record := range run.Records {
			if reason, _ := p.outOfReach(run, record); reason == "" && !record.Done && run.Flaw == nil {
				go p.connect(ctx, run, record) //nolint:errcheck // The pool keeps it.
			}
		}
	}
	return p.run(ctx, runs, s.Judge)
}

// End reaps a run now, whether or not its owner lives. An absent run is no error.
func (s *Sweeper) End(ctx context.Context, id ledger.RunID, options Options) (Report, error) {
	runs, err := s.Store.Runs(ctx, ledger.Query{ID: id})
	if err != nil {
		return Report{}, err
	}
	p := s.newPass(options)
	defer p.pool.Close()
	var refusal error
	report, err := p.run(ctx, runs, func(run ledger.Run) Standing {
		standing := s.Judge(run)
		switch {
		case standing.Over || standing.Reason == ledger.Refused || standing.Reason == ledger.Unrecognised:
		case options.Force && run.Flaw != nil:
			standing.Over, standing.Reason = true, ledger.Forced
		case options.Force || standing.Owner.State == liveness.Alive:
			standing.Over, standing.Reason = true, ledger.EndedByCall
		default:
			refusal = fmt.Errorf("run %s may be alive (%s); if you are sure that it is not, use --force", run.ID, standing.Owner.Evidence)
		}
		return standing
	})
	return report, errors.Join(err, refusal)
}

// Close ends a run for its owner. Unless it is clean, a create may still be in flight.
func (s *Sweeper) Close(ctx context.Context, id ledger.RunID, clean bool, options Options) (Report, error) {
	// Whatever becomes of ctx, the mark lets the watchdog or a sweep finish the work.
	marking, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.Catalog.CallTimeout)
	defer cancel()
	run, err := s.Store.Update(marking, id, func(run *ledger.Run) error {
		now := time.Now().UTC()
		if run.Ended == nil {
			run.Ended = &ledger.Ending{At: now, Reason: ledger.Closed}
			if isPastDue(*run) {
				run.Ended.Reason = ledger.PastDue
			}
		}
		run.Ended.Quiet, run.Ended.Clean = now, clean
		return nil
	})
	if errors.Is(err, ledger.ErrNotFound) {
		return Report{}, nil
	}
	if err != nil {
		return Report{}, err
	}
	p := s.newPass(options)
	defer p.pool.Close()
	p.justClosed = id
	return p.run(ctx, []ledger.Run{run}, s.Judge)
}

// withinLimit plans first where there is a limit, so that past it nothing is removed.
func withinLimit[R any](options Options, pass func(Options) (report R, removals int, err error)) (R, error) {
	if options.MaxRemove != nil {
		planning := options
		planning.DryRun, planning.MaxRemove = true, nil
		plan, removals, err := pass(planning)
		if err == nil && removals > *options.MaxRemove {
			err = fmt.Errorf("%w: %d resources, and --max-remove is %d; nothing was removed", ErrTooMany, removals, *options.MaxRemove)
		}
		if err != nil || options.DryRun {
			return plan, err
		}
	}
	report, _, err := pass(options)
	return report, err
}
