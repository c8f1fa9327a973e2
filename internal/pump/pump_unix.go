//go:build unix

package pump

import (
	"os"

	"golang.org/x/sys/unix"
)

// unread tells a silent source from a pump that a busy machine has not let run.
func unread(source *os.File) bool {
	ready := 0
	if conn, err := source.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) {
			ready, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		})
	}
	return ready != 0
}
