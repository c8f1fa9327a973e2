package docker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/reaper/reaper/sdk"
)

// exitPatience is how long after a command's output has ended the engine may take to see it exit.
const exitPatience = 5 * time.Second

func (b *backend) Exec(ctx context.Context, req sdk.ExecRequest) (int, error) {
	if len(req.Command) == 0 {
		return 0, errors.New("there is no command to run")
	}
	req.Sandbox.Kind = sdk.Sandbox
	ref, err := b.resolve(ctx, req.Sandbox)
	if err != nil {
		return 0, err
	}
	code, err := b.exec(ctx, ref.ID, req)
	if err == nil {
		return code, nil
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	// A 404 may be about the command, and not its container.
	if _, err := b.api.ContainerInspect(ctx, ref.ID, client.ContainerInspectOptions{}); errdefs.IsNotFound(err) {
		return 0, gone(ref)
	}
	return 0, b.explain(fmt.Errorf("run a command in %q: %w", ref.Name, err))
}

func (b *backend) exec(ctx context.Context, containerID string, req sdk.ExecRequest) (int, error) {
	created, err := b.api.ExecCreate(ctx, containerID, client.ExecCreateOptions{Cmd: req.Command, AttachStdout: true, AttachStderr: true})
	if err != nil {
		return 0, err
	}
	stream, err := b.api.ExecAttach(ctx, created.ID, client.ExecAttachOptions{})
	if err != nil {
		return 0, err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, stream.Close)()
	if _, err := stdcopy.StdCopy(req.Stdout, req.Stderr, stream.Reader); err != nil {
		return 0, err
	}
	for deadline := time.Now().Add(exitPatience); time.Now().Before(deadline); {
		status, err := b.api.ExecInspect(ctx, created.ID, client.ExecInspectOptions{})
		if err != nil || !status.Running {
			return status.ExitCode, err
		}
		if err := pause(ctx); err != nil {
			return 0, err
		}
	}
	return 0, errors.New("its output was cut off while it still ran")
}
