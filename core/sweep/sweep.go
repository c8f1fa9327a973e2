// Package sweep gathers facts, asks package decide, and applies the answer. It is the only caller of
// a backend's remove. To follow a sweep to a removal, read pass.go, family.go, record.go and remover.go.
//
// It is a part of package core, which is the one to import.
package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/reaper/reaper/core/internal/decide"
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
	// Owners, if set, holds the connections of this process's runs, which Close may borrow.
	Owners *dispatch.Pool
	// Watch, if set, sees to it that a keeper is reaped at its deadline. It may be told of one twice.
	Watch func(context.Context, ledger.RunID)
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
	// Witnessed means that an owner which is found dead has only just died.
	Witnessed bool
	// Exit, for Close, is how the run's command has ended.
	Exit ledger.Exit
}

// Sweep judges every run, and reaps those that are over.
func (s *Sweeper) Sweep(ctx context.Context, options Options) (Report, error) {
	report, err := s.sweepSome(ctx, ledger.Query{DueOn: s.Probe.Host}, options)
	if err == nil && !options.DryRun {
		s.tidy(ctx)
	}
	return report, err
}

func (s *Sweeper) sweepSome(ctx context.Context, query ledger.Query, options Options) (Report, error) {
	return withinLimit(options, func(options Options) (Report, int, error) {
		p := s.newPass(options)
		defer p.reach.pool.Close()
		runs, err := p.read(ctx, query)
		if err != nil {
			return Report{}, 0, err
		}
		if options.LeaveOwn {
			runs = slices.DeleteFunc(runs, s.isOwn)
		}
		p.claims = true
		report, err := p.run(ctx, runs)
		return report, p.tally.removals(), err
	})
}

func (s *Sweeper) tidy(ctx context.Context) {
	if ledger.NewFiles(s.Catalog.CacheDir).Check() != nil {
		return
	}
	s.Store.Tidy(ctx)
	s.Transcripts().Tidy()
	s.tidyPosts(ctx)
	scratch.Tidy()
}

func (s *Sweeper) isOwn(run ledger.Run) bool { return run.Owner != nil && s.Probe.IsSelf(*run.Owner) }

// Reap reaps those of some runs that are over, with their children.
func (s *Sweeper) Reap(ctx context.Context, runs []ledger.Run, options Options) (Report, error) {
	p := s.newPass(options)
	defer p.reach.pool.Close()
	// Plugins start while the runs are being marked. Whoever needs one meets its error.
	for _, run := range runs {
		for _, record := range run.Records {
			if !record.Done && run.Flaw == nil {
				go p.reach.open(ctx, run, record) //nolint:errcheck // The pool keeps it.
			}
		}
	}
	return p.run(ctx, runs)
}

// End reaps a run now, whether or not its owner lives. An absent run is no error.
func (s *Sweeper) End(ctx context.Context, id ledger.RunID, options Options) (Report, error) {
	p := s.newPass(options)
	defer p.reach.pool.Close()
	p.call = max(p.call, decide.End)
	runs, err := p.read(ctx, ledger.Query{ID: id})
	if err == nil {
		runs, err = p.withKeepers(ctx, runs)
	}
	if err != nil {
		return Report{}, err
	}
	report, err := p.run(ctx, runs)
	for _, run := range runs {
		if state := p.judge(run); !state.IsDue() && state.Reason != ledger.Refused && state.Reason != ledger.Unrecognised {
			err = errors.Join(err, fmt.Errorf("run %s may be alive (%s); if you are sure that it is not, use --force", run.ID, state.Owner.Evidence))
		}
	}
	return report, err
}

// Close ends a run for its owner. Unless it is clean, a create may still be in flight.
func (s *Sweeper) Close(ctx context.Context, id ledger.RunID, clean bool, options Options) (Report, error) {
	// Whatever becomes of ctx, the mark lets the watchdog or a sweep finish the work.
	marking, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.Catalog.CallTimeout)
	defer cancel()
	clean = clean && !s.listsTrees(marking, id)
	run, err := s.markClosed(marking, id, clean, options.Exit)
	if errors.Is(err, ledger.ErrNotFound) {
		return Report{}, nil
	}
	if err != nil {
		return Report{}, err
	}
	p := s.newPass(options)
	defer p.reach.pool.Close()
	p.justClosed = id
	return p.run(ctx, []ledger.Run{run})
}

func (s *Sweeper) markClosed(ctx context.Context, id ledger.RunID, clean bool, exit ledger.Exit) (ledger.Run, error) {
	return s.Store.Update(ctx, id, func(run *ledger.Run) error {
		run.Exit = exit
		run.Ended = decide.Close(*run, clean, now())
		return nil
	})
}

// listsTrees is true if another process, which has joined the run, may still be creating in it.
func (s *Sweeper) listsTrees(ctx context.Context, id ledger.RunID) bool {
	run, err := s.Store.Get(ctx, id)
	return err != nil || slices.ContainsFunc(run.Records, func(record ledger.Record) bool {
		if !decide.IsTrees(record) {
			return false
		}
		entries, err := s.Store.Entries(ctx, run, record)
		return err != nil || len(entries) > 0
	})
}

// Standing says whether a run is over, and why or why not.
type Standing struct {
	Over   bool
	Reason ledger.Reason
	Owner  liveness.Verdict
}

// Judge decides from the run alone. Its parent's ending is for the caller to add.
func (s *Sweeper) Judge(run ledger.Run) Standing {
	state := decide.JudgeRun(s.factsOf(run))
	return Standing{Over: state.IsDue(), Reason: state.Reason, Owner: state.Owner}
}

func (s *Sweeper) factsOf(run ledger.Run) decide.RunFacts {
	facts := decide.RunFacts{Run: run}
	switch {
	case run.Flaw != nil:
	case run.Foreign != nil:
		facts.Owner = s.Probe.JudgeForeign(run.Foreign.PID, run.Foreign.Started, run.Foreign.Modified)
	case run.Owner != nil:
		facts.Ours = s.Probe.IsSelf(*run.Owner)
		facts.Owner = s.Probe.Judge(liveness.Subject{
			Owner: *run.Owner, Host: run.Host, LockPath: s.Store.LockPath(run.ID),
			LeaseLapsed: run.Lapsed, SharedLedger: s.Store.Shared(),
		})
	}
	return facts
}

func now() time.Time { return time.Now().UTC() }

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
