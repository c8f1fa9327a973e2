package ryuk

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/reaper/reaper/sdk"
)

const (
	labelLibrary  = "org.testcontainers"
	labelLanguage = labelLibrary + ".lang"
	labelRyuk     = labelLibrary + ".ryuk"
	// labelReap is Go's, and only there while its Ryuk is enabled.
	labelReap = labelLibrary + ".reap"

	idOfDotNet    = labelLibrary + ".resource-reaper-session"
	idOfJavaAndGo = labelLibrary + ".sessionId"
	idOfTheRest   = labelLibrary + ".session-id"
	// noSession is the id that .NET gives what is not to be cleaned up.
	noSession = "00000000-0000-0000-0000-000000000000"

	composeProject = "com.docker.compose.project"
)

// idLabels has .NET's first, since that sets the last one too, even on what is to stay.
var idLabels = []string{idOfDotNet, idOfJavaAndGo, idOfTheRest}

// nodeProject matches the names that Node makes up for Compose projects.
var nodeProject = regexp.MustCompile(`^testcontainers-[0-9a-f]{12}$`)

// sessionOf returns the id of the session that is to clean up a resource, if there is one, and the filter
// that selects all of that session's.
func sessionOf(labels sdk.Labels, ryukOff bool) (id string, filter sdk.Labels) {
	i := slices.IndexFunc(idLabels, func(key string) bool { return labels[key] != "" })
	if i < 0 || labels[idLabels[i]] == noSession {
		return "", nil
	}
	id = labels[idLabels[i]]
	filter = sdk.Labels{idLabels[i]: id}
	switch {
	case labels[labelLanguage] != "go" || ryukOff:
	case labels[labelReap] == "true":
		filter[labelReap] = "true"
	default:
		return "", nil
	}
	return id, filter
}

// OptsOut reports whether Testcontainers has made something that it does not want cleaned up.
func (r *Ryuk) OptsOut(labels sdk.Labels) bool {
	if r.config.Disabled && labels[idOfDotNet] != "" {
		return false // With Ryuk off, .NET marks WithCleanUp(true) just as it does false.
	}
	id, _ := sessionOf(labels, r.config.Disabled)
	return id == "" && labels[labelLibrary] == "true" && labels[labelLanguage] != ""
}

// parseFilter reads one line of Ryuk's protocol.
func parseFilter(line string) (sdk.Labels, error) {
	query, err := url.ParseQuery(line)
	if err != nil {
		return nil, err
	}
	if !slices.Equal(slices.Collect(maps.Keys(query)), []string{"label"}) {
		return nil, errors.New("only labels can be filtered by")
	}
	filter := sdk.Labels{}
	for _, pair := range query["label"] {
		key, value, _ := strings.Cut(pair, "=")
		if old, repeated := filter[key]; key == "" || value == "" || repeated && old != value || !utf8.ValidString(pair) {
			return nil, fmt.Errorf("%q is not one key with one value", pair)
		}
		filter[key] = value
	}
	namesSession := slices.ContainsFunc(idLabels, func(key string) bool { return filter[key] != "" && filter[key] != noSession })
	if !namesSession && filter[composeProject] == "" {
		return nil, errors.New("it names neither a session nor a Compose project")
	}
	return filter, nil
}

var notPlain = regexp.MustCompile(`[^\w.-]`)

// runName shortens an id that a client has made up, and keeps one that a person has chosen.
func runName(id string) string {
	const madeUp, short = 32, 8
	if id = notPlain.ReplaceAllString(id, "_"); len(id) >= madeUp {
		id = id[:short]
	}
	return "testcontainers-" + id
}
