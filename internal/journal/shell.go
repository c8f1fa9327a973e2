// Package journal runs a detached command in a sandbox, and reads what it writes there. It needs
// only a backend's Exec, a POSIX shell, and the tools that BusyBox and GNU share.
package journal

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/reaper/reaper/sdk"
)

const (
	// MarkVariable is in the environment of every process that goes with a job.
	MarkVariable = "REAPER_JOB"

	// longestAnswer bounds what one command may print, whatever a sandbox has made of its tools.
	longestAnswer    = 32 << 20
	longestComplaint = 1 << 10
)

// ErrRefused means that a command ran in the sandbox, and failed.
var ErrRefused = errors.New("the sandbox's shell failed")

//go:embed scripts
var scripts embed.FS

var commentOrIndent = regexp.MustCompile(`(?m)^\t*(#.*\n)?`)

// script joins scripts, in a form short enough for a list of processes.
func script(names ...string) string {
	var joined []byte
	for _, name := range names {
		source, _ := scripts.ReadFile("scripts/" + name + ".sh") // It is compiled in.
		joined = append(joined, bytes.ReplaceAll(source, []byte("\r"), nil)...)
	}
	return string(commentOrIndent.ReplaceAll(joined, nil))
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// assign is the only way by which data enters a script.
func assign(variable, value string) string { return variable + "=" + quote(value) + "\n" }

func sh(script string, args ...string) []string {
	return append([]string{"sh", "-c", script, "sh"}, args...)
}

// Folder holds the journals in one sandbox.
type Folder struct {
	Execer  sdk.Execer
	Sandbox sdk.Ref
	// Dir is an absolute path.
	Dir string
}

func (f Folder) output(ctx context.Context, command []string) ([]byte, error) {
	var stdout bytes.Buffer
	err := f.run(ctx, command, &stdout)
	return stdout.Bytes(), err
}

func (f Folder) run(ctx context.Context, command []string, stdout *bytes.Buffer) error {
	var stderr bytes.Buffer
	answer := &head{stdout, longestAnswer}
	code, err := f.Execer.Exec(ctx, sdk.ExecRequest{Sandbox: f.Sandbox, Command: command, Stdout: answer, Stderr: &head{&stderr, longestComplaint}})
	switch {
	case err != nil:
		return err
	case code != 0:
		// Docker tells on standard output that it cannot start a command.
		if stderr.Len() == 0 && code >= 126 {
			_, _ = io.CopyN(&stderr, stdout, longestComplaint)
		}
		return fmt.Errorf("%w with status %d: %q", ErrRefused, code, bytes.TrimSpace(stderr.Bytes()))
	case answer.room == 0:
		return fmt.Errorf("the sandbox's shell printed over %d bytes", longestAnswer)
	}
	return nil
}

// head keeps the beginning of a stream.
type head struct {
	kept *bytes.Buffer
	room int
}

func (h *head) Write(p []byte) (int, error) {
	n, _ := h.kept.Write(p[:min(len(p), h.room)])
	h.room -= n
	return len(p), nil
}

func unexpected(answer []byte) error {
	return fmt.Errorf("the sandbox's shell gave an answer that cannot be read: %.80q", answer)
}
