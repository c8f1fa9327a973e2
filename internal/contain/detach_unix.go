//go:build unix

package contain

import (
	"os/exec"
	"syscall"
)

// Detach starts cmd in its own session and outside every tree.
func Detach(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd.Start()
}
