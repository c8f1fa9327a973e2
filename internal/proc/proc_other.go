//go:build !linux

package proc

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v3/host"
	"github.com/shirou/gopsutil/v3/process"
)

func startOf(pid int) (uint64, error) {
	if err := checkRunning(pid); err != nil {
		return 0, err
	}
	// NewProcess would leave a handle open until the next garbage collection.
	created, err := (&process.Process{Pid: int32(pid)}).CreateTime()
	if err != nil {
		return 0, fmt.Errorf("cannot read process %d: %w", pid, err)
	}
	return uint64(created), nil
}

func ownStart() (uint64, error) { return startOf(os.Getpid()) }

func namespace() string { return "" }

func wallTime(start uint64) time.Time { return time.UnixMilli(int64(start)) }

// BootTime returns when the machine started, or the Unix epoch if that is unknown.
func BootTime() time.Time {
	seconds, _ := host.BootTime()
	return time.Unix(int64(seconds), 0)
}

// AwaitStatus returns at once: this system tells only a parent how a process has ended.
func (Identity) AwaitStatus(context.Context, time.Duration) (status syscall.WaitStatus, known bool) {
	return status, false
}
