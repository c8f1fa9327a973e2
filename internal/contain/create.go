package contain

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/reaper/reaper/sdk"
)

// Create starts a tree that outlives the caller. With no command it holds one idle process.
func (b backend) Create(ctx context.Context, req sdk.CreateRequest) (sdk.Resource, error) {
	if err := ctx.Err(); err != nil {
		return sdk.Resource{}, err
	}
	if req.Kind != sdk.Sandbox {
		return sdk.Resource{}, errKind(req.Kind)
	}
	spec := Spec{CacheDir: b.cacheDir, Name: req.Name, Labels: req.Labels, Grace: DefaultGrace, Placement: ownSession}
	switch req.State {
	case sdk.Stopped:
		return b.createEmpty(spec)
	case "", sdk.Running:
	default:
		return sdk.Resource{}, fmt.Errorf("the process backend cannot make a %s tree", req.State)
	}
	command, err := commandFor(req.Command)
	if err != nil {
		return sdk.Resource{}, err
	}
	tree, err := Start(spec, command)
	if err != nil {
		return sdk.Resource{}, err
	}
	defer tree.held.Close()
	return tree.record.resource(), nil
}

func (b backend) createEmpty(spec Spec) (sdk.Resource, error) {
	r, err := newRecord(spec)
	if err != nil {
		return sdk.Resource{}, err
	}
	r.Empty = true
	file, err := b.trees.create(r)
	if err != nil {
		return sdk.Resource{}, err
	}
	return r.resource(), file.Close()
}

func commandFor(args []string) (Command, error) {
	if len(args) > 0 {
		path, err := exec.LookPath(args[0])
		return Command{Path: path, Args: args}, err
	}
	if ownHelper() == "" {
		return Command{}, errors.New("a process tree needs a command")
	}
	return Command{Path: ownHelper(), Args: []string{idlerName}}, nil
}
