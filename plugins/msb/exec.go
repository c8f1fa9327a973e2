package msb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"github.com/reaper/reaper/sdk"
)

func (b backend) Exec(ctx context.Context, req sdk.ExecRequest) (int, error) {
	if len(req.Command) == 0 {
		return 0, errors.New("there is no command to run")
	}
	// msb would boot a stopped sandbox, and a look at a job must change nothing.
	if err := b.checkRunning(ctx, req.Sandbox); err != nil {
		return 0, err
	}
	var said head
	cmd := b.command(ctx, append([]string{"exec", "--stream", "--quiet", req.Sandbox.Name, "--"}, req.Command...)...)
	cmd.Stdout, cmd.Stderr = req.Stdout, io.MultiWriter(&said, cmp.Or(req.Stderr, io.Discard))
	err := cmd.Run()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return 0, nil
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case !exited || exit.ExitCode() < 0:
		return 0, fmt.Errorf("msb exec: %w", err)
	case exit.ExitCode() == 1 && strings.HasPrefix(said.String(), "error: "):
		// msb fails in this way itself. Whether the sandbox is gone is not for the output to say.
		return 0, cmp.Or(b.checkRunning(ctx, req.Sandbox), failure("exec", said.String(), err))
	}
	return exit.ExitCode(), nil
}

func (b backend) checkRunning(ctx context.Context, ref sdk.Ref) error {
	found, err := b.inspect(ctx, ref)
	if err == nil && found.State != sdk.Running {
		err = fmt.Errorf("the msb sandbox %q is %s, so no command can run in it", ref.Name, found.State)
	}
	return err
}

// head keeps the beginning of a stream.
type head struct{ strings.Builder }

func (h *head) Write(p []byte) (int, error) {
	const size = 512
	h.Builder.Write(p[:min(len(p), size-h.Len())])
	return len(p), nil
}
