package ledger

import (
	"strings"

	"github.com/reaper/reaper/sdk"
)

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
