// Package contain starts process trees that can be ended whole, by their owner or by any later
// process. It is the process backend, shared by core and plugins/process.
package contain

import (
	"context"

	"github.com/reaper/reaper/sdk"
)

// Backend is the backend's name, and Endpoint its only endpoint.
const (
	Backend  = "process"
	Endpoint = "local"
)

type backend struct{}

// Open is the [sdk.Opener] of the process backend.
func Open(context.Context, sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
	return backend{}, sdk.Description{Endpoint: Endpoint, Local: true, Capabilities: sdk.Capabilities{Labels: true}}, nil
}

func (backend) List(context.Context, sdk.Filter) ([]sdk.Resource, error) { return nil, nil }
func (backend) RemoveByName(context.Context, sdk.Ref) error              { return sdk.ErrGone }
func (backend) Classify(err error) sdk.Verdict                           { return sdk.Classify(err) }

// RunHelper returns at once, unless this process was started as one of this package's helpers.
func RunHelper() {}
