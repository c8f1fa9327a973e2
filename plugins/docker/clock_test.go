package docker

import (
	"testing"
	"time"
)

// A test cannot give a real engine a wrong clock, so this one stays with the arithmetic.
func TestCreationTimesAreMovedToThisClock(t *testing.T) {
	asked := time.Date(2030, 1, 1, 12, 0, 0, 5e8, time.UTC)
	for engineTime, want := range map[string]time.Duration{
		"2030-01-01T12:00:00.7Z":    0,
		"2030-01-01T13:00:00+01:00": 0,
		"2030-01-01T12:10:01.5Z":    10 * time.Minute,
		"2030-01-01T09:00:00.5Z":    -3 * time.Hour,
		"not a time":                0,
	} {
		b := backend{ahead: clockLead(engineTime, asked, asked.Add(time.Second))}
		if got := b.localTime(asked.Add(want)); !got.Equal(asked) {
			t.Errorf("an engine that says %s: %s became %s", engineTime, asked.Add(want), got)
		}
	}
}
