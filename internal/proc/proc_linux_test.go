package proc

import (
	"fmt"
	"testing"
)

// A process chooses its own name, and must not pass for another by it.
func FuzzStat(f *testing.F) {
	f.Add("sleep")
	f.Add("a) Z 1 1 1 (\n)")
	f.Fuzz(func(t *testing.T, name string) {
		_, _ = parseStat([]byte(name)) // Any line gives an answer or an error.
		line := fmt.Sprintf("7 (%s) S 2 3 4 0 -1 4194304 90 0 0 0 0 0 0 0 20 0 5 0 8812 2990080 224\n", name)
		want := Stat{State: 'S', Parent: 2, Group: 3, Threads: 5, Start: 8812}
		if got, err := parseStat([]byte(line)); got != want || err != nil {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
