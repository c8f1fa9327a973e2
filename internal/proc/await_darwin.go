package proc

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func watchExit(pid int) (await func(context.Context), release func(), err error) {
	exit, err := exitDescriptor(pid)
	if err != nil {
		return nil, nil, err
	}
	return func(ctx context.Context) {
		cancelled, cancel, err := os.Pipe()
		if err != nil {
			return
		}
		defer cancelled.Close()
		defer cancel.Close()
		defer context.AfterFunc(ctx, func() { _ = cancel.Close() })()
		either := []unix.PollFd{{Fd: int32(exit), Events: unix.POLLIN}, {Fd: int32(cancelled.Fd()), Events: unix.POLLIN}}
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			_, err = unix.Poll(either, -1)
		}
	}, func() { _ = unix.Close(exit) }, nil
}

// exitDescriptor becomes readable when the process has exited.
func exitDescriptor(pid int) (int, error) {
	queue, err := unix.Kqueue()
	if err != nil {
		return 0, err
	}
	exit := unix.Kevent_t{Ident: uint64(pid), Filter: unix.EVFILT_PROC, Flags: unix.EV_ADD, Fflags: unix.NOTE_EXIT}
	if _, err := unix.Kevent(queue, []unix.Kevent_t{exit}, nil, nil); err != nil {
		_ = unix.Close(queue)
		return 0, err
	}
	return queue, nil
}
