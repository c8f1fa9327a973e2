package sdk

import (
	"slices"
	"time"
)

// Kind is a class of resource.
type Kind string

// A container, microVM, hosted box or process tree is a Sandbox.
const (
	Sandbox Kind = "sandbox"
	Network Kind = "network"
	Volume  Kind = "volume"
	Image   Kind = "image"
)

// Anchor is a resource that has a deadline on behalf of others, and takes them with it when that passes.
// Removing it takes nothing. Where a backend has this kind, only anchors have deadlines.
const Anchor Kind = "anchor"

// Exec is a command in a sandbox. It appears only in [DidLeave], under its sandbox's name.
const Exec Kind = "exec"

// State is a backend's word for a resource's condition. Backends use the constants where they
// fit, and their own words otherwise. No state protects a resource from removal.
type State string

// The states that have a common name.
const (
	Running State = "running"
	Stopped State = "stopped"
	Paused  State = "paused"
)

// Ref names one resource.
type Ref struct {
	Kind Kind `json:"kind"`
	// Name is the id where resources have no names.
	Name string `json:"name"`
	// ID wins over Name where it is set: a namesake with another id is not meant.
	ID string `json:"id,omitempty"`
}

// Is reports whether name is the resource's exact name or its whole id.
func (r Ref) Is(name string) bool {
	return name != "" && (name == r.Name || name == r.ID)
}

// Resource is one entry of a listing. Fields that a backend does not have stay zero.
type Resource struct {
	Ref
	State   State     `json:"state,omitempty"`
	Labels  Labels    `json:"labels,omitempty"`
	Created time.Time `json:"created,omitzero"`
	// Deadline is when the backend will delete the resource by itself.
	Deadline time.Time `json:"deadline,omitzero"`
	// UsedBy lists what would break if this went, stopped users included.
	UsedBy []Ref `json:"usedBy,omitempty"`
}

// Filter selects resources of one kind that meet all of its conditions.
type Filter struct {
	Kind Kind
	// Names, if there are any, selects resources whose exact name or whole id is among them.
	Names []string
	// Labels selects resources that carry every one of these pairs.
	Labels Labels
}

// Select returns the resources that match, for a backend that filters on the client.
func (f Filter) Select(resources []Resource) []Resource {
	named := make(map[string]bool, len(f.Names))
	for _, name := range f.Names {
		named[name] = name != ""
	}
	return slices.DeleteFunc(slices.Clone(resources), func(r Resource) bool {
		nameMatches := len(named) == 0 || named[r.Name] || named[r.ID]
		return r.Kind != f.Kind || !nameMatches || !r.Labels.Contain(f.Labels)
	})
}
