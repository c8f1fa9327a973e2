//go:build unix

package headroom

import (
	"fmt"
	"syscall"

	_ "github.com/reaper/reaper/internal/headroom/early" // For a limit that is too low to get this far.
)

// What reaper needs for itself, and for each plugin or command that it starts. Most tasks are threads.
const (
	ownFiles, filesPerChild = 16, 16
	ownTasks, tasksPerChild = 10, 10
)

// Check returns the limit that is too low for reaper and some children, and how to raise it.
func Check(children int) error {
	need := ownTasks + children*tasksPerChild
	if left, limit := tasksLeft(need); left < need {
		return fmt.Errorf("too few processes and threads are allowed: %d more, and reaper needs %d; raise %s", max(left, 0), need, limit)
	}
	need = ownFiles + children*filesPerChild
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil && files.Cur < uint64(need) {
		return fmt.Errorf("too few open files are allowed: %d, and reaper needs %d; raise `ulimit -n`", files.Cur, need)
	}
	return nil
}
