package profile_test

import (
	"reflect"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/plugins/remote-api/internal/profile"
)

const minimal = `url: ${URL}
fields:
  id: id
list:
  request: GET /boxes
delete:
  request: DELETE /boxes/{id}
`

func TestBadProfileGetsFileLineAndCause(t *testing.T) {
	edit := func(before, after string) string { return strings.Replace(minimal, before, after, 1) }
	for source, want := range map[string]string{
		"":                                     "1: the profile is empty",
		"- a":                                  "1: want keys and values",
		"\xff\x00\xfe":                         "1: not UTF-8",
		strings.Repeat("#", 1<<20):             "1: a profile is at most 256 KiB",
		minimal + "---\nurl: x":                "8: a second document",
		minimal + "url: x":                     `8: not valid YAML: mapping key "url" already defined`,
		edit("  id", "\tid"):                   "3: not valid YAML: indent with spaces",
		"```yaml\n" + minimal:                  "1: not valid YAML: take out the ```",
		edit("  id: id", "  uid: id"):          "3: fields.uid: unknown key; the keys here are id, name,",
		edit("  id: id", "  name: n"):          "2: fields.id: missing",
		edit("url: ${URL}", ""):                "1: url: missing",
		edit("${URL}", "$URL"):                 "1: url: write a variable as ${NAME}",
		edit("GET /boxes", "/boxes"):           "5: list.request: want a method and a path",
		edit("GET /boxes", "GET /${APP}"):      "5: list.request: a request cannot read the environment",
		edit("GET /boxes", "GET /{app}"):       "5: list.request: {app} is not known here",
		edit("/boxes/{id}", "/boxes"):          "7: delete.request: lacks {id}",
		edit("/boxes/{id}", "/boxes/{id"):      "7: delete.request: a placeholder is one word",
		minimal + "  wait: 10":                 "8: delete.wait: want a duration with its unit",
		minimal + "  retry:\n  - 400\n  - x":   "10: delete.retry: want a whole number",
		minimal + "  renames_to: '('":          "8: delete.renames_to: error parsing regexp",
		minimal + "  body: {n: .inf}":          "8: delete.body: it cannot be sent as JSON",
		minimal + "concurrency: 1.5":           "8: concurrency: want a whole number",
		minimal + "concurrency: 0":             "8: concurrency: want 1 to 1024",
		minimal + "headers:\n  Key: ${URL}":    "9: headers.Key: URL is a secret here",
		minimal + "states:\n  gone: [x]":       "9: states.gone: needs fields.state",
		minimal + "lifetime:\n  unit: 1s":      "8: lifetime.request: missing",
		minimal + "capture:\n  env: OTHER":     "9: capture.env: want the variable",
		edit("list:", "list:\n  page: {a: 1}"): "5: list.page.a: unknown key",
	} {
		if _, err := profile.Parse("p.yaml", []byte(source)); err == nil || !strings.HasPrefix(err.Error(), "p.yaml:"+want) {
			t.Errorf("%.200q\ngave %v\nwant p.yaml:%s", source, err, want)
		}
	}
}

func TestProfileReadsTheSameHoweverItWasSaved(t *testing.T) {
	clean, err := profile.Parse("p.yaml", []byte(minimal))
	rig.Check(t, err)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(minimal)
	rig.Check(t, err)
	for _, source := range []string{
		wide, "\uFEFF" + minimal, strings.ReplaceAll(minimal, "\n", "  \r\n"), "---\n" + minimal + "---\n",
		strings.Replace(minimal, "GET ", "get  ", 1), strings.Replace(minimal, "id: id", "<<: {id: id}", 1), minimal + "get:\n",
		strings.ReplaceAll(minimal, " ", "\u00a0"), minimal + `concurrency: "8"`,
		`{"url":["${URL}"],"fields":{"id":"id"},"list":{"request":"GET /boxes"},"delete":{"request":"DELETE /boxes/{id}"}}`,
	} {
		if got, err := profile.Parse("p.yaml", []byte(source)); err != nil || !reflect.DeepEqual(got, clean) {
			t.Errorf("%q gave %+v, %v", source, got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(minimal)
	f.Add(minimal + "  body: &a {x: *a}\nstates: &b {running: *b, <<: *b}\ncapture: {creates: &c [*c]}")
	located := regexp.MustCompile(`^p\.yaml:[1-9]\d*: \S`)
	f.Fuzz(func(t *testing.T, source string) {
		if _, err := profile.Parse("p.yaml", []byte(source)); err != nil && !located.MatchString(err.Error()) {
			t.Errorf("the error has no place: %v", err)
		}
	})
}
