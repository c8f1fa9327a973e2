package main

import (
	"context"
	"os/exec"
	"syscall"
)

// shellCommand bypasses Go's quoting, which cmd.exe does not undo.
func shellCommand(ctx context.Context, line string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "cmd.exe")
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /s /c "` + line + `"`}
	return cmd
}
