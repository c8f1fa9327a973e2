package profile

import (
	"errors"
	"net/url"
	"path"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	placeholder = regexp.MustCompile(`\{\w+\}`)
	routeSyntax = regexp.MustCompile(`^(?i)(GET|POST|PUT|PATCH|DELETE)\s+(/[^\s?#]*)(?:\?([^\s#]*))?$`)
)

// Route is a method and a path below the profile's URL, with placeholders such as {id}.
type Route struct {
	Method, Path, Query string
}

// UnmarshalYAML reads "METHOD /path?query".
func (r *Route) UnmarshalYAML(node *yaml.Node) error {
	parts := routeSyntax.FindStringSubmatch(strings.TrimSpace(node.Value))
	switch {
	case parts == nil:
		return errors.New("want a method and a path, as in GET /v1/boxes")
	case strings.Contains(node.Value, "${"):
		return errors.New("a request cannot read the environment; define the value under vars, and write {name} here")
	case strings.ContainsAny(placeholder.ReplaceAllString(node.Value, ""), "{}"):
		return errors.New("a placeholder is one word in braces, as in {id}")
	}
	*r = Route{Method: strings.ToUpper(parts[1]), Path: parts[2], Query: parts[3]}
	_, badPath := url.PathUnescape(r.Path)
	_, badQuery := url.ParseQuery(r.Query)
	return errors.Join(badPath, badQuery)
}

// IsZero reports whether the route was left out.
func (r Route) IsZero() bool { return r.Method == "" }

func (r Route) String() string { return r.Method + " " + r.Path }

// URL returns the route's address, with values escaped and more added to its query.
func (r Route) URL(base string, values Values, more url.Values) string {
	address := base + expand(r.Path, values, url.PathEscape)
	query := strings.Trim(expand(r.Query, values, url.QueryEscape)+"&"+more.Encode(), "&")
	if query != "" {
		address += "?" + query
	}
	return address
}

// Match reports whether a request below base takes this route, and returns its {id}. It is as
// lenient about letter case and slashes as the most lenient server.
func (r Route) Match(method, base, requestPath string) (id string, ok bool) {
	want := strings.Split(path.Join("/", base, r.Path), "/")
	got := strings.Split(path.Join("/", requestPath), "/")
	if !strings.EqualFold(method, r.Method) || len(got) != len(want) {
		return "", false
	}
	for i, segment := range want {
		switch {
		case segment == "{id}":
			id = got[i]
		case !placeholder.MatchString(segment) && !strings.EqualFold(segment, got[i]):
			return "", false
		}
	}
	return id, true
}

func expand(template string, values Values, escape func(string) string) string {
	return placeholder.ReplaceAllStringFunc(template, func(name string) string {
		if value, ok := Scalar(values[strings.Trim(name, "{}")]); ok {
			return escape(value)
		}
		return name
	})
}

// Pattern is a regular expression for a whole name, with one group.
type Pattern struct{ whole *regexp.Regexp }

// UnmarshalYAML compiles the pattern.
func (p *Pattern) UnmarshalYAML(node *yaml.Node) (err error) {
	if p.whole, err = regexp.Compile("^(?:" + node.Value + ")$"); err == nil && p.whole.NumSubexp() != 1 {
		return errors.New("want a regular expression with one group, for the former name")
	}
	return err
}

// IsZero reports whether the pattern was left out.
func (p Pattern) IsZero() bool { return p.whole == nil }

// Group returns what the group matches in s, or all of s if the pattern does not match.
func (p Pattern) Group(s string) string {
	if p.IsZero() {
		return s
	}
	return p.whole.ReplaceAllString(s, "${1}")
}
