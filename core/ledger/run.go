package ledger

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reaper/reaper/core/liveness"
)

// FormatVersion is the newest format of a Run that this code understands.
const FormatVersion = 1

// RunID names a run. Ours are random lower-case hex; foreign ones may be any file name.
type RunID string

// NewRunID returns a random one.
func NewRunID() RunID {
	var id [8]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return RunID(hex.EncodeToString(id[:]))
}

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
	// Grace is the time that a sandbox with lasting data gets to stop in. Zero means the default, and
	// less than zero none.
	Grace time.Duration `json:"graceNs,omitempty"`
	// Watchdog is the token by which a watchdog finds its runs.
	Watchdog string   `json:"watchdog,omitempty"`
	Ended    *Ending  `json:"ended,omitempty"`
	Records  []Record `json:"records,omitempty"`
	Job      *Job     `json:"job,omitempty"`
	About    About    `json:"about,omitzero"`
	Exit     Exit     `json:"exit,omitzero"`
	Keep     Keep     `json:"keep,omitzero"`
	// Keeps is set in a keeper.
	Keeps *Keeping `json:"keeps,omitempty"`
	// OwnerIsMain means that the owner, named by its pid, is the run's command: its exit status is the run's.
	OwnerIsMain bool `json:"ownerIsMain,omitempty"`
	// Extended means that the deadline has been moved since the run began.
	Extended bool `json:"extended,omitempty"`

	// ReadAt is the store's clock when it read the run, and Lapsed its judgement of the lease.
	ReadAt time.Time `json:"-"`
	Lapsed bool      `json:"-"`
	// Foreign is set for files that have no owner file.
	Foreign *Foreign `json:"-"`
	// Flaw is set for a run that cannot be acted on. Its names still protect resources.
	Flaw *Flaw `json:"-"`

	// source is the JSON that the run was read from, if that has fields of a later release.
	source []byte
	// salvaged is what could be made out of a flawed run.
	salvaged salvage
}

// Ending is the durable mark that a run is over.
type Ending struct {
	At     time.Time `json:"at"`
	Reason Reason    `json:"reason"`
	// Quiet is when the owner could start no more creates. It is zero while the owner lives on.
	Quiet time.Time `json:"quiet,omitzero"`
	// TreesEnded is when the last process tree of the run's family ended, if that was after At.
	TreesEnded time.Time `json:"treesEnded,omitzero"`
	// Clean means that no create was in flight either, so nothing has to settle.
	Clean bool `json:"clean,omitempty"`
	// Rebooted is when the machine started again, if a restart killed the owner.
	Rebooted time.Time `json:"rebooted,omitzero"`
	// KeptUntil is set if the run's resources are to outlast it, and Keeper once a run has been made for that.
	KeptUntil time.Time `json:"keptUntil,omitzero"`
	Keeper    RunID     `json:"keeper,omitempty"`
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

// CheckWhole fails with the detail of the run's flaw, if it has one.
func (r Run) CheckWhole() error {
	if r.Flaw != nil {
		return errors.New(r.Flaw.Detail)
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

// Reopen is Merge for an [Amender]. It adds nothing, and fails with ErrNotFound for a record that is done.
func (r *Run) Reopen(record Record) (stored Record, changed bool, err error) {
	if stored, found := r.Find(record); found && !stored.Done {
		return stored, false, nil
	}
	return Record{}, false, fmt.Errorf("the record of run %s %w", r.ID, ErrNotFound)
}
