package pump

import (
	"bytes"
	"context"
	"io"
	"regexp"
	"sync"
	"time"
)

// longestLine is how much of a line's start a pattern gets to see.
const longestLine = 1 << 20

// styling matches the escape sequences that colour text and move the cursor.
var styling = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]`)

// Activity watches a command's output for silence, and for a line that matches a pattern.
type Activity struct {
	pattern *regexp.Regexp

	mu      sync.Mutex
	streams []*watched
	// stirred means that there has been output since the last look.
	stirred bool
	writing int
	matched bool
}

// NewActivity takes a nil pattern for one that never matches.
func NewActivity(pattern *regexp.Regexp) *Activity { return &Activity{pattern: pattern} }

// Watch returns a writer to use in place of to, for one stream.
func (a *Activity) Watch(to io.Writer) io.Writer {
	a.mu.Lock()
	defer a.mu.Unlock()
	w := &watched{Activity: a, to: to}
	a.streams = append(a.streams, w)
	return w
}

type watched struct {
	*Activity
	to io.Writer
	// line is the unfinished one, and tried means that it has not grown since it was matched.
	line  []byte
	tried bool
}

func (w *watched) Write(p []byte) (int, error) {
	w.mu.Lock()
	w.writing++
	w.scan(p)
	w.mu.Unlock()
	// A command that waits for a slow reader is not silent.
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.writing--
		w.stirred = true
	}()
	return w.to.Write(p)
}

func (w *watched) scan(p []byte) {
	for w.pattern != nil && !w.matched && len(p) > 0 {
		piece, rest, whole := bytes.Cut(p, []byte{'\n'})
		w.line, w.tried = append(w.line, piece[:min(len(piece), longestLine-len(w.line))]...), false
		if p = rest; whole {
			w.try()
			w.line = w.line[:0]
		}
	}
}

func (w *watched) try() {
	if w.tried {
		return
	}
	line := w.line
	if bytes.IndexByte(line, '\x1b') >= 0 {
		line = styling.ReplaceAll(line, nil)
	}
	for redrawn := range bytes.SplitSeq(bytes.TrimRight(line, "\r"), []byte{'\r'}) {
		w.matched = w.matched || w.pattern.Match(redrawn)
	}
	w.tried = true
}

// look reports on the time since the last look. After a silence, an unfinished line counts too.
func (a *Activity) look(unfinished bool) (silent, matched bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	silent, a.stirred = !a.stirred && a.writing == 0, false
	for _, w := range a.streams {
		if silent && unfinished && len(w.line) > 0 {
			w.try()
		}
	}
	return silent, a.matched
}

// AwaitSilence returns after idle without output, or after done if the pattern has matched. An idle
// of 0 is no limit. Time is counted in steps, so that none passes while the job is stopped.
func (a *Activity) AwaitSilence(ctx context.Context, idle, done time.Duration) (matched bool, err error) {
	if idle > 0 {
		done = min(done, idle)
	}
	step := min(max(done/20, time.Millisecond), 250*time.Millisecond)
	ticker := time.NewTicker(step)
	defer ticker.Stop()
	for silence := step; ; silence += step {
		select {
		case <-ctx.Done():
			return false, context.Cause(ctx)
		case <-ticker.C:
		}
		switch silent, matched := a.look(silence >= done); {
		case !silent:
			silence = 0
		case matched && silence >= done, idle > 0 && silence >= idle:
			return matched, nil
		}
	}
}
