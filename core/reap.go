package core

import (
	"context"
	"errors"
	"time"

	"github.com/reaper/reaper/core/sweep"
	"github.com/reaper/reaper/internal/contain"
)

// SweepOptions narrow a sweep.
type SweepOptions struct {
	// Backends, if there are any, are the only ones to reap. They never override a recorded endpoint.
	Backends []Target
	// DryRun writes and removes nothing, and returns the plan.
	DryRun bool
	// MaxRemove, if set, is the most resources to remove. Past it none is, and the error is ErrTooMany.
	MaxRemove *int
}

// Sweep judges every run, and reaps those that are over. One failure stops nothing else: the error
// joins them all, and the report is still whole.
func (e *Engine) Sweep(ctx context.Context, options SweepOptions) (Report, error) {
	pass, err := e.passFor(options)
	if err != nil {
		return Report{}, err
	}
	report, err := e.throughPlugins().Sweep(ctx, pass)
	return report, errors.Join(err, report.Err())
}

// Vigil sweeps each run of this machine as soon as its owner has died, in case its watchdog has died too.
// reaped gets what Sweep would return, from any goroutine. Vigil returns nil when ctx is done.
func (e *Engine) Vigil(ctx context.Context, options SweepOptions, reaped func(Report, error)) error {
	pass, err := e.passFor(options)
	if err == nil {
		e.throughPlugins().Vigil(ctx, pass, func(report Report, err error) { reaped(report, errors.Join(err, report.Err())) })
	}
	return err
}

func (e *Engine) passFor(options SweepOptions) (sweep.Options, error) {
	pass := sweep.Options{DryRun: options.DryRun, MaxRemove: options.MaxRemove}
	for _, backend := range options.Backends {
		target, err := backend.parse()
		if err != nil {
			return pass, err
		}
		pass.Targets = append(pass.Targets, target)
	}
	if e.isOff() {
		return pass, ErrOff
	}
	return pass, nil
}

// throughPlugins leaves other owners' process trees to the plugin, like any other backend's
// resources, unless nobody chose the folders and there is no such plugin.
func (e *Engine) throughPlugins() *sweep.Sweeper {
	sweeper := *e.sweeper
	sweeper.Catalog.InProcess = e.options.Backends
	if _, err := sweeper.Catalog.Find(contain.Backend); err != nil && !sweeper.Catalog.Named {
		return e.sweeper
	}
	return &sweeper
}

// EndOptions say how far End may go.
type EndOptions struct {
	// Force also ends a run whose owner is unknown, and forgets what cannot be removed.
	Force bool
}

// Leftovers returns the records of a report on a run's end, with what other removers have done to the run
// since some time. A watchdog, a sweep or the owner may have got to some of it first.
func (e *Engine) Leftovers(ctx context.Context, id RunID, since time.Time, report Report) []RecordResult {
	return e.sweeper.WithOthersWork(ctx, id, since, report.Runs)
}

// End reaps a run and its children now, even if its owner lives. An absent run is no error.
func (e *Engine) End(ctx context.Context, id RunID, options EndOptions) (Report, error) {
	if id == "" {
		return Report{}, invalid("name the run to end")
	}
	if e.isOff() {
		return Report{}, ErrOff
	}
	if !e.sweeper.Store.Shared() {
		_, _ = e.find(ctx, id) // The sweeper meets the same error.
	}
	report, err := e.sweeper.End(ctx, id, sweep.Options{Force: options.Force})
	return report, errors.Join(err, report.Err())
}
