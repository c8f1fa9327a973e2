//go:build unix

package proc

import (
	"os"

	"golang.org/x/sys/unix"
)

// hasAdopted reports whether the parent cannot be the one that started this process, which would
// then be in its session or lead one.
func hasAdopted(parent int) bool {
	own, _ := unix.Getsid(0)
	theirs, err := unix.Getsid(parent)
	return err == nil && own != theirs && own != os.Getpid()
}
