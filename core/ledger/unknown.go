package ledger

import (
	"encoding/json"
	"strings"
)

// withUnknownFields gives a run's new JSON the fields of its source that this release cannot hold.
func withUnknownFields(data, source []byte) ([]byte, error) {
	var run Run
	if err := json.Unmarshal(source, &run); err != nil {
		return nil, err
	}
	known, err := json.Marshal(run)
	if err != nil {
		return nil, err
	}
	return restore(data, source, known), nil
}

// restore adds to value, at any depth, what source has and known lacks. A run's lists only grow, so
// their items are matched by place.
func restore(value, source, known json.RawMessage) json.RawMessage {
	if items, sourceItems, knownItems, ok := decodeAll[[]json.RawMessage](value, source, known); ok {
		for i := range min(len(items), len(sourceItems), len(knownItems)) {
			items[i] = restore(items[i], sourceItems[i], knownItems[i])
		}
		value, _ = json.Marshal(items) // Its parts were JSON a moment ago.
	}
	if fields, sourceFields, knownFields, ok := decodeAll[map[string]json.RawMessage](value, source, known); ok && fields != nil {
		for key, old := range sourceFields {
			switch {
			case fields[key] != nil && knownFields[key] != nil:
				fields[key] = restore(fields[key], old, knownFields[key])
			case !hasField(fields, key) && !hasField(knownFields, key):
				fields[key] = old
			}
		}
		value, _ = json.Marshal(fields)
	}
	return value
}

func decodeAll[T []json.RawMessage | map[string]json.RawMessage](a, b, c json.RawMessage) (x, y, z T, ok bool) {
	ok = json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && json.Unmarshal(c, &z) == nil
	return x, y, z, ok
}

// hasField ignores letter case, as decoding does.
func hasField(fields map[string]json.RawMessage, key string) bool {
	for have := range fields {
		if strings.EqualFold(have, key) {
			return true
		}
	}
	return false
}
