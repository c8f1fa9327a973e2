//go:build !windows

package main

import (
	"context"
	"os/exec"
)

// shellCommand turns on pipefail where the shell has it, so that a pipeline hides no failure.
func shellCommand(ctx context.Context, line string) *exec.Cmd {
	return exec.CommandContext(ctx, "/bin/sh", "-c", "(set -o pipefail) 2>/dev/null && set -o pipefail\n"+line)
}
