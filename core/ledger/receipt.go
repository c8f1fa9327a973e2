package ledger

import (
	"time"

	"github.com/reaper/reaper/sdk"
)

// Outcome is what became of a record or a resource.
type Outcome string

// The outcomes of a record.
const (
	Reaped     Outcome = "reaped"
	Incomplete Outcome = "incomplete"
	Cleaned    Outcome = "cleaned"
	Kept       Outcome = "kept"
)

// The outcomes of a resource.
const (
	Removed     Outcome = "removed"
	AlreadyGone Outcome = "already-gone"
	Spared      Outcome = "spared"
	Failed      Outcome = "failed"
	// Unmatched is for a name, given to a release, that neither the backend nor the run knows.
	Unmatched Outcome = "unmatched"
)

// Reason explains an outcome.
type Reason string

// Why a run is over, or a resource was removed.
const (
	OwnerDead   Reason = "owner-dead"
	Closed      Reason = "closed"
	EndedByCall Reason = "ended"
	PastDue     Reason = "deadline"
	LeaseLapsed Reason = "lease-lapsed"
	ParentEnded Reason = "parent-ended"
	Resumed     Reason = "resumed"
	Released    Reason = "released"
	Unbound     Reason = "unbound"
	Expired     Reason = "expired"
	Unowned     Reason = "unowned"
)

// Why a record is kept or cleaned.
const (
	OwnRun            Reason = "own-run"
	OwnerAlive        Reason = "owner-alive"
	OwnerUnknown      Reason = "owner-unknown"
	Unparseable       Reason = "unparseable"
	UnparseableRecent Reason = "unparseable-recent"
	NoRecord          Reason = "no-record"
	Unrecognised      Reason = "unrecognised"
	Refused           Reason = "refused"
	NoPlugin          Reason = "no-plugin"
	OtherBackend      Reason = "other-backend"
	Settling          Reason = "settling"
	WaitingElsewhere  Reason = "waiting-elsewhere"
	NotConfigured     Reason = "endpoint-not-configured"
	Claimed           Reason = "claimed"
	Forced            Reason = "forced"
)

// Why a resource is spared.
const (
	KeepAlive  Reason = "keep-alive"
	LetGo      Reason = "disowned"
	Namesake   Reason = "namesake"
	OtherRun   Reason = "other-run"
	HandedOver Reason = "handed-over"
	InUse      Reason = "in-use"
	NotCovered Reason = "not-covered"
	Bound      Reason = "bound"
	Young      Reason = "young"
	NotExpired Reason = "not-expired"
	// Lingering resources have been handed over to their run's keeper.
	Lingering Reason = "lingering"
	// Started is for what a captured command left running, and no run owns.
	Started Reason = "started"
	// InDoubt keeps the name too, and so its record.
	InDoubt Reason = "in-doubt"
)

// Receipt records what became of a resource or, where it has no name, of a whole record.
type Receipt struct {
	Time time.Time `json:"time"`
	// Host is the machine that acted.
	Host string `json:"host"`
	// Run is empty for what reconcile removed.
	Run      RunID    `json:"run,omitempty"`
	Backend  string   `json:"backend,omitempty"`
	Endpoint string   `json:"endpoint,omitempty"`
	Kind     sdk.Kind `json:"kind,omitempty"`
	Name     string   `json:"name,omitempty"`
	ID       string   `json:"id,omitempty"`
	Outcome  Outcome  `json:"outcome"`
	Reason   Reason   `json:"reason,omitempty"`
	Detail   string   `json:"detail,omitempty"`
	// Tree is set for a process tree, if its backend can tell what was in it.
	Tree  *Tree `json:"tree,omitempty"`
	About Brief `json:"about,omitzero"`
}

// Tree is what was in a process tree that has gone.
type Tree struct {
	// Killed are the processes that did not end by themselves: a program's name, and its pid as the id.
	Killed []sdk.Ref `json:"killed,omitempty"`
}

// ReceiptQuery selects the receipts that meet all of its conditions.
type ReceiptQuery struct {
	Run RunID
	// Name is a resource's name or id.
	Name  string
	Since time.Time
}

func (q ReceiptQuery) matches(r Receipt) bool {
	return (q.Run == "" || q.Run == r.Run) && (q.Name == "" || q.Name == r.Name || q.Name == r.ID) && !r.Time.Before(q.Since)
}
