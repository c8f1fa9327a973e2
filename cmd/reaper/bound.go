package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/sdk"
)

// boundSources are where --bound and --bound-cmd read from. One that fails fails them all.
type boundSources struct{ files, commands []string }

func (b boundSources) read(ctx context.Context, listed []sdk.Resource) (bound []string, err error) {
	for _, path := range b.files {
		names, err := boundInFile(ctx, path, listed)
		if err != nil {
			return nil, fmt.Errorf("--bound %s: %w", path, err)
		}
		bound = append(bound, names...)
	}
	for _, line := range b.commands {
		names, err := boundInOutput(ctx, line, listed)
		if err != nil {
			return nil, fmt.Errorf("--bound-cmd: %w", err) // The line itself may hold a password.
		}
		bound = append(bound, names...)
	}
	return bound, nil
}

func boundInFile(ctx context.Context, path string, listed []sdk.Resource) ([]string, error) {
	if path == "-" {
		return boundIn(ctx, os.Stdin, listed)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return boundIn(ctx, file, listed)
}

// boundIn gives up with ctx, though a read from a pipe or a terminal cannot be interrupted.
func boundIn(ctx context.Context, file *os.File, listed []sdk.Resource) (names []string, err error) {
	type answer struct {
		names []string
		err   error
	}
	answers := make(chan answer, 1)
	go func() {
		names, err := core.BoundInText(file, listed)
		answers <- answer{names, err}
	}()
	select {
	case a := <-answers:
		return a.names, a.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// boundCommandLimit keeps a command that hangs from holding up every later reconcile.
const boundCommandLimit = 10 * time.Minute

func boundInOutput(ctx context.Context, line string, listed []sdk.Resource) ([]string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, boundCommandLimit, fmt.Errorf("it did not finish in %s", boundCommandLimit))
	defer cancel()
	output, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	cmd := shellCommand(ctx, line)
	cmd.Stdout, cmd.Stderr = theirs, os.Stderr
	err = cmd.Start()
	theirs.Close()
	if err != nil {
		return nil, err
	}
	names, err := boundIn(ctx, output, listed)
	if err != nil {
		cancel()
	}
	return names, cmp.Or(err, cmd.Wait())
}
