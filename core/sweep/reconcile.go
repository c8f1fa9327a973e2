package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reaper/reaper/core/internal/deadline"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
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
	if !conn.Capabilities.Labels || !slices.Contains(conn.Kinds, scope.Kind) {
		return Reconciliation{}, fmt.Errorf("backend %s cannot list a %s by its labels, so it has no scope to reconcile: %w", conn.Name, scope.Kind, errors.ErrUnsupported)
	}
	// Ages count from before the listing, so that a slow one makes nothing look older.
	began := time.Now()
	listed, err := listAll(ctx, conn, []sdk.Filter{{Kind: scope.Kind, Labels: scope.Labels}})
	if err != nil {
		return Reconciliation{}, err
	}
	kept, orphans, anyBound, err := scope.sort(ctx, listed, began)
	if err != nil {
		return Reconciliation{}, fmt.Errorf("cannot tell what is bound, so nothing was removed: %w", err)
	}
	about := subject{reason: ledger.Unbound}
	if scope.Bound == nil {
		about.reason = ledger.Expired
	}
	remove := func(options Options) (Reconciliation, int, error) {
		p := s.newPass(options)
		results, err := p.newRemover(conn, about, nil).remove(ctx, batch{found: orphans})
		all := append(append([]ResourceResult{}, kept...), results...)
		return Reconciliation{Backend: conn.Name, Endpoint: conn.Endpoint, Resources: all, DryRun: options.DryRun}, p.tally.removals(), err
	}
	if scope.Bound != nil && !anyBound && !scope.AllowUnmatched {
		plan, removals, err := remove(Options{DryRun: true})
		if err == nil && removals > 0 {
			err = fmt.Errorf("%w, so all %d would go and nothing was removed; check the bound list, or pass --allow-unmatched", ErrUnmatched, removals)
		}
		plan.DryRun = options.DryRun || err != nil
		return plan, err
	}
	return withinLimit(options, remove)
}

func (s Scope) sort(ctx context.Context, listed []sdk.Resource, now time.Time) (kept []ResourceResult, orphans []sdk.Resource, anyBound bool, err error) {
	isBound := func(sdk.Resource) bool { return false }
	if s.Bound != nil {
		if isBound, err = s.Bound(ctx, listed); err != nil {
			return nil, nil, false, err
		}
	}
	for _, r := range listed {
		switch {
		case isBound(r):
			kept, anyBound = append(kept, spared(r, ledger.Bound, "")), true
		case s.Bound == nil && !isExpired(r, now):
			kept = append(kept, spared(r, ledger.NotExpired, ""))
		case s.Grace > 0 && r.Created.IsZero():
			kept = append(kept, spared(r, ledger.Young, "its age is unknown"))
		case s.Grace > 0 && now.Sub(r.Created) < s.Grace:
			kept = append(kept, spared(r, ledger.Young, "it is younger than "+s.Grace.String()))
		default:
			orphans = append(orphans, r)
		}
	}
	return kept, orphans, anyBound, nil
}

func isExpired(r sdk.Resource, now time.Time) bool {
	hard := deadline.Labelled(r)
	return !hard.IsZero() && now.After(hard)
}
