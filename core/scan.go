package core

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/reaper/reaper/core/sweep"
	"github.com/reaper/reaper/sdk"
)

// Ungrouped is the group of what has none of the labels that name one.
const Ungrouped = "none"

// groupLabels are tried in order: a Testcontainers session can have a Compose project, and both a run.
var groupLabels = []struct{ group, label string }{
	{"compose", "com.docker.compose.project"},
	{"testcontainers", "org.testcontainers.sessionId"},
	{"testcontainers", "org.testcontainers.session-id"},
	{"run", sdk.LabelRun},
}

// ScanOptions say where to look for what no run owns.
type ScanOptions struct {
	Backend Target
	// Kind, if set, is the only one to list. Otherwise all are, except for images that are in no group.
	Kind sdk.Kind
	// OlderThan, if set, leaves out what is younger, or of unknown age.
	OlderThan time.Duration
}

// Group is resources that no run owns, and that came from one source.
type Group struct {
	// Name is compose:PROJECT, testcontainers:SESSION, run:ID for a run that the ledger lacks, or Ungrouped.
	Name      string         `json:"name"`
	Resources []sdk.Resource `json:"resources"`
}

// Scan lists what no run in the ledger owns. It changes nothing.
func (e *Engine) Scan(ctx context.Context, options ScanOptions) ([]Group, error) {
	conn, err := e.open(ctx, options.Backend, options.Kind)
	if err != nil {
		return nil, err
	}
	kinds, listed := conn.Kinds, time.Now()
	if options.Kind != "" {
		kinds = []sdk.Kind{options.Kind}
	}
	resources, err := e.sweeper.Unowned(ctx, conn, kinds)
	if err != nil {
		return nil, err
	}
	members := map[string][]sdk.Resource{}
	for _, r := range resources {
		name := groupOf(r)
		isYoung := options.OlderThan > 0 && (r.Created.IsZero() || listed.Sub(r.Created) < options.OlderThan)
		if isPulled := r.Kind == sdk.Image && name == Ungrouped && options.Kind == ""; !isYoung && !isPulled {
			members[name] = append(members[name], r)
		}
	}
	groups := []Group{}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		groups = append(groups, Group{name, members[name]})
	}
	return groups, nil
}

func groupOf(r sdk.Resource) string {
	for _, g := range groupLabels {
		if value := r.Labels[g.label]; value != "" {
			return g.group + ":" + value
		}
	}
	return Ungrouped
}

// DiscardOptions name resources to remove, as [Engine.Scan] gave them.
type DiscardOptions struct {
	Backend   Target
	Resources []sdk.Resource
	// DryRun removes nothing, and returns the plan.
	DryRun bool
}

// Discard removes resources that no run owns. Every rule that spares still holds, so what a run has
// come to cover since the scan stays.
func (e *Engine) Discard(ctx context.Context, options DiscardOptions) (Reconciliation, error) {
	if e.isOff() {
		return Reconciliation{}, ErrOff
	}
	conn, err := e.open(ctx, options.Backend, "")
	if err != nil {
		return Reconciliation{}, err
	}
	result, err := e.sweeper.Discard(ctx, conn, options.Resources, sweep.Options{DryRun: options.DryRun})
	return result, errors.Join(err, result.Err())
}
