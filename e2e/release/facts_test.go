//go:build linux

package release

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/reaper/reaper/internal/test/world"
)

// facts is what a build shows of itself. A later one may only add to them.
type facts map[string]bool

func (f facts) add(format string, args ...any) { f[fmt.Sprintf(format, args...)] = true }

// expectKept fails for each of the release's facts that is not among the current ones. sample is
// one that the release is known to have, so that a comparison of nothing cannot pass.
func expectKept(t *testing.T, was, is facts, sample string) {
	t.Helper()
	all := slices.Sorted(maps.Keys(was))
	if !was[sample] {
		t.Errorf("%q is not among the release's %q", sample, all)
	}
	for _, fact := range all {
		if !is[fact] {
			t.Errorf("true of the release, and not of this build: %s", fact)
		}
	}
}

// addShape notes the path and type of each field in some JSON.
func (f facts) addShape(t *testing.T, name, output string) {
	t.Helper()
	walk(name+": ", world.Decode[any](t, output), func(int) string { return "[]" }, func(path string, value any) {
		f.add("%s is a %T", path, value)
	})
}

// addValues notes the path and value of each field, and the length of each list, but for the fields
// whose wording is free.
func (f facts) addValues(t *testing.T, name, output string) {
	t.Helper()
	walk(name+": ", world.Decode[any](t, output), func(i int) string { return fmt.Sprintf("[%d]", i) }, func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			delete(value, "evidence")
			delete(value, "notes")
		case []any:
			f.add("%s has %d", path, len(value))
		default:
			f.add("%s = %v", path, value)
		}
	})
}

// walk visits a value, and then what it holds. A null says nothing, so it is passed over.
func walk(path string, value any, index func(int) string, visit func(path string, value any)) {
	if value == nil {
		return
	}
	visit(path, value)
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			walk(path+"."+key, field, index, visit)
		}
	case []any:
		for i, item := range value {
			walk(path+index(i), item, index, visit)
		}
	}
}
