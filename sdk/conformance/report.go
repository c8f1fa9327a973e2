package conformance

import (
	"errors"
	"fmt"
	"slices"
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
	// Undeclared is set where the case failed without running, for a feature that the plugin does not
	// claim and that [Config.Unsupported] does not explain.
	Undeclared Feature `json:"undeclared,omitempty"`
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

// Undeclared lists the features that want either a declaration or a reason.
func (r Report) Undeclared() (undeclared []Feature) {
	for _, feature := range features() {
		if slices.ContainsFunc(r.Results, func(result Result) bool { return result.Undeclared == feature }) {
			undeclared = append(undeclared, feature)
		}
	}
	return undeclared
}

// String prints a line for each case, and a summary. It tells of undeclared features once.
func (r Report) String() string {
	var text strings.Builder
	count := map[Outcome]int{}
	untried := 0
	for _, result := range r.Results {
		if result.Undeclared != "" {
			untried++
			continue
		}
		count[result.Outcome]++
		line := fmt.Sprintf("%-11s  %-19s  %s", result.Outcome, result.Case, result.Detail)
		fmt.Fprintln(&text, strings.TrimSpace(line))
	}
	fmt.Fprintf(&text, "%d passed, %d failed, %d unsupported, %d left out", count[Passed], count[Failed], count[Unsupported], count[LeftOut])
	if !r.Witnessed {
		text.WriteString("; with no witness, the plugin's own listings were trusted")
	}
	if untried > 0 {
		fmt.Fprintf(&text, "\n%d more were not tried, since the plugin does not declare these: %s", untried, strings.Trim(fmt.Sprint(r.Undeclared()), "[]"))
	}
	return text.String()
}
