package sweep

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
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
}

// RecordStatus describes what a run covers at one endpoint.
type RecordStatus struct {
	Backend  string `json:"backend"`
	Endpoint string `json:"endpoint,omitempty"`
	// WaitingFor is the only host that can reap the record, where that is not this one.
	WaitingFor string            `json:"waitingFor,omitempty"`
	Names      []ledger.Entry    `json:"names"`
	Selectors  []ledger.Selector `json:"selectors,omitempty"`
	// Resources is what the backend has of them, labelled ones too. Only Inspect asks it.
	Resources []sdk.Resource `json:"resources,omitempty"`
	Error     string         `json:"error,omitempty"`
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

// Inspect describes one run, and asks its backends what it covers there.
func (s *Sweeper) Inspect(ctx context.Context, id ledger.RunID) (RunStatus, error) {
	runs, err := s.Store.Runs(ctx, ledger.Query{ID: id})
	if err != nil {
		return RunStatus{}, err
	}
	if len(runs) == 0 {
		return RunStatus{}, fmt.Errorf("run %q %w", id, ledger.ErrNotFound)
	}
	run := runs[0]
	status := s.describe(run, func(id ledger.RunID) (ledger.Run, bool) {
		parent, err := s.Store.Get(ctx, id)
		return parent, err == nil
	})
	status.Records = s.describeRecords(ctx, run)
	pool := dispatch.NewPassPool(s.Catalog)
	defer pool.Close()
	for i, record := range run.Records {
		if r := &status.Records[i]; run.Flaw == nil && r.WaitingFor == "" && r.Error == "" {
			if r.Resources, err = s.covered(ctx, pool, run, record); err != nil {
				r.Error = err.Error()
			}
		}
	}
	return status, nil
}

func (s *Sweeper) describe(run ledger.Run, find func(ledger.RunID) (ledger.Run, bool)) RunStatus {
	standing := s.Judge(run)
	status := RunStatus{
		ID: run.ID, Verdict: Unknown, Reason: standing.Reason, Evidence: standing.Owner.Evidence,
		Host: run.Host, Parent: run.Parent, Began: run.Began, Deadline: run.Deadline,
	}
	switch ancestor := s.endedAncestor(run, find); {
	case standing.Over:
		status.Verdict = Over
	case ancestor != "":
		status.Verdict, status.Reason, status.Evidence = Over, ledger.ParentEnded, fmt.Sprintf("run %s is over", ancestor)
	case standing.Owner.State == liveness.Alive:
		status.Verdict = Alive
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
		if r.Names = append([]ledger.Entry{}, entries...); err != nil {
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
	entries, err := s.Store.Entries(ctx, run, record)
	if err != nil {
		return nil, err
	}
	c := newClaim(run, record, conn, entries)
	for _, kind := range conn.Kinds {
		found, _, err := c.find(ctx, kind)
		if err != nil {
			return nil, err
		}
		resources = append(resources, slices.DeleteFunc(found, func(r sdk.Resource) bool { return !c.covers(r) })...)
	}
	return resources, nil
}
