package capture

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reaper/reaper/sdk"
)

// object is a JSON object that keeps its members' order, spelling and text. The engine reads a key
// in any letter case and as often as it occurs, so every method acts on all of its spellings.
type object []member

type member struct {
	key   string
	value json.RawMessage
}

func parseObject(data []byte) (object, error) {
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("its body is not JSON: %w", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return nil, errors.New("its body is not a JSON object")
	}
	o := object{}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		m := member{key: fmt.Sprint(key)}
		if err := decoder.Decode(&m.value); err != nil {
			return nil, err
		}
		o = append(o, m)
	}
	return o, nil
}

func (o object) bytes() []byte {
	out := []byte{'{'}
	for i, m := range o {
		if i > 0 {
			out = append(out, ',')
		}
		out = fmt.Appendf(out, "%s:%s", encode(m.key), m.value)
	}
	return append(out, '}')
}

// labels merges every spelling, so that a later "labels":null erases nothing.
func (o object) labels() (sdk.Labels, error) {
	merged := sdk.Labels{}
	for _, m := range o {
		if !strings.EqualFold(m.key, "Labels") {
			continue
		}
		var labels sdk.Labels
		if json.Unmarshal(m.value, &labels) != nil {
			return nil, fmt.Errorf("its %q is not an object of strings", m.key)
		}
		maps.Copy(merged, labels)
	}
	return merged, nil
}

func (o object) withLabels(labels sdk.Labels) object {
	o = slices.DeleteFunc(slices.Clone(o), func(m member) bool { return strings.EqualFold(m.key, "Labels") })
	return append(o, member{"Labels", encode(labels)})
}

// edit changes the values of key that are a T. The others are the engine's to judge.
func edit[T any](o object, key string, change func(T) T) {
	for i, m := range o {
		var value T
		if strings.EqualFold(m.key, key) && json.Unmarshal(m.value, &value) == nil {
			o[i].value = encode(change(value))
		}
	}
}

func (o *object) UnmarshalJSON(data []byte) (err error) {
	if string(data) != "null" {
		*o, err = parseObject(data)
	}
	return err
}

func (o object) MarshalJSON() ([]byte, error) {
	if o == nil {
		return []byte("null"), nil
	}
	return o.bytes(), nil
}

// encode is for values that always have an encoding.
func encode[T any](value T) []byte {
	data, _ := json.Marshal(value)
	return data
}
