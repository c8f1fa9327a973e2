package decide

import (
	"slices"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Tenure is how a run's lease bears on a sandbox's deadline at its provider.
type Tenure struct {
	// Runs are those that the deadline must serve. With none, the lease leaves the sandbox alone.
	Runs []ledger.Run
	// Borrowed means that the run may lengthen the sandbox's life, and never shorten it.
	Borrowed bool
}

// Lease keeps a provider's deadline from taking what the run's own end would not.
func Lease(f Facts) Tenure {
	t := Tenure{Runs: []ledger.Run{f.Own.Run}}
	switch d := fate(f); {
	case d.Action == Remove:
	case d.Reason == ledger.HandedOver:
		for _, h := range f.Holders {
			if h.Run.ID != f.Own.Run.ID && h.holds(f.Resource) {
				t.Runs = append(t.Runs, h.Run)
			}
		}
	case d.Reason == ledger.KeepAlive, !f.Own.Covers(f.Resource), d.Reason == ledger.Namesake && f.Resource.Labels[sdk.LabelRun] == "":
		return Tenure{} // No run will hand it over.
	default:
		t.Borrowed = true
	}
	return t
}

// OutlivesAnchor keeps an anchor from taking what its run's own end would not. One that another run
// made serves only that run's lease, unless this run has inherited all that the other had.
func OutlivesAnchor(f Facts) bool {
	if f.Own.labels(f.Resource) || f.Own.inherits(f.Resource) {
		return fate(f).Action != Remove
	}
	return f.Own.Covers(f.Resource) || disowned(f).Action != ""
}

// Use returns the entries by which a run holds what it is about to use. There are none for what it
// covers or has disowned, and for what no other run would remove.
func Use(f Facts) []ledger.Entry {
	r := f.Resource
	if f.Own.Covers(r) || disowned(f).Action != "" {
		return nil
	}
	if !slices.ContainsFunc(f.Holders, func(h Holder) bool { return h.Run.ID != f.Own.Run.ID && f.isOwnedBy(h) }) {
		return nil
	}
	return Held.On(r.Ref)
}

func (f Facts) isOwnedBy(h Holder) bool {
	return h.mayCover(f.Resource) && Screen(f.asSeenBy(h, f.Sighting)).Action == Remove
}

// Successors returns the runs that must be given a resource's replacement, which has its labels and a new id.
// There are none for what no run would remove.
func Successors(f Facts) (heirs []Cover) {
	if !slices.ContainsFunc(f.Holders, f.isOwnedBy) {
		return nil
	}
	for _, h := range f.Holders {
		if h.holds(f.Resource) && h.doubt() == "" && !h.labels(f.Resource) {
			heirs = append(heirs, h.Cover)
		}
	}
	return heirs
}

// OwnTree returns why an owner must leave running a process tree that it started, if it must. The
// tree is its child, so a doubt about some other run's files is no reason.
func OwnTree(d Decision) ledger.Reason {
	if d.Reason == ledger.LetGo || d.Reason == ledger.HandedOver {
		return d.Reason
	}
	return ""
}
