package sweep

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Verdict says whether a run may be reaped.
type Verdict string

// Only a run that is over is reaped.
const (
	Alive   Verdict = "alive"
	Over    Verdict = "over"
	Unknown Verdict = "unknown"
)

// RunStatus describes a run as it stands.
type RunStatus struct {
	ID       ledger.RunID  `json:"id"`
	Verdict  Verdict       `json:"verdict"`
	Reason   ledger.Reason `json:"reason"`
	Evidence string        `json:"evidence"`
	Host     string        `json:"host,omitempty"`
	OwnerPID int           `json:"ownerPid,omitempty"`
	Parent   ledger.RunID  `json:"parent,omitempty"`
	Began    time.Time     `json:"began,omitzero"`
	Deadline time.Time     `json:"deadline,omitzero"`
	Ended    time.Time     `json:"ended,omitzero"`
	// Foreign means that rightsize, or a person, wrote the record.
	Foreign bool           `json:"foreign,omitempty"`
	Records []RecordStatus `json:"records"`

	ledger.About
	Job  string      `json:"job,omitempty"`
	Exit ledger.Exit `json:"exit,omitzero"`
	// KeptFor is set in a run that only keeps another's resources, until its deadline.
	KeptFor ledger.RunID `json:"keptFor,omitempty"`
	// Lingers means that it is such a run, and that the next run of its name resumes it.
	Lingers bool `json:"lingers,omitempty"`
}

// Brief is what the run's receipts would say of it.
func (r RunStatus) Brief() ledger.Brief {
	brief := ledger.Brief{About: r.About, Job: r.Job, Parent: r.Parent, KeptFor: r.KeptFor, Exit: r.Exit}
	if r.Verdict == Over {
		brief.Ended = r.Reason
	}
	return brief
}

// RecordStatus describes what a run covers at one endpoint.
type RecordStatus struct {
	Backend  string `json:"backend"`
	Endpoint string `json:"endpoint,omitempty"`
	// WaitingFor is the only host that can reap the record, where that is not this one.
	WaitingFor string            `json:"waitingFor,omitempty"`
	Names      []ledger.Entry    `json:"names"`
	Selectors  []ledger.Selector `json:"selectors,omitempty"`
	// Resources is what the backend has of them, labelled ones too. Only Inspect and Survey ask it.
	Resources []sdk.Resource `json:"resources,omitempty"`
	// Processes are those in its process trees: a program's name, and its pid as the id.
	Processes []sdk.Ref `json:"processes,omitempty"`
	Error     string    `json:"error,omitempty"`
}

// Status describes every run, oldest first, from the ledger alone.
func (s *Sweeper) Status(ctx context.Context) ([]RunStatus, error) {
	return s.survey(ctx, func(run ledger.Run) []RecordStatus { return s.describeRecords(ctx, run) })
}

// Verdicts is Status without the records, each of which costs a read.
func (s *Sweeper) Verdicts(ctx context.Context) ([]RunStatus, error) {
	return s.survey(ctx, func(ledger.Run) []RecordStatus { return nil })
}

func (s *Sweeper) survey(ctx context.Context, recordsOf func(ledger.Run) []RecordStatus) ([]RunStatus, error) {
	runs, err := s.Store.Runs(ctx, ledger.Query{})
	if err != nil {
		return nil, err
	}
	byID := make(map[ledger.RunID]ledger.Run, len(runs))
	for _, run := range runs {
		if run.Foreign == nil {
			byID[run.ID] = run
		}
	}
	statuses := make([]RunStatus, len(runs))
	for i, run := range runs {
		statuses[i] = s.describe(run, func(id ledger.RunID) (ledger.Run, bool) {
			parent, ok := byID[id]
			return parent, ok
		})
		statuses[i].Records = recordsOf(run)
	}
	slices.SortFunc(statuses, func(a, b RunStatus) int { return cmp.Or(a.Began.Compare(b.Began), cmp.Compare(a.ID, b.ID)) })
	return statuses, nil
}

// StatusOf is Status for one run.
func (s *Sweeper) StatusOf(ctx context.Context, id ledger.RunID) (RunStatus, error) {
	_, status, err := s.read(ctx, id)
	return status, err
}

