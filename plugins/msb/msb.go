// Package msb is the backend for microsandbox. It drives the msb program, with no shell, and its
// target is the folder that msb knows as MSB_HOME.
package msb

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/reaper/reaper/sdk"
)

const (
	concurrency = 4
	settle      = 2 * time.Second
)

type backend struct{ cli }

var _ interface {
	sdk.Backend
	sdk.Creator
	sdk.Execer
} = backend{}

// Open is the backend's [sdk.Opener].
func Open(ctx context.Context, req sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
	program, err := findProgram(req.Program, req.CacheDir)
	if err != nil {
		return nil, sdk.Description{}, err
	}
	home, err := findHome(req.Target)
	if err != nil {
		return nil, sdk.Description{}, err
	}
	b := backend{cli{program: program, home: home}}
	if req.Target == "" {
		err = b.refuseCloud(ctx)
	}
	if err == nil {
		_, err = b.summaries(ctx, nil)
	}
	if err != nil {
		return nil, sdk.Description{}, err
	}
	return b, sdk.Description{
		Endpoint: home,
		Program:  program,
		Local:    true,
		// msb has no networks, but rightsize lists them in its msb runs.
		Kinds:        []sdk.Kind{sdk.Sandbox, sdk.Network},
		Concurrency:  concurrency,
		Settle:       settle,
		Capabilities: sdk.Capabilities{Labels: true, Create: true, CreateStates: []sdk.State{sdk.Stopped}, Exec: true},
	}, nil
}

func (backend) Classify(err error) sdk.Verdict { return sdk.Classify(err) }

func findHome(target string) (string, error) {
	if home := cmp.Or(target, os.Getenv("MSB_HOME")); home != "" {
		return filepath.Abs(home)
	}
	user, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("cannot tell where msb keeps its state; set MSB_HOME: %w", err)
	}
	return filepath.Join(user, ".microsandbox"), nil
}

// refuseCloud keeps hosted sandboxes from being looked for in the local state, and so forgotten.
func (b backend) refuseCloud(ctx context.Context) error {
	cmd := b.command(ctx, "context", "--format", "json")
	cmd.Env = nil
	// An msb that cannot answer is one from before there was a choice.
	output, _ := cmd.Output()
	var active struct{ Kind string }
	if json.Unmarshal(output, &active) == nil && active.Kind != "" && active.Kind != "local" {
		return fmt.Errorf("msb is set to its %q backend, and reaper handles only local sandboxes; set MSB_BACKEND=local, or name the state folder as msb:DIR", active.Kind)
	}
	return nil
}

func checkKind(kind sdk.Kind) error {
	if kind != sdk.Sandbox && kind != sdk.Network {
		return fmt.Errorf("the msb backend has no kind %q", kind)
	}
	return nil
}
