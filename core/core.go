// Package core removes what a process leaves running, however that process ends. It is all that a
// program needs to import to embed reaper:
//
//	engine, err := core.Open(ctx, core.Options{})
//	defer engine.Close(ctx)
//	run, err := engine.Begin(ctx, core.BeginOptions{})
//	db := core.Selection{Backend: "docker", Names: []string{"db"}}
//	err = run.Track(ctx, db) // Then create it.
//	_, err = run.Release(ctx, db)
//
// What is still tracked goes when the run is closed. If the process dies first, a watchdog removes
// it; if that dies too, the next sweep does. The package installs no signal handler, and never ends
// its host's process.
//
// Later releases only add to this package, as to every importable one. Packages journal, liveness,
// sweep and watchdog are its parts, which few programs need.
package core

import (
	"errors"
	"fmt"
	"strings"

	"github.com/reaper/reaper/core/internal/deadline"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/sweep"
	"github.com/reaper/reaper/sdk"
)

// The types of results, under the names that their own packages explain.
type (
	// RunID names a run.
	RunID = ledger.RunID
	// Report says what became of each record.
	Report = sweep.Report
	// RecordResult says what became of one run's resources at one backend.
	RecordResult = sweep.RecordResult
	// ResourceResult says what became of one resource.
	ResourceResult = sweep.ResourceResult
	// Reconciliation says what became of each resource in a scope.
	Reconciliation = sweep.Reconciliation
	// RunStatus describes a run as it stands.
	RunStatus = sweep.RunStatus
	// RecordStatus describes what a run covers at one endpoint.
	RecordStatus = sweep.RecordStatus
	// Verdict says whether a run may be reaped.
	Verdict = sweep.Verdict
	// Receipt records what became of a resource or a record.
	Receipt = ledger.Receipt
	// ReceiptQuery selects receipts.
	ReceiptQuery = ledger.ReceiptQuery
)

// The outcomes of a record, and then of a resource. Package ledger names the reasons.
const (
	Reaped     = ledger.Reaped
	Incomplete = ledger.Incomplete
	Cleaned    = ledger.Cleaned
	Kept       = ledger.Kept

	Removed     = ledger.Removed
	AlreadyGone = ledger.AlreadyGone
	Spared      = ledger.Spared
	Failed      = ledger.Failed
	Unmatched   = ledger.Unmatched
)

// The verdicts. Only a run that is over is reaped.
const (
	Alive   = sweep.Alive
	Over    = sweep.Over
	Unknown = sweep.Unknown
)

var (
	// ErrInvalid marks a wrong call, which no retry can mend.
	ErrInvalid = errors.New("invalid call")
	// ErrOff means that the mode is ModeOff, so nothing was done.
	ErrOff = errors.New("reaper is off (see --mode, REAPER_MODE and RIGHTSIZE_REAPER), so nothing was done")
	// ErrEnded means that a run is over.
	ErrEnded = ledger.ErrEnded
	// ErrPastDue means that a run is over because its deadline has passed. It wraps ErrEnded.
	ErrPastDue = fmt.Errorf("%w: its deadline has passed", ErrEnded)
	// ErrNotFound means that the ledger has no such run.
	ErrNotFound = ledger.ErrNotFound
	// ErrGone means that what was tracked was being removed at that moment, as another run ended.
	ErrGone = sdk.ErrGone
	// ErrNoPlugin means that nothing serves a backend.
	ErrNoPlugin = dispatch.ErrNoPlugin
	// ErrTooMany means that there was more to remove than MaxRemove, so nothing was.
	ErrTooMany = sweep.ErrTooMany
	// ErrUnmatched means that no listed resource is bound, so nothing was removed.
	ErrUnmatched = sweep.ErrUnmatched
	// ErrDeadlineNotKept means that a provider clamped or ignored a deadline.
	ErrDeadlineNotKept = deadline.ErrNotKept
)

type invalidCall struct{ error }

func (invalidCall) Is(target error) bool { return target == ErrInvalid }
func (e invalidCall) Unwrap() error      { return e.error }

func invalid(format string, args ...any) error { return invalidCall{fmt.Errorf(format, args...)} }

// Target is a backend and where to reach it, as NAME[:TARGET]: "docker", "docker:ssh://build" or
// "remote-api:e2b". A bare name means the ambient endpoint, such as DOCKER_HOST.
type Target string

// BackendName leaves out the endpoint.
func (t Target) BackendName() string {
	name, _, _ := strings.Cut(string(t), ":")
	return ledger.BackendName(name)
}

func (t Target) parse() (dispatch.Target, error) {
	target, err := dispatch.ParseTarget(string(t))
	if err != nil {
		return target, invalidCall{err}
	}
	return target, nil
}
