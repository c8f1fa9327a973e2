package tcprops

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
		if got, err := Parse([]byte(file)); err != nil || (got[HostKey] == "tcp://far:1") != want {
			t.Errorf("%q: got %q, %v", file, got, err)
		}
	}
}
