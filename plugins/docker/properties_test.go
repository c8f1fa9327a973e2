package docker

import "testing"

func TestTestcontainersHostInEverySpelling(t *testing.T) {
	for file, want := range map[string]bool{
		"tc.host=tcp\\://far\\:1\n":                    true,
		"\ufeff  tc.host : tcp://far:1\r\n":            true,
		"a=${b}\rtc.host tcp://far:1":                  true,
		"#f\xfcr Java\ntc.host=tcp://far:1":            true,
		"tc.host=\ntestcontainers.reuse.enable=true\n": false,
		"#tc.host=tcp://far:1\ntc.hosts=1":             false,
		"":                                             false,
	} {
		if got := setsHost([]byte(file)); got != want {
			t.Errorf("%q: got %t", file, got)
		}
	}
}
