package pump

import (
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestWhatMatchesAPattern(t *testing.T) {
	for output, want := range map[string]bool{
		"a\nPASS\nb\n":            true,
		"PA|SS|\n":                true,
		"PASS\r\n":                true,
		"PASS":                    true,
		"50%\rPASS\n":             true,
		"\x1b[1;32mPASS\x1b[0m\n": true,
		"PASS|ED\n":               false,
		"PA\nSS\n":                false,
		"":                        false,
		strings.Repeat("x", 2*longestLine) + "|\nPASS\n": true,
	} {
		synctest.Test(t, func(t *testing.T) {
			a := NewActivity(regexp.MustCompile("^PASS$"))
			w := a.Watch(io.Discard)
			go func() {
				for piece := range strings.SplitSeq(output, "|") {
					_, _ = io.WriteString(w, piece)
					time.Sleep(time.Second)
				}
			}()
			if got, err := a.AwaitSilence(t.Context(), time.Hour, time.Minute); got != want || err != nil {
				t.Errorf("%.40q: matched %t, %v", output, got, err)
			}
		})
	}
}

func TestSilenceCountsFromWhenTheLastOutputWasRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := NewActivity(regexp.MustCompile("done"))
		slow, theirs := io.Pipe()
		began := time.Now()
		go func() { _, _ = io.WriteString(a.Watch(theirs), "done\n") }()
		time.AfterFunc(time.Hour, func() { _, _ = slow.Read(make([]byte, 5)) })
		matched, err := a.AwaitSilence(t.Context(), 0, time.Minute)
		if over := time.Since(began) - time.Hour - time.Minute; !matched || err != nil || over < 0 || over > time.Second {
			t.Errorf("matched %t, %v, %s late", matched, err, over)
		}
	})
}

func TestSilenceWithoutAMatchEndsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if _, err := NewActivity(regexp.MustCompile("done")).AwaitSilence(ctx, 0, time.Minute); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}
