package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/reaper/reaper/core/internal/bound"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/sweep"
	"github.com/reaper/reaper/sdk"
)

const (
	// DefaultReconcileGrace gives a creator time to bind what it has made.
	DefaultReconcileGrace = 10 * time.Minute
	// NoGrace is the [ReconcileOptions.Grace] that protects nothing for being young or of unknown age.
	NoGrace time.Duration = -1
)

// ReconcileOptions say what to reconcile. They need Labels, and either what is bound or Expired.
type ReconcileOptions struct {
	Backend Target
	// Kind is by default sdk.Sandbox, or the backend's only kind. In a cluster, Expired covers every kind,
	// and what is bound needs one.
	Kind sdk.Kind
	// Labels is the scope: nothing is touched that lacks one of them.
	Labels sdk.Labels
	// Bound returns the names or ids that are in use, in any letter case. It is called after the
	// listing, and if it fails nothing is removed. What a run that is not over covers is bound too.
	Bound func(ctx context.Context, listed []sdk.Resource) ([]string, error)
	// BoundLists is Bound for several sources, each of which must name something that is listed.
	BoundLists []BoundList
	// Expired removes what is past its reaper.deadline label, whichever host made it.
	Expired bool
	// Grace protects resources that are younger, or of unknown age. It is DefaultReconcileGrace.
	Grace time.Duration
	// AllowUnmatched goes on even if a list names nothing that is listed, as a misread list would.
	AllowUnmatched bool
	// DryRun and MaxRemove are as in SweepOptions.
	DryRun    bool
	MaxRemove *int
}

// BoundList is one source of what is bound.
type BoundList struct {
	// Name says which it is, in errors.
	Name string
	// Read is as [ReconcileOptions.Bound].
	Read func(ctx context.Context, listed []sdk.Resource) ([]string, error)
}

// Reconcile lists a backend within a label scope, and removes what nothing is bound to. One failed
// removal stops nothing else.
func (e *Engine) Reconcile(ctx context.Context, options ReconcileOptions) (Reconciliation, error) {
	target, err := options.Backend.parse()
	_, unnamed := options.Labels[""]
	lists := options.BoundLists
	if options.Bound != nil {
		lists = append([]BoundList{{Name: "Bound", Read: options.Bound}}, lists...)
	}
	switch {
	case err != nil:
		return Reconciliation{}, err
	case len(options.Labels) == 0 || unnamed:
		return Reconciliation{}, invalid("reconcile needs at least one label, or its scope would be the whole backend")
	case (len(lists) > 0) == options.Expired, slices.ContainsFunc(lists, func(list BoundList) bool { return list.Read == nil }):
		return Reconciliation{}, invalid("reconcile needs either what is bound, or --expired")
	case options.Grace < 0 && options.Grace != NoGrace:
		return Reconciliation{}, invalid("the grace cannot be negative")
	case e.isOff():
		return Reconciliation{}, ErrOff
	}
	scope := sweep.Scope{
		Target: target, Kind: options.Kind, Labels: options.Labels,
		Grace: max(0, cmp.Or(options.Grace, DefaultReconcileGrace)), AllowUnmatched: options.AllowUnmatched,
	}
	var read boundNames
	if len(lists) > 0 {
		scope.Bound = func(ctx context.Context, listed []sdk.Resource) (_ func(sdk.Resource) bool, err error) {
			// The sweep checks all the names together, which is enough for one list.
			if read, err = readBound(ctx, lists, listed); err == nil && len(lists) > 1 && len(read.unmatched) > 0 && !options.AllowUnmatched {
				err = ErrUnmatched
			}
			return matchAny(read.names), err
		}
	}
	result, err := e.throughPlugins().Reconcile(ctx, scope, sweep.Options{DryRun: options.DryRun, MaxRemove: options.MaxRemove})
	if len(lists) > 1 && errors.Is(err, ErrUnmatched) {
		return e.planOnly(ctx, scope, read, options.DryRun)
	}
	return result, errors.Join(err, result.Err())
}

// boundNames is what some lists have given.
type boundNames struct {
	names []string
	// unmatched are the lists that name nothing that is listed.
	unmatched []string
}

func readBound(ctx context.Context, lists []BoundList, listed []sdk.Resource) (read boundNames, err error) {
	for i, list := range lists {
		name := cmp.Or(list.Name, fmt.Sprint("list ", i+1))
		names, err := list.Read(ctx, listed)
		if err != nil {
			return boundNames{}, fmt.Errorf("%s: %w", name, err)
		}
		if read.names = append(read.names, names...); !slices.ContainsFunc(listed, matchAny(names)) {
			read.unmatched = append(read.unmatched, name)
		}
	}
	return read, nil
}

// planOnly answers for lists of which some are in doubt. That is no error if nothing would go.
func (e *Engine) planOnly(ctx context.Context, scope sweep.Scope, read boundNames, dryRun bool) (Reconciliation, error) {
	scope.AllowUnmatched = true
	scope.Bound = func(context.Context, []sdk.Resource) (func(sdk.Resource) bool, error) {
		return matchAny(read.names), nil
	}
	plan, err := e.throughPlugins().Reconcile(ctx, scope, sweep.Options{DryRun: true})
	if err == nil && slices.ContainsFunc(plan.Resources, func(r ResourceResult) bool { return r.Outcome == ledger.Removed }) {
		err = fmt.Errorf("%s: %w, so nothing was removed; check it, or pass --allow-unmatched", strings.Join(read.unmatched, ", "), ErrUnmatched)
	}
	plan.DryRun = dryRun || err != nil
	return plan, errors.Join(err, plan.Err())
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
// and ids that stand anywhere in it as a whole word, in any letter case. Bytes that are not UTF-8
// hide no name beside them. Binary data, or over 64 MiB, is an error. An id of 64 hex digits is also
// known by its first 12, and a cluster's object by its own name or its UID alone.
func BoundInText(text io.Reader, listed []sdk.Resource) ([]string, error) {
	names := make([]string, 0, 2*len(listed))
	whole := map[string][]string{}
	for _, resource := range listed {
		names = append(names, resource.Name, resource.ID)
		if uid, isPath := strings.CutPrefix(resource.ID, resource.Name+"/"); isPath {
			for _, part := range []string{path.Base(resource.Name), uid} {
				names, whole[part] = append(names, part), append(whole[part], resource.ID)
			}
		}
	}
	found, err := bound.Find(text, names)
	for _, part := range found {
		found = append(found, whole[part]...)
		delete(whole, part)
	}
	return found, err
}
