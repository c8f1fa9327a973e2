package core

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/reaper/reaper/core/internal/ending"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/sdk"
)

// Brief says which run this is, and how its main command has ended.
func (r *Run) Brief() ledger.Brief {
	r.mu.Lock()
	defer r.mu.Unlock()
	brief := r.stored.Brief()
	brief.Exit = r.exit
	return brief
}

// Leftovers returns, after Close, all that the run's commands left. To the report of Close it adds other removers'
// work, the processes that were ended or spared with a command, and what a capture saw started but the run does not own.
func (r *Run) Leftovers() []RecordResult {
	r.mu.Lock()
	defer r.mu.Unlock()
	all, reported := slices.Clone(r.reaped), map[sdk.Ref]bool{}
	for _, record := range all {
		for _, result := range record.Resources {
			reported[result.Ref] = result.Outcome != AlreadyGone
			// An exec is named after its container, and has gone with it.
			reported[sdk.Ref{Kind: sdk.Exec, Name: result.Name}] = result.Outcome == Removed
		}
	}
	for _, record := range r.leftovers {
		record.Resources = slices.DeleteFunc(slices.Clone(record.Resources), func(result ResourceResult) bool {
			isKnown := reported[result.Ref] || reported[sdk.Ref{Kind: result.Kind, Name: result.Name}]
			reported[result.Ref] = true
			return isKnown
		})
		all = append(all, record)
	}
	return all
}

func (r *Run) noteLeftovers(backend string, results []ResourceResult) {
	results = slices.DeleteFunc(results, func(result ResourceResult) bool { return result.Tree != nil && len(result.Tree.Killed) == 0 })
	if len(results) > 0 {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.leftovers = append(r.leftovers, RecordResult{ID: r.ID(), Backend: backend, Resources: results})
	}
}

// noteReaped completes the report of Close, since a watchdog or a sweep may have got to some of the run first.
func (r *Run) noteReaped(ctx context.Context) {
	reaped := r.report.Runs
	// The trees of a run that its owner has closed were gone before any other remover could come.
	isOwnWork := func(record RecordResult) bool {
		return record.Backend == contain.Backend && record.Reason == ledger.Closed
	}
	if len(reaped) != 1 || !isOwnWork(reaped[0]) {
		reaped = r.engine.Leftovers(ctx, r.ID(), r.stored.Began, r.report)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reaped = reaped
}

// noteExit records how a main command has ended. cause is why it was ended early, if it was.
func (c *Cmd) noteExit(cause error) {
	if !c.Main || c.run.joined {
		return
	}
	exit := ledger.Exit{Cause: ledger.Exited}
	select {
	case <-c.tree.Exited():
		status, _ := c.tree.Status() // Wait tells of a failure to learn it.
		exit = ending.Of(status)
	default: // It stays, or cannot be killed.
	}
	exit.Cause = cmp.Or(causeOf(cause), exit.Cause)
	c.run.mu.Lock()
	defer c.run.mu.Unlock()
	exit.Failed = c.run.exit.Failed || exit.Cause != ledger.HungDone && (exit.Cause != ledger.Exited || exit.Status != 0)
	c.run.exit = exit
}

func causeOf(err error) ledger.Cause {
	switch cause, isNamed := errors.AsType[ledger.Cause](err); {
	case err == nil, isNamed:
		return cause
	case errors.Is(err, errFinished):
		return ledger.HungDone
	case errors.Is(err, ErrIdle):
		return ledger.WentIdle
	case errors.Is(err, ErrPastDue):
		return ledger.OutOfTime
	}
	return ledger.Cancelled
}
