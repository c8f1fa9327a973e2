package contain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"syscall"

	"github.com/reaper/reaper/internal/pump"
	"github.com/reaper/reaper/sdk"
)

// Exec runs a command on the host and outside every tree. It needs no sandbox, but one that is
// named must exist.
func (b backend) Exec(ctx context.Context, req sdk.ExecRequest) (int, error) {
	if len(req.Command) == 0 {
		return 0, errors.New("there is no command to run")
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if req.Sandbox.Name != "" || req.Sandbox.ID != "" {
		if _, err := b.find(req.Sandbox); err != nil {
			return 0, err
		}
	}
	stdout, err := pump.Pipe(req.Stdout)
	if err != nil {
		return 0, err
	}
	stderr, err := pump.Pipe(req.Stderr)
	if err != nil {
		return 0, errors.Join(err, stdout.Finish())
	}
	cmd := exec.CommandContext(ctx, req.Command[0], req.Command[1:]...)
	cmd.Stdout, cmd.Stderr = stdout.Input, stderr.Input
	cmd.Cancel = func() error { return killDetached(cmd.Process) }
	startErr := Detach(cmd)
	if startErr == nil {
		_ = cmd.Wait() // With files for streams, the state says it all.
	}
	if err := errors.Join(stdout.Finish(), stderr.Finish(), ctx.Err()); err != nil {
		return 0, err
	}
	if startErr != nil {
		return reportStartFailure(req.Stderr, startErr)
	}
	if cmd.ProcessState == nil {
		return 0, errors.New("the command's exit status was lost")
	}
	return ExitCode(cmd.ProcessState.Sys().(syscall.WaitStatus)), nil
}

func reportStartFailure(stderr io.Writer, err error) (int, error) {
	code := StartFailureCode(err)
	if code == 0 {
		return 0, err
	}
	_, err = fmt.Fprintln(stderr, err)
	return code, err
}

// StartFailureCode is the status that a shell gives when it cannot start a command for this
// reason: 127 or 126. It is 0 where the fault is not the command's.
func StartFailureCode(err error) int {
	_, inLookUp := errors.AsType[*exec.Error](err)
	pathErr, ok := errors.AsType[*fs.PathError](err)
	switch {
	case !inLookUp && (!ok || pathErr.Op != "fork/exec"), errors.Is(err, syscall.EAGAIN), errors.Is(err, syscall.ENOMEM):
		return 0
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return 127
	default:
		return 126
	}
}
