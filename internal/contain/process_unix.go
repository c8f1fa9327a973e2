//go:build unix

package contain

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
)

// process is one process as it was a moment ago.
type process struct {
	processID
	parent, group           int
	ended, exiting, stopped bool
}

// processID stays unique when pids are reused.
type processID struct {
	pid   int
	start uint64
}

// signal is the only way in which this package signals a member of a tree. A process that has gone,
// or whose pid has passed to another, is no error.
func (p processID) signal(sig syscall.Signal) error {
	if p.pid <= 1 || p.pid == os.Getpid() {
		return nil
	}
	if err := signalIfSame(p, sig); err != nil && !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("cannot signal process %d: %w", p.pid, err)
	}
	return nil
}

func (p processID) runs() bool {
	now, err := lookUp(p.pid)
	return err == nil && now.start == p.start && !now.ended
}

func olderFirst(a, b processID) int {
	if a.start != b.start {
		return int(int64(a.start - b.start))
	}
	return a.pid - b.pid
}

func parentsFirst(found []process) []process {
	byPID := make(map[int]process, len(found))
	for _, p := range found {
		byPID[p.pid] = p
	}
	sorted := make([]process, 0, len(found))
	var place func(pid int)
	place = func(pid int) {
		if p, waits := byPID[pid]; waits {
			delete(byPID, pid)
			place(p.parent)
			sorted = append(sorted, p)
		}
	}
	for _, p := range found {
		place(p.pid)
	}
	return sorted
}

// without returns the processes that are not among the others.
func without(found, others []process) []process {
	excluded := make(map[processID]bool, len(others))
	for _, p := range others {
		excluded[p.processID] = true
	}
	return slices.DeleteFunc(slices.Clone(found), func(p process) bool { return excluded[p.processID] })
}
