//go:build !windows

package main

import (
	"context"
	"os/exec"
	"syscall"

	"github.com/reaper/reaper/internal/relay"
)

// shellCommand turns on pipefail, so that a pipeline hides no failure. Where sh lacks it, bash serves.
func shellCommand(ctx context.Context, line string) *exec.Cmd {
	const script = `
if (set -o pipefail) 2>/dev/null; then exec /bin/sh -o pipefail -c "$1"; fi
if command -v bash >/dev/null; then exec bash --posix -o pipefail -c "$1"; fi
exec /bin/sh -c "$1"`
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", script, "sh", line)
	// On a terminal it stays in the job, where it can ask for a password and Ctrl-C reaches it.
	if !relay.OnTerminal() {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	}
	return cmd
}
