package ledger

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reaper/reaper/core/liveness"
	"github.com/reaper/reaper/sdk"
)

// FormatVersion is the newest format of a Run that this code understands.
const FormatVersion = 1

// RunID names a run. Ours are random lower-case hex; foreign ones may be any file name.
type RunID string

// Run is one claim on resources. Its JSON form is the owner file.
type Run struct {
	Version int       `json:"version"`
	ID      RunID     `json:"id"`
	Began   time.Time `json:"began"`
	Host    string    `json:"host"`
	// Owner is nil for a run that only its deadline or a call ends. A store keeps it as it is.
	Owner    *liveness.Owner `json:"owner,omitempty"`
	Parent   RunID           `json:"parent,omitempty"`
	Deadline time.Time       `json:"deadline,omitzero"`
	Lease    time.Duration   `json:"leaseNs,omitempty"`
	Renewed  time.Time       `json:"renewed,omitzero"`
	// Watchdog is the token by which a watchdog finds its runs.
	Watchdog string   `json:"watchdog,omitempty"`
	Ended    *Ending  `json:"ended,omitempty"`
	Records  []Record `json:"records,omitempty"`
	Job      *Job     `json:"job,omitempty"`

	// ReadAt is the store's clock when it read the run, and Lapsed its judgement of the lease.
	ReadAt time.Time `json:"-"`
	Lapsed bool      `json:"-"`
	// Foreign is set for files that have no owner file.
	Foreign *Foreign `json:"-"`
	// Flaw is set for a run that cannot be acted on. Its names still protect resources.
	Flaw *Flaw `json:"-"`
}

// Ending is the durable mark that a run is over.
type Ending struct {
	At     time.Time `json:"at"`
	Reason Reason    `json:"reason"`
	// Quiet is when the owner could start no more creates. It is zero while the owner lives on.
	Quiet time.Time `json:"quiet,omitzero"`
	// Clean means that no create was in flight either, so nothing has to settle.
	Clean bool `json:"clean,omitempty"`
	// Rebooted is when the machine started again, if a restart killed the owner.
	Rebooted time.Time `json:"rebooted,omitzero"`
}

// Foreign is what is known of a record that rightsize, or a person, wrote.
type Foreign struct {
	PID     int
	Started time.Time
	// Modified is the last change to any of its files.
	Modified time.Time
}

// Flaw says why a run cannot be acted on.
type Flaw struct {
	// Reason is Unparseable, NoRecord, Unrecognised, Refused or OwnerUnknown.
	Reason Reason
	Detail string
}

// Record is a run's entry for one backend and endpoint.
type Record struct {
	// Index is the record's place in its run, which never changes.
	Index int `json:"index"`
	// Backend is empty in a flawed run, whose names then protect on every backend.
	Backend  string `json:"backend"`
	Endpoint string `json:"endpoint,omitempty"`
	Identity string `json:"identity,omitempty"`
	Program  string `json:"program,omitempty"`
	// LocalTo is the only host from which the endpoint can be reached, if there is one.
	LocalTo   string     `json:"localTo,omitempty"`
	Kinds     []sdk.Kind `json:"kinds"`
	Selectors []Selector `json:"selectors,omitempty"`
	// Done means that all is reaped here, and the run is kept for something else.
	Done bool `json:"done,omitempty"`

	// Untrusted means that another machine may have written the record. Its Program is then not
	// run, and its Endpoint is reached only if this machine's own configuration names it.
	Untrusted bool `json:"-"`

	stem string // Set where the files were found by listing, not through an owner file.
}

// Selector covers every resource of a kind that carries all of its labels.
type Selector struct {
	Kind   sdk.Kind   `json:"kind"`
	Labels sdk.Labels `json:"labels"`
	Adopt  bool       `json:"adopt,omitempty"`
}

// Matches reports whether the selector covers the resource. With no labels it covers nothing.
func (s Selector) Matches(r sdk.Resource) bool {
	return s.Kind == r.Kind && len(s.Labels) > 0 && r.Labels.Contain(s.Labels)
}

// SamePlace reports whether two records may name the same resources. A doubt counts as yes.
func (r Record) SamePlace(other Record) bool {
	switch {
	case r.Backend == "" || other.Backend == "":
		return true
	case r.Backend != other.Backend:
		return false
	case r.Endpoint == "" || other.Endpoint == "" || r.Identity != "" && r.Identity == other.Identity || r.OtherKey(other):
		return true
	}
	otherMachine := r.LocalTo != other.LocalTo && r.Identity != other.Identity
	return r.Endpoint == other.Endpoint && !otherMachine
}

// OtherKey reports whether two endpoints differ only in the identities that end them. Those are two
// API keys, which may or may not be one account's.
func (r Record) OtherKey(other Record) bool {
	address, keyed := strings.CutSuffix(r.Endpoint, r.Identity)
	return keyed && r.Identity != "" && other.Identity != "" && r.Identity != other.Identity && other.Endpoint == address+other.Identity
}

// Find returns the run's record for the same backend, endpoint and identity as want.
func (r Run) Find(want Record) (Record, bool) {
	i := slices.IndexFunc(r.Records, func(have Record) bool {
		return have.Backend == want.Backend && have.Endpoint == want.Endpoint && have.Identity == want.Identity &&
			(have.LocalTo == want.LocalTo || have.Identity != "")
	})
	if i < 0 {
		return Record{}, false
	}
	return r.Records[i], true
}

// CheckOpen fails with ErrEnded, and the reason, if the run has ended.
func (r Run) CheckOpen() error {
	if r.Ended != nil {
		return fmt.Errorf("run %s %w (%s)", r.ID, ErrEnded, r.Ended.Reason)
	}
	return nil
}

// Merge adds a record, or its new kinds and selectors, to a run that has not ended.
func (r *Run) Merge(record Record) (stored Record, changed bool, err error) {
	if err := r.CheckOpen(); err != nil {
		return Record{}, false, err
	}
	stored, found := r.Find(record)
	if !found {
		record.Index = len(r.Records)
		r.Records = append(r.Records, record)
		return record, true, nil
	}
	for _, kind := range record.Kinds {
		if !slices.Contains(stored.Kinds, kind) {
			stored.Kinds, changed = append(stored.Kinds, kind), true
		}
	}
	for _, s := range record.Selectors {
		same := func(have Selector) bool {
			return have.Kind == s.Kind && have.Adopt == s.Adopt && maps.Equal(have.Labels, s.Labels)
		}
		if !slices.ContainsFunc(stored.Selectors, same) {
			stored.Selectors, changed = append(stored.Selectors, s), true
		}
	}
	r.Records[stored.Index] = stored
	return stored, changed, nil
}
