package conformance

import (
	"errors"
	"fmt"
	"strings"
)

// Outcome is how a case ended.
type Outcome string

// The outcomes. Only Failed fails the suite.
const (
	Passed      Outcome = "passed"
	Failed      Outcome = "failed"
	Unsupported Outcome = "unsupported"
	LeftOut     Outcome = "left-out"
)

// Result is the outcome of one case.
type Result struct {
	Case    string  `json:"case"`
	Outcome Outcome `json:"outcome"`
	// Detail is what failed, why the case did not run, or what a case that passed could not check.
	Detail string `json:"detail,omitempty"`
}

// Report has a result for every case of the suite.
type Report struct {
	Endpoint string `json:"endpoint"`
	// Witnessed means that what exists was judged by [Config.Witness], not by the plugin.
	Witnessed bool     `json:"witnessed"`
	Results   []Result `json:"results"`
}

// Err joins the failures, and is nil if there are none.
func (r Report) Err() error {
	var failures []error
	for _, result := range r.Results {
		if result.Outcome == Failed {
			failures = append(failures, fmt.Errorf("%s: %s", result.Case, result.Detail))
		}
	}
	return errors.Join(failures...)
}

// String prints a line for each case, and a summary.
func (r Report) String() string {
	var text strings.Builder
	count := map[Outcome]int{}
	for _, result := range r.Results {
		count[result.Outcome]++
		line := fmt.Sprintf("%-11s  %-19s  %s", result.Outcome, result.Case, result.Detail)
		fmt.Fprintln(&text, strings.TrimSpace(line))
	}
	fmt.Fprintf(&text, "%d passed, %d failed, %d unsupported, %d left out", count[Passed], count[Failed], count[Unsupported], count[LeftOut])
	if !r.Witnessed {
		text.WriteString("; with no witness, the plugin's own listings were trusted")
	}
	return text.String()
}
