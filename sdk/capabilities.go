package sdk

import (
	"context"
	"io"
	"time"
)

// Capabilities declares the optional parts of the contract. They are data because a type
// assertion sees a plugin's proxy, not the plugin. The host calls only what is declared.
type Capabilities struct {
	// Labels means that List reports labels and filters by them.
	Labels bool `json:"labels"`
	// Create means that the backend is a [Creator].
	Create bool `json:"create"`
	// CreateStates lists the states other than running in which Create can leave a sandbox.
	CreateStates []State `json:"createStates,omitempty"`
	// SetDeadline means that the backend is a [DeadlineSetter], and that Create obeys a deadline.
	SetDeadline bool `json:"setDeadline"`
	// DeadlineStep is the unit in which the backend counts deadlines.
	DeadlineStep time.Duration `json:"-"`
	// Exec means that the backend is an [Execer].
	Exec bool `json:"exec"`
	// ExecOnHost means that Exec runs on this machine, and needs no sandbox.
	ExecOnHost bool `json:"execOnHost,omitempty"`
	// Capture means that the backend is a [Capturer].
	Capture bool `json:"capture"`
}

// Creator makes resources.
type Creator interface {
	// Create returns the new resource as the backend reports it afterwards, so that its Name and
	// Deadline are the real ones. It fails if the name is taken.
	Create(ctx context.Context, req CreateRequest) (Resource, error)
}

// CreateRequest describes a resource to make.
type CreateRequest struct {
	Kind Kind
	// Name is ignored where the server chooses names. If it is empty, the backend chooses.
	Name   string
	Labels Labels
	// Image is the image, template or snapshot to start from.
	Image string
	// Command replaces the image's own.
	Command []string
	// State is empty for running, or one of the declared CreateStates.
	State State
	// Deadline, if set, is when the server should delete the resource, not pause it.
	Deadline time.Time
}

// DeadlineSetter moves the time at which the server deletes a resource by itself.
type DeadlineSetter interface {
	// SetDeadline returns the deadline that it reads back: another one if the server clamped it,
	// and zero if the server ignored it. It rounds down to DeadlineStep, but never to zero.
	SetDeadline(ctx context.Context, req DeadlineRequest) (time.Time, error)
}

// DeadlineRequest asks for a resource to be deleted at a time.
type DeadlineRequest struct {
	Ref      Ref
	Deadline time.Time
}

// Execer runs commands inside sandboxes.
type Execer interface {
	// Exec streams the command's output byte for byte and returns its exit code. An error means
	// that the command's outcome is unknown; it is Gone only if the sandbox is absent. What the
	// command leaves running in the background outlives the call, the plugin and the host.
	Exec(ctx context.Context, req ExecRequest) (exitCode int, err error)
}

// ExecRequest is one command, run with no shell and an empty standard input.
type ExecRequest struct {
	Sandbox Ref
	Command []string
	// Stdout and Stderr are never nil in a plugin. A write error ends the call.
	Stdout, Stderr io.Writer
}

// Capturer labels what unmodified clients create, by standing between them and the endpoint.
type Capturer interface {
	// Capture opens a private local endpoint. It outlives ctx, and serves until it is stopped.
	Capture(ctx context.Context, req CaptureRequest) (Capture, error)
}

// CaptureRequest says what to put on each create.
type CaptureRequest struct {
	Labels Labels
	// Kinds adds kinds that the backend leaves alone by default because they hold data.
	Kinds []Kind
	// Deadline and Lease, where set, bound each sandbox's life on the server: it ends at the
	// earlier of Deadline and Lease after its creation.
	Deadline time.Time
	Lease    time.Duration
	// Joined means that the run goes on after the capture stops, so nothing that is created may
	// depend on the capture endpoint.
	Joined bool
}

// Capture is an open capture endpoint.
type Capture struct {
	// Env points a client at the endpoint. It also names the real endpoint, so that a plugin
	// started in that environment resolves the real one. An empty value unsets its variable.
	Env map[string]string
	// Stop refuses new requests, waits for creates in flight until ctx is done, and removes the
	// endpoint. It fails if a create may still land.
	Stop func(ctx context.Context) error
}
