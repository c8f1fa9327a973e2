package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/sdk"
)

// boundSources are where --bound and --bound-cmd read from. One that fails fails them all.
type boundSources struct {
	files, commands []string
	// drained holds the streams that have been read, and would now look like an empty list.
	drained sync.Map
}

func (b *boundSources) lists() (lists []core.BoundList) {
	for _, path := range b.files {
		lists = append(lists, core.BoundList{Name: "--bound " + path, Read: func(ctx context.Context, listed []sdk.Resource) ([]string, error) {
			return unlessCancelled(ctx, func() ([]string, error) { return b.readFile(path, listed) })
		}})
	}
	for i, line := range b.commands {
		name := "--bound-cmd" // The line itself may hold a password.
		if len(b.commands) > 1 {
			name += fmt.Sprint(" number ", i+1)
		}
		lists = append(lists, core.BoundList{Name: name, Read: func(ctx context.Context, listed []sdk.Resource) ([]string, error) {
			return boundInOutput(ctx, line, listed)
		}})
	}
	return lists
}

func (b *boundSources) readFile(path string, listed []sdk.Resource) (names []string, err error) {
	if _, again := b.drained.Load(path); again {
		return nil, errors.New("it can be read only once; name a regular file, or use --bound-cmd")
	}
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	before, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if path == "-" || !before.Mode().IsRegular() {
		b.drained.Store(path, true)
	}
	if names, err = core.BoundInText(file, listed); err != nil || !before.Mode().IsRegular() {
		return names, err
	}
	after, err := file.Stat()
	if err == nil && (after.Size() != before.Size() || !after.ModTime().Equal(before.ModTime())) {
		err = errors.New("it changed while it was read; write a new file, and rename it into place")
	}
	return names, err
}

// unlessCancelled gives up with ctx, though a read from a pipe or a terminal cannot be interrupted.
func unlessCancelled(ctx context.Context, read func() ([]string, error)) ([]string, error) {
	type answer struct {
		names []string
		err   error
	}
	answers := make(chan answer, 1)
	go func() {
		names, err := read()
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
	names, err := unlessCancelled(ctx, func() ([]string, error) { return core.BoundInText(output, listed) })
	if err != nil {
		cancel()
	}
	return names, cmp.Or(err, cmd.Wait())
}
