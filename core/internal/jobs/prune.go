package jobs

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/journal"
	"github.com/reaper/reaper/core/ledger"
	shell "github.com/reaper/reaper/internal/journal"
)

// Prune deletes the journals of jobs that are over, and saves any that is not saved yet first.
func (js Jobs) Prune(ctx context.Context, conn *dispatch.Conn, place ledger.Job, orphanTTL time.Duration) (shell.Pruning, error) {
	unlock, err := js.transcripts.LockPruning(ctx)
	if err != nil {
		return shell.Pruning{}, err
	}
	defer unlock()
	folder := JournalOf(conn, place).Folder
	// Read after the listing: a job is in the ledger before it has a journal.
	known := sync.OnceValues(func() (knownJobs, error) { return js.known(ctx) })
	pruning, err := folder.Prune(ctx, orphanTTL, (&pruner{js, conn, folder, known}).lookUp)
	return pruning, errors.Join(err, pruning.Err())
}

type pruner struct {
	jobs   Jobs
	conn   *dispatch.Conn
	folder shell.Folder
	known  func() (knownJobs, error)
}

func (p *pruner) isHere(job ledger.Job, place ledger.Record) bool {
	sandbox := cmp.Or(job.Sandbox.ID, job.Sandbox.Name) // It may have been renamed.
	return job.Dir == p.folder.Dir && place.SamePlace(p.conn.Record(p.jobs.host)) &&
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
	if err := p.jobs.Save(ctx, p.conn, run); err != nil {
		return "", err
	}
	saved, err := p.jobs.transcripts.Get(run.ID)
	if saved == nil || saved.State == shell.Lost {
		return shell.NonTerminal, err
	}
	return shell.Saved, nil
}

// holdsAll reports whether the journal is the one that was saved, and not a later job's.
func (p *pruner) holdsAll(ctx context.Context, saved journal.Transcript) (bool, error) {
	tail, err := JournalOf(p.conn, saved.Job).Probe(ctx)
	if errors.Is(err, shell.ErrMissing) {
		return false, nil
	}
	// One whose keeper was killed has no sentinel, and only its size to be known by.
	same := tail.Finished || saved.ExitCode == nil && tail.Stderr == saved.StderrBytes
	return err == nil && saved.State != shell.Lost && same && tail.Stdout == saved.StdoutBytes, err
}
