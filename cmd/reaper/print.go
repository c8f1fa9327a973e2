package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/reaper/reaper/internal/text"
)

// show prints a result: as JSON, or for people through human.
func show[Result any](s *session, result Result, human func(*table)) error {
	s.progress.clear()
	out := bufio.NewWriter(os.Stdout)
	if s.json {
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		return errors.Join(encoder.Encode(result), out.Flush())
	}
	t := &table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	human(t)
	return errors.Join(t.columns.Flush(), out.Flush())
}

// table aligns rows, and escapes whatever is in them.
type table struct{ columns *tabwriter.Writer }

func (t *table) row(cells ...string) {
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	escaped := make([]string, len(cells))
	for i, cell := range cells {
		escaped[i] = cmp.Or(text.Printable(cell), "-")
	}
	fmt.Fprintln(t.columns, strings.Join(escaped, "\t"))
}

// line prints a sentence, and so starts a new table.
func (t *table) line(format string, args ...any) {
	fmt.Fprintln(t.columns, text.Printable(fmt.Sprintf(format, args...)))
}

// age is the time since t in its largest unit or two, and empty for a time that is not known.
func age(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return span(max(0, time.Since(t)))
}

func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < day:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// because joins a reason and its detail, either of which may be empty.
func because[Reason ~string](reason Reason, detail string) string {
	if reason == "" || detail == "" {
		return string(reason) + detail
	}
	return string(reason) + ": " + detail
}
