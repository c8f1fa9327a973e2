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
	// Stand means that it also takes a [CaptureRequest.Socket].
	Stand bool `json:"stand,omitempty"`
	// Examine means that the backend is an [Examiner], and Remove that it is a [Remover].
	Examine bool `json:"examine,omitempty"`
	Remove  bool `json:"remove,omitempty"`
	// Resolve means that the backend is a [Resolver].
	Resolve bool `json:"resolve,omitempty"`
}

// Resolver is for a backend whose names say their kind, or have several spellings. Its users need
// name no kind, and a choice by label covers every kind.
type Resolver interface {
	// Resolve returns, for each name or id that a user has typed, the Ref that List would give. It has
	// an ID only if one was typed. The resource need not exist. It fails for what could name none.
	Resolve(ctx context.Context, names []string) ([]Ref, error)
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
	Ref Ref
	// Deadline is zero only for a resource that may hang on an [Anchor], and then takes it off.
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
