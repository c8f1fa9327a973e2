package msb

import (
	"strings"
	"testing"
)

func TestOnlyAListIsAnEmptyList(t *testing.T) {
	for _, output := range []string{"", "null", "{}", "No sandboxes found.", `[{"name":"a"}`, `[{"id":1}]`} {
		if found, err := parseListing([]byte(output)); err == nil {
			t.Errorf("%q was read as %v", output, found)
		}
	}
}

func FuzzParseListing(f *testing.F) {
	f.Add(`[{"created_at":"2026-12-25T03:54:08.015808398+00:00","name":"s1","status":"Stopped"}]`)
	f.Add(`[{"created_at":null,"name":"s1"}]`)
	f.Fuzz(func(t *testing.T, output string) {
		found, err := parseListing([]byte(output))
		if err == nil && !strings.HasPrefix(strings.TrimSpace(output), "[") {
			t.Errorf("%q was read as a list", output)
		}
		for _, resource := range found {
			if resource.Name == "" {
				t.Errorf("%q gave a sandbox with no name", output)
			}
		}
	})
}
