//go:build unix

package pump

import (
	"os"

	"golang.org/x/sys/unix"
)

// control lends out a descriptor without making it blocking, as Fd would.
func control(file *os.File, use func(fd int)) {
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { use(int(fd)) })
	}
}

// unread tells a silent source from a pump that a busy machine has not let run.
func unread(source *os.File) bool {
	ready := 0
	control(source, func(fd int) {
		ready, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	})
	return ready != 0
}

// SameDestination reports whether two files are one, as after 2>&1.
func SameDestination(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
