package text

import (
	"testing"
	"time"
)

func TestParseDuration(t *testing.T) {
	for written, want := range map[string]time.Duration{"0": 0, "1h30m": 90 * time.Minute, "2d": 48 * time.Hour, " 0.5d\r": 12 * time.Hour} {
		if got, err := ParseDuration(written); got != want || err != nil {
			t.Errorf("%q gave %s, %v", written, got, err)
		}
	}
	for _, written := range []string{"", "90", "d", "-1s", "-1d", "1h2d", "200000d"} {
		if got, err := ParseDuration(written); err == nil {
			t.Errorf("%q gave %s", written, got)
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	f.Add("106751.9d")
	f.Fuzz(func(t *testing.T, written string) {
		parsed, _ := ParseDuration(written)
		if again, err := ParseDuration(parsed.String()); again != parsed || err != nil {
			t.Errorf("%q gave %s, and that gave %s, %v", written, parsed, again, err)
		}
	})
}
