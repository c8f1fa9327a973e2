package proc

import (
	"context"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// pidfd becomes readable when its process has exited. The runtime polls it, so a wait takes no thread.
type pidfd struct {
	*os.File
	fd int
}

func openPidfd(pid int) (pidfd, error) {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return pidfd{}, err
	}
	_ = unix.SetNonblock(fd, true) // Without it await returns at once, and its caller polls.
	return pidfd{os.NewFile(uintptr(fd), "pidfd"), fd}, nil
}

func (p pidfd) await(ctx context.Context) {
	defer context.AfterFunc(ctx, func() { _ = p.SetReadDeadline(time.Now()) })()
	if raw, err := p.SyscallConn(); err == nil {
		_ = raw.Read(func(fd uintptr) bool {
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return ready > 0 || err != nil
		})
	}
}

func watchExit(pid int) (await func(context.Context), release func(), err error) {
	exit, err := openPidfd(pid)
	return exit.await, func() { _ = exit.Close() }, err
}

// AwaitStatus waits for a running process that is not the caller's child, and returns how it ended.
// Only Linux 6.15 and later tell that, and only once its parent has collected it, for which that has patience.
func (id Identity) AwaitStatus(ctx context.Context, patience time.Duration) (status syscall.WaitStatus, known bool) {
	exit, err := openPidfd(id.PID)
	if err != nil {
		return 0, false
	}
	defer exit.Close()
	if id.Check() != nil {
		return 0, false
	}
	exit.await(ctx)
	return exit.status(ctx, patience)
}

func (p pidfd) status(ctx context.Context, patience time.Duration) (status syscall.WaitStatus, known bool) {
	for pause := 100 * time.Microsecond; pause < patience && ctx.Err() == nil; pause *= 2 {
		info := unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}
		if unix.IoctlPidfdInfo(p.fd, &info) != nil {
			break
		}
		if info.Mask&unix.PIDFD_INFO_EXIT != 0 {
			return syscall.WaitStatus(info.Exit_code), true
		}
		time.Sleep(pause)
	}
	return 0, false
}
