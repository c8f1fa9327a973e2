package remoteapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/reaper/reaper/plugins/remote-api/internal/profile"
)

// maxStamped is the largest body that the proxy labels.
const maxStamped = 4 << 20

type stamped struct {
	body []byte
	// owned is false for a keep-alive sandbox, whose request is passed on as it came.
	owned bool
	// deadline is what the body asks for, if the run bounds it.
	deadline time.Time
}

// stampCreate adds the run's labels to a client's request and, unless bound is zero, a lifetime.
func (p *proxy) stampCreate(raw []byte, bound time.Time) (s stamped, err error) {
	body, err := decodeBody(raw)
	if err != nil {
		return s, err
	}
	path := p.profile.Create.Fields.Labels
	if err := unify(body, path, true); err != nil {
		return s, err
	}
	if labels, _ := readLabels(path, body); labels.KeepAlive() {
		return stamped{body: raw}, nil
	}
	addLabels(path, body, p.stamp().Labels)
	if !bound.IsZero() {
		lifetime, err := p.lifetimeFor(body, time.Until(bound))
		if err != nil {
			return s, err
		}
		p.boundCreate(body, lifetime)
		s.deadline = time.Now().Add(lifetime)
	}
	s.owned = true
	s.body, err = json.Marshal(body)
	return s, err
}

func decodeBody(raw []byte) (profile.Object, error) {
	if len(bytes.TrimSpace(raw)) == 0 {
		return profile.Object{}, nil
	}
	value, err := profile.DecodeJSON(raw)
	body, ok := value.(map[string]any)
	if err != nil || !ok || !utf8.Valid(raw) {
		return nil, errors.New("its body is not a JSON object")
	}
	return body, nil
}

// lifetimeFor keeps a client's own shorter lifetime, unless that was only going to pause.
func (p *proxy) lifetimeFor(body profile.Object, most time.Duration) (time.Duration, error) {
	path, lifetime := p.profile.Create.Fields.Lifetime, p.profile.Lifetime
	deletes := true
	for key, want := range lifetime.CreateWith {
		if err := unify(body, profile.Path(key), false); err != nil {
			return 0, err
		}
		if got, _ := profile.Path(key).Get(body); got != nil && want != nil && !sameJSON(got, want) {
			deletes = false
		}
	}
	if err := unify(body, path, false); err != nil {
		return 0, err
	}
	units, err := strconv.ParseFloat(path.Text(body), 64)
	if err != nil || !(units > 0) {
		return p.atCreation(most), nil
	}
	own := time.Duration(min(units*float64(lifetime.Unit), float64(most)))
	if !deletes {
		return max(own, p.atCreation(most)), nil
	}
	return own, nil
}

func sameJSON(a, b any) bool {
	first, isScalar := profile.Scalar(a)
	second, _ := profile.Scalar(b)
	return isScalar && first == second || reflect.DeepEqual(a, b)
}

// unify leaves one spelling of each key on a path. Some servers read keys in any letter case,
// where a client's "Metadata":null would erase the stamp.
func unify(body map[string]any, path profile.Path, isObject bool) error {
	name, rest, nested := strings.Cut(string(path), ".")
	var kept any
	merged := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(body)) {
		if name == "" || !strings.EqualFold(key, name) {
			continue
		}
		value := body[key]
		delete(body, key)
		switch object, ok := value.(map[string]any); {
		case value == nil:
		case !nested && !isObject:
			kept = value
		case !ok:
			return fmt.Errorf("%q is not an object", key)
		default:
			maps.Copy(merged, object)
			kept = merged
		}
	}
	if kept != nil {
		body[name] = kept
	}
	if nested {
		return unify(merged, profile.Path(rest), isObject)
	}
	return nil
}
