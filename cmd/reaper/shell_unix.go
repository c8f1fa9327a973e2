//go:build !windows

package main

import (
	"context"
	"os/exec"
)

// shellCommand turns on pipefail, so that a pipeline hides no failure. Where sh lacks it, bash serves.
func shellCommand(ctx context.Context, line string) *exec.Cmd {
	const script = `
if (set -o pipefail) 2>/dev/null; then exec /bin/sh -o pipefail -c "$1"; fi
if command -v bash >/dev/null; then exec bash --posix -o pipefail -c "$1"; fi
exec /bin/sh -c "$1"`
	return exec.CommandContext(ctx, "/bin/sh", "-c", script, "sh", line)
}
