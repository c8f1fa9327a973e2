package decide

import (
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Intent is why a resource is being judged.
type Intent string

// Every path that ends a resource's life has one.
const (
	Reap    Intent = "reap"    // Its run is over.
	Release Intent = "release" // Its run goes on, and has asked.
	// Spent is Release for a process tree that its starter has seen end.
	Spent Intent = "spent"
	// TakeBack is for what a run has just made, and cannot record.
	TakeBack Intent = "take-back"
	// Unrecorded is Release for a run that cannot write the ledger, and so cannot hand anything over.
	Unrecorded Intent = "unrecorded"
	// Unbound and Expired are reconcile's, which acts for no run.
	Unbound Intent = "unbound"
	Expired Intent = "expired"
)

// Facts are all that is known when one resource is judged.
type Facts struct {
	Intent Intent
	// Host is the machine that judges, and Place where it has found the resource.
	Host  string
	Place ledger.Record
	// Own is the cover of the run that is acted for, and Scope what reconcile was asked.
	Own   Cover
	Scope Scope
	Sighting
	Ties sdk.Ties
	// Data has what is known of each resource in Ties.WritesTo.
	Data []Sighting
}

// Scope is a reconcile's.
type Scope struct {
	Labels sdk.Labels
	// IsBound only looks a resource up in what has been read.
	IsBound func(sdk.Resource) bool
	Grace   time.Duration
	// Listed is from before the listing, so that a slow one makes nothing look older.
	Listed time.Time
}

// Sighting is a resource, and the runs that have to do with it.
type Sighting struct {
	Resource sdk.Resource
	// Maker is the run that its label names, if the ledger has that.
	Maker *Maker
	// Holders are the records that may cover it, read after its removal was announced.
	Holders []Holder
	// Users would break if it went.
	Users []Sighting
}

// Maker is the run that a resource's label names.
type Maker struct {
	Run  ledger.Run
	Over bool
}

// Holder is a record at the same place, or maybe.
type Holder struct {
	Cover
	Over bool
	// Keeping means that it is over, but may yet hand what it covers to its keeper or its kin.
	Keeping bool
	// Heir means that it is to have all that the run which is reaped would remove.
	Heir bool
	// Sure means that it is surely at the same place.
	Sure bool
	// Releasing has what its run is letting go of at this moment, and Spared what this pass has
	// already spared for it.
	Releasing, Spared Names
	// These are as in [ledger.Cover].
	UnreadNames, UnreadSelectors bool
}

// mayCover leans towards yes.
func (h Holder) mayCover(r sdk.Resource) bool {
	isHeir := h.Heir && !h.Names.has(r.Ref, ledger.Disowned) // A bequest would undo that mark.
	return !h.Record.Done && (isHeir || h.UnreadNames || h.UnreadSelectors && len(r.Labels) > 0 || h.Covers(r))
}

// holds is true of a run that is not done with the resource.
func (h Holder) holds(r sdk.Resource) bool {
	return (h.Keeping || !h.Over && !h.Releasing.lists(r.Ref)) && h.mayCover(r)
}

// doubt says why nothing can be handed over to the holder, if that is so.
func (h Holder) doubt() string {
	switch {
	case h.Run.Flaw != nil || h.UnreadNames:
		return "cannot be read"
	case h.Run.Foreign != nil:
		return "is not one of reaper's"
	case h.Keeping:
		return "is handing it over to be kept"
	case !h.Sure:
		return "is at " + h.Record.Endpoint + ", which may be the same place"
	}
	return ""
}

// Action is what to do with a resource.
type Action string

const (
	// Remove it, and then drop its name.
	Remove Action = "remove"
	// Spare it, and drop its name once no create can land.
	Spare Action = "spare"
	// Keep spares it, and keeps its name.
	Keep Action = "keep"
	// Bequeath writes it to the Heirs. Only the next decision, on new facts, says whether that held.
	Bequeath Action = "bequeath"
	// Wait until its users have gone.
	Wait Action = "wait"
	// Refuse is Keep, as a failure.
	Refuse Action = "refuse"
)

// Decision is what becomes of a resource, and why.
type Decision struct {
	Action Action
	Reason ledger.Reason
	Detail string
	// Heirs are the runs that it is left to.
	Heirs []Cover
	// StopFirst is the time that it gets for a clean stop before it is removed, if it gets one.
	StopFirst time.Duration
}
