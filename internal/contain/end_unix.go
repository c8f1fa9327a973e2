//go:build unix

package contain

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/reaper/reaper/sdk"
)

// process is one process as it was a moment ago.
type process struct {
	processID
	parent, group  int
	ended, stopped bool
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

// containment is a way of finding a tree's processes.
type containment interface {
	// members returns the living processes. There may be more, unless empty is set.
	members() (found []process, empty bool, err error)
	kill(found []process) error
	// dismantle removes the containment itself, once it is empty.
	dismantle() error
}

// drain sends TERM, and after the grace period KILL, until the tree is empty.
func drain(ctx context.Context, r *record, c containment) error {
	began := time.Now()
	grace := r.Grace
	if !r.Warned.IsZero() {
		grace -= min(max(time.Since(r.Warned), 0), grace)
	}
	warned := map[processID]bool{}
	for pass := 0; ; pass++ {
		found, empty, err := c.members()
		switch {
		case err != nil:
		case empty:
			return c.dismantle()
		case time.Since(began) > grace+killPatience:
			err = sdk.Retry(fmt.Errorf("it is not empty %s after KILL", killPatience), 0)
		case time.Since(began) >= grace && (pass > 0 || grace == 0):
			err = c.kill(found)
		case pass == 0 && !r.Warned.IsZero():
			for _, p := range found {
				warned[p.processID] = true
			}
		case pass == 0:
			warn(found, warned)
			_ = r.note(record{Warned: began}) // Without it, a second remover repeats the TERM.
		default:
			warn(orphans(found), warned)
		}
		if err != nil {
			return err
		}
		rhythm := began
		if time.Since(began) >= grace {
			rhythm = began.Add(grace)
		}
		if err := pause(ctx, rhythm); err != nil {
			return err
		}
	}
}

// warn sends TERM to each process once, parents first.
func warn(found []process, warned map[processID]bool) {
	slices.SortFunc(found, func(a, b process) int { return olderFirst(a.processID, b.processID) })
	for _, p := range found {
		if warned[p.processID] {
			continue
		}
		warned[p.processID] = true
		_ = p.signal(syscall.SIGTERM) // KILL reports those that cannot be signalled.
		if p.stopped {
			_ = p.signal(syscall.SIGCONT)
		}
	}
}

func olderFirst(a, b processID) int {
	if a.start != b.start {
		return int(int64(a.start - b.start))
	}
	return a.pid - b.pid
}

// orphans leaves out those whose parent is still there, since they may be doing its cleaning up.
func orphans(found []process) []process {
	parents := make(map[int]bool, len(found))
	for _, p := range found {
		parents[p.pid] = true
	}
	return slices.DeleteFunc(found, func(p process) bool { return parents[p.parent] })
}