func (s *Sweeper) read(ctx context.Context, id ledger.RunID) (ledger.Run, RunStatus, error) {
	runs, err := s.Store.Runs(ctx, ledger.Query{ID: id})
	if err == nil && len(runs) == 0 {
		err = fmt.Errorf("run %q %w", id, ledger.ErrNotFound)
	}
	if err != nil {
		return ledger.Run{}, RunStatus{}, err
	}
	run := runs[0]
	status := s.describe(run, func(id ledger.RunID) (ledger.Run, bool) {
		parent, err := s.Store.Get(ctx, id)
		return parent, err == nil
	})
	status.Records = s.describeRecords(ctx, run)
	return run, status, nil
}

// Inspect describes one run, and asks its backends what it covers there.
func (s *Sweeper) Inspect(ctx context.Context, id ledger.RunID) (RunStatus, error) {
	run, status, err := s.read(ctx, id)
	if err != nil {
		return status, err
	}
	pool := dispatch.NewPassPool(s.Catalog)
	defer pool.Close()
	for i, record := range run.Records {
		if r := &status.Records[i]; run.Flaw == nil && r.WaitingFor == "" && r.Error == "" {
			covered, err := s.covered(ctx, pool, run, record)
			s.fill(r, record, covered, err)
		}
	}
	return status, nil
}

func (s *Sweeper) describe(run ledger.Run, find func(ledger.RunID) (ledger.Run, bool)) RunStatus {
	facts := s.factsOf(run)
	facts.EndedAncestor = s.endedAncestor(run, find)
	state := decide.JudgeRun(facts)
	status := RunStatus{
		ID: run.ID, Verdict: Alive, Reason: state.Reason, Evidence: state.Owner.Evidence,
		Host: run.Host, Parent: run.Parent, Began: run.Began, Deadline: run.Deadline,
		About: run.About, Job: run.Brief().Job, Exit: run.Exit, KeptFor: run.Brief().KeptFor,
		Lingers: run.Keeps != nil && run.Keeps.Linger > 0,
	}
	if state.IsDue() {
		status.Verdict = Over
	} else if state.Phase == decide.Unknown {
		status.Verdict = Unknown
	}
	if run.Owner != nil {
		status.OwnerPID = run.Owner.PID
	}
	if run.Foreign != nil {
		status.Foreign, status.OwnerPID, status.Began = true, run.Foreign.PID, run.Foreign.Started
	}
	if run.Ended != nil {
		status.Ended = run.Ended.At
	}
	return status
}

func (s *Sweeper) describeRecords(ctx context.Context, run ledger.Run) []RecordStatus {
	records := []RecordStatus{}
	for _, record := range run.Records {
		r := RecordStatus{Backend: record.Backend, Endpoint: record.Endpoint, Selectors: record.Selectors}
		if !s.isHere(run, record) {
			r.WaitingFor = record.LocalTo
		}
		entries, err := s.Store.Entries(ctx, run, record)
		if r.Names = slices.DeleteFunc(append([]ledger.Entry{}, entries...), decide.IsNote); err != nil {
			r.Error = err.Error()
		}
		records = append(records, r)
	}
	return records
}

func (s *Sweeper) endedAncestor(run ledger.Run, find func(ledger.RunID) (ledger.Run, bool)) ledger.RunID {
	for seen := []ledger.RunID{run.ID}; run.Parent != "" && !slices.Contains(seen, run.Parent); seen = append(seen, run.ID) {
		var found bool
		if run, found = find(run.Parent); !found {
			break
		}
		if s.Judge(run).Over {
			return run.ID
		}
	}
	return ""
}

func (s *Sweeper) covered(ctx context.Context, pool *dispatch.Pool, run ledger.Run, record ledger.Record) (resources []sdk.Resource, err error) {
	conn, err := s.Connect(ctx, pool, run, record)
	if err != nil {
		return nil, err
	}
	r, err := s.surveyor(ctx, conn, run, record)
	if err != nil {
		return nil, err
	}
	for _, kind := range conn.Kinds {
		found, _, err := r.find(ctx, kind)
		if err != nil {
			return nil, err
		}
		resources = append(resources, slices.DeleteFunc(found, func(resource sdk.Resource) bool { return !r.own.Covers(resource) })...)
	}
	return resources, nil
}
