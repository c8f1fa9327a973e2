package contain

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// Detach starts cmd with no console and outside every tree.
func Detach(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS | windows.CREATE_NEW_PROCESS_GROUP}
	return cmd.Start()
}
