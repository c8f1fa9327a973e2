package decide

import (
	"strconv"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// InScope applies only those of reconcile's rules that say what it is about.
func InScope(intent Intent, scope Scope, r sdk.Resource) Decision {
	return firstObjection([]rule{outOfScope}, Facts{Intent: intent, Scope: scope, Sighting: Sighting{Resource: r}})
}

// outOfScope has reconcile's own rules. A part goes by the resource that it came with.
func outOfScope(f Facts) Decision {
	r, scope := f.Resource, f.Scope
	switch hard := HardDeadline(r); {
	case f.actsForRun():
	case f.Intent == Unbound && scope.IsBound(r):
		return because(Spare, ledger.Bound, "")
	case f.Own.Names.noted(r.Ref, Part):
	case !r.Labels.Contain(scope.Labels):
		return because(Spare, ledger.Namesake, "it has just taken the name, and lacks the labels")
	case f.Intent == Expired && (hard.IsZero() || !scope.Listed.After(hard)):
		return because(Spare, ledger.NotExpired, "")
	case scope.Grace > 0 && r.Created.IsZero():
		return because(Spare, ledger.Young, "its age is unknown")
	case scope.Grace > 0 && scope.Listed.Sub(r.Created) < scope.Grace:
		return because(Spare, ledger.Young, "it is younger than %s", scope.Grace)
	}
	return Decision{}
}

// HardDeadline returns the deadline that a resource is labelled with, or zero.
func HardDeadline(r sdk.Resource) time.Time {
	seconds, err := strconv.ParseInt(r.Labels[sdk.LabelDeadline], 10, 64)
	if err != nil || seconds <= 0 || seconds > 1<<36 { // Beyond that it is not in seconds.
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}
