package profile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Object is a JSON object whose shape only the provider knows.
type Object map[string]any

// UnmarshalYAML keeps nested objects plain maps, as they are in decoded JSON.
func (o *Object) UnmarshalYAML(node *yaml.Node) error {
	var plain map[string]any
	if err := node.Decode(&plain); err != nil {
		return errors.New("want keys and values")
	}
	if _, err := json.Marshal(plain); err != nil {
		return errors.New("it cannot be sent as JSON")
	}
	*o = plain
	return nil
}

// DecodeJSON reads exactly one value, and keeps the digits of its numbers.
func DecodeJSON(data []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\uFEFF"))))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("more follows the JSON value")
	}
	return value, nil
}

// Values fills placeholders. A json.Number that stands alone in a body stays a number.
type Values map[string]any

// Fill returns a deep copy with its placeholders replaced.
func (o Object) Fill(values Values) Object {
	return fill(map[string]any(o), values).(map[string]any)
}

func fill(value any, values Values) any {
	switch value := value.(type) {
	case map[string]any:
		filled := make(map[string]any, len(value))
		for key, member := range value {
			filled[key] = fill(member, values)
		}
		return filled
	case []any:
		filled := make([]any, len(value))
		for i, element := range value {
			filled[i] = fill(element, values)
		}
		return filled
	case string:
		if whole, ok := values[strings.Trim(value, "{}")]; ok && placeholder.FindString(value) == value {
			return whole
		}
		return expand(value, values, func(s string) string { return s })
	}
	return value
}

// Path leads into JSON objects by keys joined with dots. The empty path leads nowhere.
type Path string

// Get returns the value at the path, and whether its key is there.
func (p Path) Get(root any) (any, bool) {
	if p == "" {
		return nil, false
	}
	if object, ok := root.(Object); ok {
		root = map[string]any(object)
	}
	for key := range strings.SplitSeq(string(p), ".") {
		object, _ := root.(map[string]any)
		var ok bool
		if root, ok = object[key]; !ok {
			return nil, false
		}
	}
	return root, true
}

// Within is Get for a path that, if empty, means the root.
func (p Path) Within(root any) (any, bool) {
	if p == "" {
		return root, true
	}
	return p.Get(root)
}

// Text returns the string, number or boolean at the path, or "".
func (p Path) Text(root any) string {
	value, _ := p.Get(root)
	text, _ := Scalar(value)
	return text
}

// Set puts a value at the path, making objects on the way. A nil value removes the key.
func (p Path) Set(root Object, value any) {
	key, rest, nested := strings.Cut(string(p), ".")
	switch {
	case nested:
		inner, ok := root[key].(map[string]any)
		if !ok {
			inner = map[string]any{}
			root[key] = inner
		}
		Path(rest).Set(inner, value)
	case value == nil:
		delete(root, key)
	case key != "":
		root[key] = value
	}
}

// Scalar spells a decoded string, number or boolean.
func Scalar(value any) (string, bool) {
	switch value := value.(type) {
	case string:
		return value, true
	case json.Number, bool, int, float64:
		spelt, err := json.Marshal(value)
		return string(spelt), err == nil
	}
	return "", false
}
