package conformance

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reaper/reaper/sdk"
)

func features() []Feature {
	return []Feature{Labels, Create, SetDeadline, Exec, Capture, Stopped, Paused, Unreachable}
}

// An addition is a capability that is newer than some sound plugins, so they owe no reason for its lack.
type addition string

const (
	examiner addition = "examine"
	remover  addition = "remove"
	resolver addition = "resolve"
)

func (s *suite) has(a addition) bool {
	can := s.description.Capabilities
	return map[addition]bool{examiner: can.Examine, remover: can.Remove, resolver: can.Resolve}[a]
}

func checkFeatureNames(unsupported map[Feature]string) error {
	for feature := range unsupported {
		if !slices.Contains(features(), feature) {
			return fmt.Errorf("%w: there is no feature %q; the features are %q", ErrConfig, feature, features())
		}
	}
	return nil
}

// declares reports whether the plugin's own description promises a feature.
func (s *suite) declares(feature Feature) bool {
	can := s.description.Capabilities
	return map[Feature]bool{
		Labels:      can.Labels,
		Create:      can.Create,
		SetDeadline: can.SetDeadline,
		Exec:        can.Exec,
		Capture:     can.Capture,
		Stopped:     slices.Contains(can.CreateStates, sdk.Stopped),
		Paused:      slices.Contains(can.CreateStates, sdk.Paused),
		Unreachable: !s.description.Local,
	}[feature]
}

func (s *suite) canTest(feature Feature) bool {
	switch feature {
	case Stopped, Paused:
		return s.declares(feature) || s.config.Create != nil
	case Unreachable:
		return s.config.Unreachable != "" || s.config.Outage != nil
	default:
		return s.declares(feature)
	}
}

// excuse returns the outcome of a case that does not run, or "" for one that does.
func (s *suite) excuse(c testCase) (Outcome, string) {
	if s.config.Match != nil && !s.config.Match.MatchString(c.name) {
		return LeftOut, fmt.Sprintf("it does not match %q", s.config.Match)
	}
	if c.optional != "" && !s.has(c.optional) {
		return Unsupported, fmt.Sprintf("the plugin does not declare %s, which is optional", c.optional)
	}
	reason := strings.TrimSpace(s.config.Unsupported[c.needs])
	stateWhy := fmt.Sprintf("state why it cannot (--unsupported %s=REASON, or Config.Unsupported)", c.needs)
	switch {
	case c.needs == "" || reason == "" && s.canTest(c.needs):
		return "", ""
	case reason != "" && !s.declares(c.needs):
		return Unsupported, reason
	case c.needs == Unreachable && s.declares(c.needs):
		return Failed, "the plugin is not local, so its target can be down: name one that is (--unreachable, or Config.Unreachable)"
	case reason != "":
		return Failed, fmt.Sprintf("the plugin declares %s, which contradicts the stated reason %q", c.needs, reason)
	case c.needs == Unreachable:
		return Failed, "name a target that does not answer (--unreachable, or Config.Unreachable), or " + stateWhy
	}
	return Failed, fmt.Sprintf("the plugin does not declare %s: declare it, or %s", c.needs, stateWhy)
}

// undeclared returns the feature that a case needs, if the plugin never claimed it and nobody has said why.
func (s *suite) undeclared(c testCase) Feature {
	if outcome, _ := s.excuse(c); outcome == Failed && !s.declares(c.needs) {
		return c.needs
	}
	return ""
}
