// Package profile reads the YAML files that describe a provider's HTTP API. docs/profiles.md is
// the reference for every key.
package profile

import (
	"time"

	"github.com/reaper/reaper/sdk"
)

// Profile describes one API. A section whose Request is zero was left out.
type Profile struct {
	URL         Setting            `yaml:"url"`
	Headers     map[string]Setting `yaml:"headers"`
	Vars        map[string]Setting `yaml:"vars"`
	Concurrency int                `yaml:"concurrency"`
	Rate        Rate               `yaml:"rate"`
	Settle      time.Duration      `yaml:"settle"`
	Fields      Fields             `yaml:"fields"`
	States      States             `yaml:"states"`
	List        List               `yaml:"list"`
	Get         Get                `yaml:"get"`
	Delete      Delete             `yaml:"delete"`
	Create      Create             `yaml:"create"`
	Lifetime    Lifetime           `yaml:"lifetime"`
	Capture     Capture            `yaml:"capture"`
}

// Rate is a token bucket for all calls.
type Rate struct {
	PerSecond float64 `yaml:"per_second"`
	Burst     int     `yaml:"burst"`
}

// Fields locates a sandbox's properties in its JSON object.
type Fields struct {
	ID       Path `yaml:"id"`
	Name     Path `yaml:"name"`
	Labels   Path `yaml:"labels"`
	State    Path `yaml:"state"`
	Created  Path `yaml:"created"`
	Deadline Path `yaml:"deadline"`
}

// States translates the provider's words. A sandbox in a Gone state counts as absent.
type States struct {
	Running []string `yaml:"running"`
	Stopped []string `yaml:"stopped"`
	Paused  []string `yaml:"paused"`
	Gone    []string `yaml:"gone"`
}

// List is the call that lists sandboxes.
type List struct {
	Request Route  `yaml:"request"`
	Items   Path   `yaml:"items"`
	Filter  Filter `yaml:"filter"`
	Page    Page   `yaml:"page"`
	Lags    bool   `yaml:"lags"`
}

// Filter says how labels are put in a query.
type Filter struct {
	Style FilterStyle `yaml:"style"`
	Param string      `yaml:"param"`
}

// FilterStyle is a way to spell labels in a query.
type FilterStyle string

// The filter styles, each shown for the parameter p.
const (
	Packed   FilterStyle = "packed"   // p=k%3Dv%26k2%3Dv2
	JSON     FilterStyle = "json"     // p={"k":"v"}
	Prefixed FilterStyle = "prefixed" // p.k=v
	Repeated FilterStyle = "repeated" // p=k:v&p=k2:v2
)

// Page says how to ask for a list's next page.
type Page struct {
	Size        int    `yaml:"size"`
	SizeParam   string `yaml:"size_param"`
	CursorParam string `yaml:"cursor_param"`
	NextHeader  string `yaml:"next_header"`
	NextField   Path   `yaml:"next_field"`
	NextItem    Path   `yaml:"next_item"`
	MoreField   Path   `yaml:"more_field"`
	Stable      bool   `yaml:"stable"`
}

// Get is the call that reads one sandbox.
type Get struct {
	Request Route `yaml:"request"`
	Item    Path  `yaml:"item"`
	ByName  bool  `yaml:"by_name"`
}

// Delete is the call that removes one sandbox.
type Delete struct {
	Request   Route         `yaml:"request"`
	Body      Object        `yaml:"body"`
	Wait      time.Duration `yaml:"wait"`
	Retry     []int         `yaml:"retry"`
	RenamesTo Pattern       `yaml:"renames_to"`
}

// Create is the call that makes a sandbox.
type Create struct {
	Request Route               `yaml:"request"`
	Body    Object              `yaml:"body"`
	Item    Path                `yaml:"item"`
	Fields  CreateFields        `yaml:"fields"`
	States  map[sdk.State]Route `yaml:"states"`
}

// CreateFields locates the arguments in a create's body.
type CreateFields struct {
	Name     Path `yaml:"name"`
	Image    Path `yaml:"image"`
	Command  Path `yaml:"command"`
	Labels   Path `yaml:"labels"`
	Lifetime Path `yaml:"lifetime"`
}

// Lifetime is the call that sets when the server deletes a sandbox.
type Lifetime struct {
	Unit       time.Duration   `yaml:"unit"`
	Request    Route           `yaml:"request"`
	Body       Object          `yaml:"body"`
	CreateMax  time.Duration   `yaml:"create_max"`
	CreateWith Object          `yaml:"create_with"`
	VoidIf     map[Path]string `yaml:"void_if"`
}

// Capture names the calls of other clients that bear on what a run owns.
type Capture struct {
	Env      string  `yaml:"env"`
	Creates  []Route `yaml:"creates"`
	Forks    []Route `yaml:"forks"`
	Relabels []Route `yaml:"relabels"`
	Extends  []Route `yaml:"extends"`
	Error    Object  `yaml:"error"`
}

func defaults() *Profile {
	return &Profile{
		Concurrency: 8,
		Rate:        Rate{PerSecond: 20, Burst: 20},
		Settle:      30 * time.Second,
		Delete:      Delete{Wait: 10 * time.Second},
	}
}
