package contain

import (
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/reaper/reaper/sdk"
)

// processKind is the kind of a process in a report.
const processKind sdk.Kind = "process"

// namedProcess is a process with its program's name, as a report shows it.
type namedProcess struct {
	PID   int    `json:"pid"`
	Start uint64 `json:"start"`
	Name  string `json:"name"`
}

// CheckSpare refuses globs that could match no program, and any at all where none can be spared.
func CheckSpare(globs []string) error {
	for _, glob := range globs {
		_, err := path.Match(glob, "")
		switch {
		case err != nil:
			return fmt.Errorf("cannot spare %q: %w", glob, err)
		case glob == "" || strings.Contains(glob, "/"):
			return fmt.Errorf("cannot spare %q: give a program's name, without its folder", glob)
		case runtime.GOOS == "windows":
			return fmt.Errorf("cannot spare %q, since no process can leave a Job Object; start it before the run: %w", glob, errors.ErrUnsupported)
		}
	}
	return nil
}

// shareSpares takes on what the outer trees spare, and tells them what this one does, since they
// may end first.
func (r *record) shareSpares() error {
	own := r.Spare
	visited := map[string]bool{}
	for next := os.Getenv(recordVariable); next != "" && !visited[next]; {
		visited[next] = true
		outer, err := readRecord(next)
		if err != nil || outer.Empty || !strings.Contains(os.Getenv(markerVariable), outer.ID) {
			break // It has ended, or is another user's.
		}
		if r.Outer == "" {
			r.Outer, r.Spare = next, append(missingFrom(own, outer.Spare), own...)
		}
		if news := missingFrom(append(outer.Spare, outer.InnerSpare...), own); len(news) > 0 {
			if err := outer.noteIfRoom(record{InnerSpare: news}); err != nil && !errors.Is(err, os.ErrNotExist) {
				return fmt.Errorf("cannot tell the outer run what to spare: %w", err)
			}
		}
		next = outer.Outer
	}
	return nil
}

func missingFrom(known, globs []string) []string {
	return slices.DeleteFunc(slices.Clone(globs), func(glob string) bool { return slices.Contains(known, glob) })
}

// sparedRefs includes what racing removers have spared.
func (r *record) sparedRefs() []sdk.Ref {
	return processRefs(slices.Concat(r.Spared, r.reread().Spared))
}

func processRefs(all []namedProcess) (refs []sdk.Ref) {
	listed := map[int]bool{}
	for _, p := range all {
		if !listed[p.PID] {
			listed[p.PID], refs = true, append(refs, sdk.Ref{Kind: processKind, Name: p.Name, ID: strconv.Itoa(p.PID)})
		}
	}
	return refs
}
