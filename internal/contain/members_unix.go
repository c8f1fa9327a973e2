//go:build unix

package contain

import (
	"slices"
	"time"

	"github.com/reaper/reaper/internal/text"
)

func livingMembers(r *record) ([]namedProcess, error) {
	c, err := containmentOf(r, time.Time{})
	if c == nil {
		return nil, err
	}
	found, _, err := c.members()
	slices.SortFunc(found, func(a, b process) int { return olderFirst(a.processID, b.processID) })
	return named(found), err
}

// noteSignalled notes those that are not on record yet, while their names can still be read.
func (e *ending) noteSignalled(chosen []process) {
	if len(e.record.Ended) >= mostEnded {
		return
	}
	chosen = slices.DeleteFunc(slices.Clone(chosen), func(p process) bool {
		return slices.ContainsFunc(e.record.Ended, func(noted namedProcess) bool { return noted.PID == p.pid })
	})
	e.record.noteEnded(named(slices.DeleteFunc(chosen[:min(len(chosen), mostEnded)], isLeaving)))
}

// isLeaving is true of a process that has come to its own end since it was listed. With its files
// closed it looks idle, but it is no leftover.
func isLeaving(p process) bool {
	now, err := lookUp(p.pid)
	return err != nil || now.start != p.start || now.ended || now.exiting
}

// named leaves out keepers, which are reaper's own.
func named(found []process) (all []namedProcess) {
	for _, p := range found {
		if !isKeeper(p.pid) {
			all = append(all, namedProcess{PID: p.pid, Start: p.start, Name: text.Printable(programName(p.pid))})
		}
	}
	return all
}
