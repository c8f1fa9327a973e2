package sweep

import (
	"errors"
	"fmt"
	"time"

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
}

// ResourceResult is what became of one resource.
type ResourceResult struct {
	sdk.Ref
	Outcome ledger.Outcome `json:"outcome"`
	Reason  ledger.Reason  `json:"reason,omitempty"`
	Detail  string         `json:"detail,omitempty"`
	// Deadline is when the provider will delete a sandbox that was disowned or handed over.
	Deadline time.Time `json:"deadline,omitzero"`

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

func spared(r sdk.Resource, reason ledger.Reason, detail string) ResourceResult {
	return ResourceResult{Ref: r.Ref, Outcome: ledger.Spared, Reason: reason, Detail: detail}
}

func failed(ref sdk.Ref, err error) ResourceResult {
	return ResourceResult{Ref: ref, Outcome: ledger.Failed, Detail: err.Error(), transient: isTransient(err)}
}

func isTransient(err error) bool { return sdk.Classify(err).Class == sdk.Transient }

func (r ResourceResult) isGone() bool {
	return r.Outcome == ledger.Removed || r.Outcome == ledger.AlreadyGone
}
