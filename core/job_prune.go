package core

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/journal"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/sweep"
	shell "github.com/reaper/reaper/internal/journal"
)

// Pruning says which journals were Deleted and which Kept, each with its ID, Files, Reason and
// Detail. Its AgeGate is "unavailable" if the ages of files could not be read.
type Pruning = shell.Pruning

// PruneOptions say where to prune.
type PruneOptions struct {
	JobPlace
	// OrphanTTL, or DefaultOrphanTTL, is how long a journal of no known job must lie unchanged.
	OrphanTTL *time.Duration
}

// PruneJobs deletes the journals of jobs that are over, and saves any that is not saved yet first.
func (e *Engine) PruneJobs(ctx context.Context, options PruneOptions) (Pruning, error) {
	orphanTTL := DefaultOrphanTTL
	if options.OrphanTTL != nil {
		orphanTTL = *options.OrphanTTL
	}
	if orphanTTL < 0 {
		return Pruning{}, invalid("the TTL of orphans cannot be negative")
	}
	if e.isOff() {
		return Pruning{}, ErrOff
	}
	conn, place, err := e.openPlace(ctx, options.JobPlace)
	if err != nil {
		return Pruning{}, err
	}
	unlock, err := e.sweeper.Transcripts().LockPruning(ctx)
	if err != nil {
		return Pruning{}, err
	}
	defer unlock()
	folder := sweep.JournalOf(conn, place).Folder
	// Read after the listing: a job is in the ledger before it has a journal.
	known := sync.OnceValues(func() (knownJobs, error) { return e.knownJobs(ctx) })
	pruning, err := folder.Prune(ctx, orphanTTL, (&pruner{e, conn, folder, known}).lookUp)
	return pruning, errors.Join(err, pruning.Err())
}

type pruner struct {
	*Engine
	conn   *dispatch.Conn
	folder shell.Folder
	known  func() (knownJobs, error)
}

func (p *pruner) isHere(job ledger.Job, place ledger.Record) bool {
	sandbox := cmp.Or(job.Sandbox.ID, job.Sandbox.Name) // It may have been renamed.
	return job.Dir == p.folder.Dir && place.SamePlace(p.conn.Record(p.sweeper.Probe.Host)) &&
		(p.conn.Capabilities.ExecOnHost || p.folder.Sandbox.Is(sandbox))
}

func (p *pruner) lookUp(ctx context.Context, id string) (shell.Reason, error) {
	jobs, err := p.known()
	if err != nil {
		return "", err
	}
	otherwise := shell.Orphan
	for _, run := range jobs.open {
		if run.Job.ID != id {
			continue
		}
		if p.isHere(*run.Job, run.Records[0]) {
			return p.saveFirst(ctx, run)
		}
		otherwise = shell.NonTerminal // A link or a shared volume may lead to the same folder.
	}
	for _, transcript := range jobs.saved {
		if transcript.ID == id && p.isHere(transcript.Job, transcript.Place) {
			if whole, err := p.holdsAll(ctx, transcript); whole || err != nil {
				return shell.Saved, err
			}
		}
	}
	return otherwise, nil
}

func (p *pruner) saveFirst(ctx context.Context, run ledger.Run) (shell.Reason, error) {
	if err := p.sweeper.SaveJob(ctx, p.conn, run); err != nil {
		return "", err
	}
	saved, err := p.sweeper.Transcripts().Get(run.ID)
	if saved == nil || saved.State == JobLost {
		return shell.NonTerminal, err
	}
	return shell.Saved, nil
}

// holdsAll reports whether the journal is the one that was saved, and not a later job's.
func (p *pruner) holdsAll(ctx context.Context, saved journal.Transcript) (bool, error) {
	tail, err := sweep.JournalOf(p.conn, saved.Job).Probe(ctx)
	if errors.Is(err, shell.ErrMissing) {
		return false, nil
	}
	// One whose keeper was killed has no sentinel, and only its size to be known by.
	same := tail.Finished || saved.ExitCode == nil && tail.Stderr == saved.StderrBytes
	return err == nil && saved.State != JobLost && same && tail.Stdout == saved.StdoutBytes, err
}
