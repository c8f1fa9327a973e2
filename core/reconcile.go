package core

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/reaper/reaper/core/internal/bound"
	"github.com/reaper/reaper/core/sweep"
	"github.com/reaper/reaper/sdk"
)

const (
	// DefaultReconcileGrace gives a creator time to bind what it has made.
	DefaultReconcileGrace = 10 * time.Minute
	// NoGrace is the [ReconcileOptions.Grace] that protects nothing for being young or of unknown age.
	NoGrace time.Duration = -1
)

// ReconcileOptions say what to reconcile. They need Labels, and one of Bound and Expired.
type ReconcileOptions struct {
	Backend Target
	// Kind is sdk.Sandbox unless it is set.
	Kind sdk.Kind
	// Labels is the scope: nothing is touched that lacks one of them.
	Labels sdk.Labels
	// Bound returns the names or ids that are in use, in any letter case. It is called after the
	// listing, and if it fails nothing is removed. What a run that is not over covers is bound too.
	Bound func(ctx context.Context, listed []sdk.Resource) ([]string, error)
	// Expired removes what is past its reaper.deadline label, whichever host made it.
	Expired bool
	// Grace protects resources that are younger, or of unknown age. It is DefaultReconcileGrace.
	Grace time.Duration
	// AllowUnmatched goes on even if Bound names nothing that is listed, as a misread list would.
	AllowUnmatched bool
	// DryRun and MaxRemove are as in SweepOptions.
	DryRun    bool
	MaxRemove *int
}

// Reconcile lists a backend within a label scope, and removes what nothing is bound to. One failed
// removal stops nothing else.
func (e *Engine) Reconcile(ctx context.Context, options ReconcileOptions) (Reconciliation, error) {
	target, err := options.Backend.parse()
	_, unnamed := options.Labels[""]
	switch {
	case err != nil:
		return Reconciliation{}, err
	case len(options.Labels) == 0 || unnamed:
		return Reconciliation{}, invalid("reconcile needs at least one label, or its scope would be the whole backend")
	case (options.Bound != nil) == options.Expired:
		return Reconciliation{}, invalid("reconcile needs either what is bound, or --expired")
	case options.Grace < 0 && options.Grace != NoGrace:
		return Reconciliation{}, invalid("the grace cannot be negative")
	case e.isOff():
		return Reconciliation{}, ErrOff
	}
	scope := sweep.Scope{
		Target: target, Kind: cmp.Or(options.Kind, sdk.Sandbox), Labels: options.Labels,
		Grace: max(0, cmp.Or(options.Grace, DefaultReconcileGrace)), AllowUnmatched: options.AllowUnmatched,
	}
	if options.Bound != nil {
		scope.Bound = func(ctx context.Context, listed []sdk.Resource) (func(sdk.Resource) bool, error) {
			names, err := options.Bound(ctx, listed)
			return matchAny(names), err
		}
	}
	result, err := e.throughPlugins().Reconcile(ctx, scope, sweep.Options{DryRun: options.DryRun, MaxRemove: options.MaxRemove})
	return result, errors.Join(err, result.Err())
}

func matchAny(names []string) func(sdk.Resource) bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[strings.ToLower(strings.TrimSpace(name))] = true
	}
	delete(set, "")
	return func(r sdk.Resource) bool { return set[strings.ToLower(r.Name)] || set[strings.ToLower(r.ID)] }
}

// BoundInText serves [ReconcileOptions.Bound] from text in any format. It returns the listed names
// and ids that stand anywhere in it as a whole word, in any letter case. Text that is not UTF-8 or
// UTF-16, or is over 64 MiB, is an error. An id of 64 hex digits is also known by its first 12.
func BoundInText(text io.Reader, listed []sdk.Resource) ([]string, error) {
	names := make([]string, 0, 2*len(listed))
	for _, resource := range listed {
		names = append(names, resource.Name, resource.ID)
	}
	return bound.Find(text, names)
}
