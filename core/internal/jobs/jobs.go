// Package jobs is all of detached jobs: it starts, probes, lists, reads, saves and prunes them. The
// reaping of a job's run is a sweep's, which calls [Jobs.End] first.
package jobs

import (
	"context"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/journal"
	"github.com/reaper/reaper/core/ledger"
	shell "github.com/reaper/reaper/internal/journal"
)

// Opener reaches the journal of a job's run, by the rules of a sweep.
type Opener func(context.Context, *dispatch.Pool, ledger.Run) (shell.Journal, error)

// Jobs are those of one ledger and one cache folder.
type Jobs struct {
	store       ledger.Store
	catalog     dispatch.Catalog
	transcripts journal.Transcripts
	host        string
	openJournal Opener
}

// New returns the jobs that a host can see.
func New(store ledger.Store, catalog dispatch.Catalog, host string, open Opener) Jobs {
	return Jobs{store: store, catalog: catalog, transcripts: journal.Transcripts(catalog.CacheDir), host: host, openJournal: open}
}
