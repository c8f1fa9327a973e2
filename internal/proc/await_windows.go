package proc

import (
	"context"

	"golang.org/x/sys/windows"
)

func watchExit(pid int) (await func(context.Context), release func(), err error) {
	process, err := windows.OpenProcess(windows.SYNCHRONIZE, false, uint32(pid))
	if err != nil {
		return nil, nil, err
	}
	return func(ctx context.Context) {
		cancelled, err := windows.CreateEvent(nil, 1, 0, nil)
		if err != nil {
			return
		}
		set := make(chan struct{})
		stop := context.AfterFunc(ctx, func() {
			_ = windows.SetEvent(cancelled)
			close(set)
		})
		_, _ = windows.WaitForMultipleObjects([]windows.Handle{process, cancelled}, false, windows.INFINITE)
		if !stop() {
			<-set
		}
		_ = windows.CloseHandle(cancelled)
	}, func() { _ = windows.CloseHandle(process) }, nil
}
