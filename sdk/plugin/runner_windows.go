package plugin

import (
	"os"
	"syscall"
)

// ownSession keeps a Ctrl-C meant for the host from cutting a teardown short.
func ownSession() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP, HideWindow: true}
}

func killWithChildren(leader *os.Process) error { return leader.Kill() }
