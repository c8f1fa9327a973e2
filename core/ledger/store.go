// Package ledger stores runs, their names and their receipts. [Files] is the default store, and
// shares its folder with the rightsize libraries.
//
// Embedders need it only for the values of [Reason], or to write another [Store].
package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/reaper/reaper/sdk"
)

var (
	// ErrNotFound means that the ledger has no such run: it never began, or is forgotten.
	ErrNotFound = errors.New("is not in the ledger")
	// ErrEnded means that a run is over, and can take no more names.
	ErrEnded = errors.New("has ended")
	// ErrChanged means that a run gained a record or a part since it was read.
	ErrChanged = errors.New("has changed since it was read")
)

// Opener opens the store at a URL. cacheDir is for what must stay on this machine.
type Opener func(ctx context.Context, url, cacheDir string) (Store, error)

// Store is a ledger. Any number of goroutines and processes may use one at once. Every write is
// durable, and seen by every later read, when it returns. Reads write nothing.
type Store interface {
	runStore
	nameStore
	removalStore

	// WriteReceipts appends to a log of bounded size.
	WriteReceipts(ctx context.Context, receipts []Receipt) error
	// Receipts returns the receipts that match, oldest first.
	Receipts(ctx context.Context, query ReceiptQuery) ([]Receipt, error)

	// LockPath is where a run's owner keeps its liveness lock, on the owner's machine.
	LockPath(id RunID) string
	// Shared reports whether the store is meant for several machines.
	Shared() bool
	// Tidy removes what killed writers left half done. It is best effort.
	Tidy(ctx context.Context)
	Close() error
}

type runStore interface {
	// Create stores a new run, and starts its lease.
	Create(ctx context.Context, run Run) error
	// Get returns a run that has an owner file, or ErrNotFound.
	Get(ctx context.Context, id RunID) (Run, error)
	// Runs returns the runs that match, flawed and foreign ones too.
	Runs(ctx context.Context, query Query) ([]Run, error)
	// Update changes a run as one step, unless change fails, and returns it as stored.
	Update(ctx context.Context, id RunID, change func(*Run) error) (Run, error)
	// Renew extends the lease, or fails with ErrEnded or ErrNotFound.
	Renew(ctx context.Context, id RunID) error
	// Claim reserves those of the runs that no other sweeper is at work on, until release is
	// called or the caller dies. Claims only save work: racing sweeps are harmless.
	Claim(ctx context.Context, ids []RunID) (claimed []RunID, release func(), err error)
	// Forget deletes a run and its names. It fails with ErrChanged if the run has more records
	// than the caller saw. An absent run is no error.
	Forget(ctx context.Context, run Run) error
}

type nameStore interface {
	// Add merges record into the run (see [Run.Merge]) and adds the entries to it (see
	// [Distinct] and [Mark.Replaces]). It fails with ErrEnded or ErrNotFound.
	Add(ctx context.Context, id RunID, record Record, entries []Entry) error
	// Drop takes entries out of a record, whatever their marks. Absent ones are no error.
	Drop(ctx context.Context, run Run, record Record, entries []Entry) error
	// Entries returns all of a record's entries, disowned ones too.
	Entries(ctx context.Context, run Run, record Record) ([]Entry, error)
	// Lookup returns the entries for some names, at a cost that does not grow with the list.
	Lookup(ctx context.Context, run Run, record Record, kind sdk.Kind, names []string) ([]Entry, error)
	// Covers returns the records that may cover some resources, as they are at or after the call.
	Covers(ctx context.Context, query CoverQuery) ([]Cover, error)
}

// A remover announces, then looks for covers; a tracker adds its names, then looks for
// announcements. So at least one of them sees the other.
type removalStore interface {
	// Announce publishes a removal until withdraw is called.
	Announce(ctx context.Context, removal Removal) (withdraw func(), err error)
	// Abandon publishes a removal that got no answer, for the period in which it may yet land.
	Abandon(ctx context.Context, removal Removal, period time.Duration) error
	// Removals returns what is announced.
	Removals(ctx context.Context) ([]Removal, error)
}

// Amender is a [Store] in which a run that has ended can still gain names: those of the parts of
// what it covers, which its remover finds out. Its Update and Forget obey [CheckDone].
type Amender interface {
	// Amend is Add for a record that the run has, whether or not it has ended.
	Amend(ctx context.Context, id RunID, record Record, entries []Entry) error
}

// ForeignMarker is a [Store] that has foreign runs.
type ForeignMarker interface {
	// MarkForeign stores the mark that such a run is then read with.
	MarkForeign(ctx context.Context, run Run, ended Ending) error
}

// Query selects runs by at most one of its fields. The zero Query selects all.
type Query struct {
	ID       RunID
	Watchdog string
	// DescendantsOf selects the children of these runs, their children, and so on.
	DescendantsOf []RunID
	// DueOn lets a store leave out runs of other hosts than this that are not ended, lapsed or past
	// their deadline: a sweep could only call them unknown.
	DueOn string
}

// CoverQuery asks who else has a claim on some resources.
type CoverQuery struct {
	// Place is where the resources are: see [Record.SamePlace].
	Place Record
	Kind  sdk.Kind
	// Names holds the resources' names and ids.
	Names  []string
	Except RunID
}

// Cover is a record that has a selector of the kind asked for, or an entry for one of the names.
// Its run may be over.
type Cover struct {
	Run     Run
	Record  Record
	Entries []Entry
	// UnreadNames and UnreadSelectors mean that it has some which cannot be read, and may match anything.
	UnreadNames, UnreadSelectors bool
}

// LongestLanding is the longest that a removal which got no answer is waited for.
const LongestLanding = 5 * time.Second

// Removal announces that resources are about to be removed for a run.
type Removal struct {
	Run       RunID          `json:"run"`
	Place     Record         `json:"place"`
	Resources []sdk.Resource `json:"resources"`
	// Releasing holds the names and ids that the run is about to drop, whatever becomes of their resources.
	Releasing []sdk.Ref `json:"releasing,omitempty"`
	// Remover says, for people, which process is at work.
	Remover string `json:"remover,omitempty"`
	// Abandoned means that the remover died or gave up, perhaps with a request already sent.
	Abandoned bool `json:"-"`
}
