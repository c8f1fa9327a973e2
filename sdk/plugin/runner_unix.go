//go:build unix

package plugin

import (
	"os"
	"syscall"
)

// ownSession keeps signals meant for the host's group from cutting a teardown short.
func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func killWithChildren(leader *os.Process) error { return syscall.Kill(-leader.Pid, syscall.SIGKILL) }
