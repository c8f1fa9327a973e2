package decide

import (
	"slices"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// IsOwned reports whether any run in the ledger, over or not, may cover a resource.
func IsOwned(s Sighting) bool {
	return slices.ContainsFunc(s.Holders, func(h Holder) bool { return h.mayCover(s.Resource) })
}

// Started is why something stays that a captured command has started, and that lacks its run's label.
func Started(r sdk.Resource) ledger.Reason {
	switch {
	case r.Kind == sdk.Exec:
	case r.Labels.KeepAlive():
		return ledger.KeepAlive
	case r.Labels[sdk.LabelRun] != "":
		return ledger.OtherRun
	}
	return ledger.Started
}
