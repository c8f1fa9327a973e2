package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/text"
	"github.com/reaper/reaper/sdk"
)

// ErrUnmatched means that the bound list names nothing that was listed, as a misread one would.
var ErrUnmatched = errors.New("the bound list names no listed resource")

// Scope says what to reconcile.
type Scope struct {
	Target dispatch.Target
	Kind   sdk.Kind
	Labels sdk.Labels
	// Bound is called after the listing. If it is nil, what is past its deadline label is removed.
	Bound          func(ctx context.Context, listed []sdk.Resource) (isBound func(sdk.Resource) bool, err error)
	Grace          time.Duration
	AllowUnmatched bool
}

// Reconciliation says what became of each resource in a scope. In a dry run it is the plan.
type Reconciliation struct {
	Backend   string           `json:"backend"`
	Endpoint  string           `json:"endpoint"`
	Resources []ResourceResult `json:"resources"`
	DryRun    bool             `json:"dryRun,omitempty"`
}

// Err reports the removals that failed.
func (r Reconciliation) Err() error { return resourceFailures(r.Resources) }

// Reconcile lists a scope, and removes what nothing is bound to.
func (s *Sweeper) Reconcile(ctx context.Context, scope Scope, options Options) (Reconciliation, error) {
	pool := dispatch.NewPassPool(s.Catalog)
	defer pool.Close()
	conn, err := pool.Open(ctx, scope.Target, "")
	if err != nil {
		return Reconciliation{}, err
	}
	var filters []sdk.Filter
	kinds := conn.KindsMeant(scope.Kind)
	if scope.Bound != nil && len(kinds) > 1 { // A list of namespaces would otherwise leave all that is in them unbound.
		return Reconciliation{}, fmt.Errorf("say with --kind what the bound list names; backend %s has %v", conn.Name, kinds)
	}
	for _, kind := range kinds {
		if !conn.Capabilities.Labels || !slices.Contains(conn.Kinds, kind) {
			return Reconciliation{}, fmt.Errorf("backend %s cannot list a %s by its labels, so it has no scope to reconcile: %w%s",
				conn.Name, kind, errors.ErrUnsupported, text.Suggest(kind, conn.Kinds))
		}
		filters = append(filters, sdk.Filter{Kind: kind, Labels: scope.Labels})
	}
	intent, reason := decide.Unbound, ledger.Unbound
	if scope.Bound == nil {
		intent, reason = decide.Expired, ledger.Expired
	}
	rules := decide.Scope{Labels: scope.Labels, Grace: scope.Grace, Listed: time.Now()}
	newRemover := func(options Options) *remover {
		r := s.newPass(options).newRemover(conn, intent, decide.Cover{}, reason)
		r.scope = rules
		return r
	}
	listed, err := newRemover(options).list(ctx, filters...)
	if err != nil {
		return Reconciliation{}, err
	}
	if scope.Bound != nil {
		if rules.IsBound, err = scope.Bound(ctx, listed); err != nil {
			return Reconciliation{}, fmt.Errorf("cannot tell what is bound, so nothing was removed: %w", err)
		}
	}
	// What is out of scope gets no receipt: every reconcile would repeat it.
	kept := []ResourceResult{}
	orphans := slices.DeleteFunc(slices.Clone(listed), func(resource sdk.Resource) bool {
		d := decide.InScope(intent, rules, resource)
		if d.Action != decide.Remove {
			kept = append(kept, resultOf(resource.Ref, d))
		}
		return d.Action != decide.Remove
	})
	remove := func(options Options) (_ Reconciliation, removals int, failure error) {
		r, results := newRemover(options), slices.Clip(kept)
		for _, kind := range kinds {
			more, err := r.remove(ctx, batch{found: sdk.Filter{Kind: kind}.Select(orphans)})
			results, failure = append(results, more...), errors.Join(failure, err)
		}
		return Reconciliation{Backend: conn.Name, Endpoint: conn.Endpoint, Resources: results, DryRun: options.DryRun}, r.pass.tally.removals(), failure
	}
	if scope.Bound != nil && !scope.AllowUnmatched && !slices.ContainsFunc(listed, rules.IsBound) {
		plan, removals, err := remove(Options{DryRun: true})
		if err == nil && removals > 0 {
			err = fmt.Errorf("%w, so all %d would go and nothing was removed; check the bound list, or pass --allow-unmatched", ErrUnmatched, removals)
		}
		plan.DryRun = options.DryRun || err != nil
		return plan, err
	}
	return withinLimit(options, remove)
}
