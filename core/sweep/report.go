package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Report says what became of each record. In a dry run it is the plan.
type Report struct {
	Runs   []RecordResult `json:"runs"`
	DryRun bool           `json:"dryRun,omitempty"`
}

// RecordResult is what became of one record. A run with no record has one result with no backend.
type RecordResult struct {
	ID        ledger.RunID     `json:"id"`
	Backend   string           `json:"backend"`
	Endpoint  string           `json:"endpoint,omitempty"`
	Outcome   ledger.Outcome   `json:"outcome"`
	Reason    ledger.Reason    `json:"reason"`
	Detail    string           `json:"detail,omitempty"`
	Resources []ResourceResult `json:"resources"`
	// Transient means that some of what failed may pass on a later try.
	Transient bool `json:"transient,omitempty"`
	// Keeper is the run that has what is kept, until KeptUntil.
	Keeper    ledger.RunID `json:"keeper,omitempty"`
	KeptUntil time.Time    `json:"keptUntil,omitzero"`
}

// ResourceResult is what became of one resource.
type ResourceResult struct {
	sdk.Ref
	Outcome ledger.Outcome `json:"outcome"`
	Reason  ledger.Reason  `json:"reason,omitempty"`
	Detail  string         `json:"detail,omitempty"`
	// Deadline is when the provider will delete a sandbox that was disowned or handed over.
	Deadline time.Time `json:"deadline,omitzero"`
	// Tree is as in [ledger.Receipt].
	Tree *ledger.Tree `json:"tree,omitempty"`

	// action is the decision behind it, unless that was to remove.
	action    decide.Action
	transient bool
	// unanswered means that the request was given up, and may yet land.
	unanswered bool
}

// Err joins every failure in the report: incomplete records and refused files.
func (r Report) Err() error {
	var failures []error
	for _, record := range r.Runs {
		if record.Outcome != ledger.Incomplete && record.Reason != ledger.Refused {
			continue
		}
		err := resourceFailures(record.Resources)
		if record.Detail != "" {
			err = errors.New(record.Detail)
		}
		failures = append(failures, fmt.Errorf("run %s: %w", record.ID, err))
	}
	return errors.Join(failures...)
}

// resourceFailures names the first failure, and counts the others.
func resourceFailures(resources []ResourceResult) error {
	var first error
	failed := 0
	for _, r := range resources {
		if r.Outcome != ledger.Failed {
			continue
		}
		if failed++; first == nil {
			first = fmt.Errorf("%s %q was not removed: %s", r.Kind, r.Name, r.Detail)
		}
	}
	if failed > 1 {
		return fmt.Errorf("%w (and %d more)", first, failed-1)
	}
	return first
}

func spared(ref sdk.Ref, reason ledger.Reason, detail string) ResourceResult {
	return ResourceResult{Ref: ref, Outcome: ledger.Spared, Reason: reason, Detail: detail, action: decide.Spare}
}

func failed(ref sdk.Ref, err error) ResourceResult {
	return ResourceResult{Ref: ref, Outcome: ledger.Failed, Detail: err.Error(), transient: isTransient(err), unanswered: errors.Is(err, dispatch.ErrUnanswered)}
}

// resultOf is for a resource that stays.
func resultOf(ref sdk.Ref, d decide.Decision) ResourceResult {
	result := ResourceResult{Ref: ref, Outcome: ledger.Spared, Reason: d.Reason, Detail: d.Detail, action: d.Action}
	if d.Action == decide.Wait || d.Action == decide.Refuse {
		result.Outcome, result.transient = ledger.Failed, d.Action == decide.Wait
	}
	return result
}

func isTransient(err error) bool { return sdk.Classify(err).Class == sdk.Transient }

func (r ResourceResult) isGone() bool {
	return r.Outcome == ledger.Removed || r.Outcome == ledger.AlreadyGone
}

// isListedStill is true of a result that leaves work for a later look.
func (r ResourceResult) isListedStill() bool {
	return r.Outcome == ledger.Failed || r.action == decide.Keep
}

func compareResults(a, b RecordResult) int {
	return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Backend, b.Backend), cmp.Compare(a.Endpoint, b.Endpoint))
}

func (p *pass) reportKept(run ledger.Run, state decide.RunState) {
	p.report(run, RecordResult{Outcome: ledger.Kept, Reason: state.Reason, Detail: state.Owner.Evidence})
}

// report gives every record of a run the same result.
func (p *pass) report(run ledger.Run, result RecordResult) {
	if len(run.Records) == 0 {
		p.reportRecord(run.ID, ledger.Record{}, result)
	}
	for _, record := range run.Records {
		p.reportRecord(run.ID, record, result)
	}
}

func (p *pass) reportRecord(id ledger.RunID, record ledger.Record, result RecordResult) {
	result.ID, result.Backend, result.Endpoint = id, record.Backend, record.Endpoint
	if result.Resources == nil {
		result.Resources = []ResourceResult{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.results = append(p.results, result)
}

// subject is what receipts are written about.
type subject struct {
	run    ledger.RunID
	brief  ledger.Brief
	record ledger.Record
	reason ledger.Reason
}

func (p *pass) receipts(ctx context.Context, about subject, results []ResourceResult) (err error) {
	receipts := make([]ledger.Receipt, len(results))
	for i, r := range results {
		receipts[i] = ledger.Receipt{
			Time: now(), Host: p.sweeper.Probe.Host, Run: about.run, Backend: about.record.Backend, Endpoint: about.record.Endpoint,
			Kind: r.Kind, Name: r.Name, ID: r.ID, Outcome: r.Outcome, Reason: cmp.Or(r.Reason, about.reason), Detail: r.Detail,
			Tree: r.Tree, About: about.brief,
		}
	}
	if len(receipts) > 0 {
		p.withFile(func() { err = p.store.WriteReceipts(ctx, receipts) })
	}
	return err
}
