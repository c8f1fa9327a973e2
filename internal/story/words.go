// Package story puts runs and receipts into a user's words, for the command and for the page. What it
// returns holds names as they are: whoever prints it escapes it.
package story

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Process is the kind of one process in a tree.
const Process sdk.Kind = "process"

// Noun is what a backend's users call a kind.
func Noun(backend string, kind sdk.Kind) string {
	if kind != sdk.Sandbox {
		return cmp.Or(map[sdk.Kind]string{"custom": "custom resource", "rbac": "RBAC object", "crd": "CRD"}[kind], string(kind))
	}
	return cmp.Or(map[string]string{"docker": "container", "msb": "microVM", "process": "process tree"}[backend], string(kind))
}

// Count puts a number before a noun.
func Count(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "s"), strings.HasSuffix(noun, "x"):
		noun += "es"
	default:
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Short is the start of a run's id, which stands for it.
func Short(id ledger.RunID) string { return fmt.Sprintf("%.*s", ledger.ShortID, id) }

// Folder writes this user's home as ~.
func Folder(path string) string {
	home, _ := os.UserHomeDir()
	if rest, within := strings.CutPrefix(path, home); within && len(home) > 1 && (rest == "" || os.IsPathSeparator(rest[0])) {
		return "~" + rest
	}
	return path
}

// Age is the time since t in its largest unit or two, and empty for a time that is not known.
func Age(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return span(max(0, time.Since(t)))
}

// When says how long ago a time was, or how soon it is.
func When(t time.Time) string {
	switch left := time.Until(t); {
	case t.IsZero():
		return ""
	case left > 0:
		return "in " + span(left)
	}
	return Age(t) + " ago"
}

// Clock is a local time, with its day unless that is today.
func Clock(t time.Time) string {
	if t = t.Local(); t.Format(time.DateOnly) != time.Now().Format(time.DateOnly) {
		return t.Format("Jan 2 15:04")
	}
	return t.Format(time.TimeOnly)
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

func and(parts []string) string {
	if len(parts) < 2 {
		return strings.Join(parts, "")
	}
	return strings.Join(parts[:len(parts)-1], ", ") + " and " + parts[len(parts)-1]
}
