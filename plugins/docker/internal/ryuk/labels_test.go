package ryuk

import (
	"maps"
	"testing"

	"github.com/reaper/reaper/sdk"
)

func TestWhatOptsOut(t *testing.T) {
	by := func(language string, more sdk.Labels) sdk.Labels {
		labels := sdk.Labels{labelLibrary: "true", labelLanguage: language}
		maps.Copy(labels, more)
		return labels
	}
	for name, c := range map[string]struct {
		labels              sdk.Labels
		withRyuk, withoutIt bool
	}{
		"a stranger's":                {sdk.Labels{"a": "b"}, false, false},
		"Rust's":                      {sdk.Labels{labelLibrary + ".managed-by": "testcontainers"}, false, false},
		"Node's":                      {by("node", sdk.Labels{idOfTheRest: "1"}), false, false},
		"Node's with no auto cleanup": {by("node", nil), true, true},
		"Go's":                        {by("go", sdk.Labels{idOfJavaAndGo: "1", labelReap: "true"}), false, false},
		"Go's with Ryuk off":          {by("go", sdk.Labels{idOfJavaAndGo: "1"}), true, false},
		".NET's":                      {by("dotnet", sdk.Labels{idOfTheRest: "1", idOfDotNet: "1"}), false, false},
		".NET's with no clean-up":     {by("dotnet", sdk.Labels{idOfTheRest: "1", idOfDotNet: noSession}), true, false},
	} {
		with, without := New(t.Context(), Config{}).OptsOut(c.labels), New(t.Context(), Config{Disabled: true}).OptsOut(c.labels)
		if with != c.withRyuk || without != c.withoutIt {
			t.Errorf("%s: %t with Ryuk, and %t without", name, with, without)
		}
	}
}

func FuzzAFilterSelectsNoStranger(f *testing.F) {
	for _, seed := range []string{
		"label=org.testcontainers.sessionId=1&label=a=b", "label=com.docker.compose.project%3Dshop", "label=org.testcontainers=true",
		"label=" + idOfDotNet + "=" + noSession, "label=org.testcontainers.session-id", "label=org.testcontainers.session-id=", "", "label=%ff=a",
	} {
		f.Add(seed)
	}
	stranger := sdk.Labels{labelLibrary: "true", idOfDotNet: noSession, idOfTheRest: "", "a": "b"}
	f.Fuzz(func(t *testing.T, line string) {
		if filter, err := parseFilter(line); err == nil && stranger.Contain(filter) {
			t.Errorf("%q selects by %q", line, filter)
		}
	})
}

func TestOnlyRyuksOwnCreateIsPlayed(t *testing.T) {
	tests := sdk.Labels{labelLibrary: "true", labelLanguage: "go", idOfJavaAndGo: "db"}
	for name, labels := range map[string]sdk.Labels{"reaper_db": tests, "testcontainers-ryuk-1": {}, "testcontainers-ryuk-": tests} {
		if id, _ := sessionAskedFor(name, labels); id != "" {
			t.Errorf("%s is taken for the Ryuk of %q", name, id)
		}
	}
}
