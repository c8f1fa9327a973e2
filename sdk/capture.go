package sdk

import (
	"context"
	"os"
	"time"
)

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
	// OwnReusable means that what a client library marks for reuse is labelled too. [LabelKeep] still exempts.
	OwnReusable bool
	// Host, if it is set, hears of what clients are about to do. An older host sets none.
	Host CaptureHost
	// Socket, if it is set, is a listening Unix socket to serve in place of a private endpoint. Such a
	// capture stands for no one run: it labels nothing, and what is to go is told by [WillOwn]. The backend
	// serves a copy, as net.FileListener makes, and leaves the file open.
	Socket *os.File
}

// CaptureHost is a capture's one way to talk to the run that it works for.
type CaptureHost interface {
	// Tell returns once the client's request may go on. After an error, refuse that request.
	// Calls come concurrently, and one that waits holds up no other. Make none before Capture has
	// returned.
	Tell(ctx context.Context, event CaptureEvent) error
}

// CaptureEvent is one thing that a captured client does.
type CaptureEvent struct {
	Step CaptureStep
	// Resources are of any kinds.
	Resources []Resource
	// Session names the clients of a [WillOwn] for people, and Clients has their process ids.
	Session string
	Clients []int
}

// CaptureStep says what a client does. A host passes over a step that it does not know.
type CaptureStep string

const (
	// WillCreate has only kinds and names. The host waits for any removal of those names.
	WillCreate CaptureStep = "will-create"
	// WillUse has resources as List reports them. If another run owns one, this run holds it too.
	WillUse CaptureStep = "will-use"
	// DidCreate has what a create made, with its id. The run lists it.
	DidCreate CaptureStep = "did-create"
	// WillReplace has a resource that lacks the run's label, as List reports it, and then the one that is to
	// take its place, with only a kind and the labels that single it out. Each run that has the first gets the second.
	WillReplace CaptureStep = "will-replace"
	// WillOwn has only kinds and labels. What carries all the labels of one of them is the run's, whatever
	// its age. Where a capture has no run, it goes when the last of the event's Clients has ended.
	WillOwn CaptureStep = "will-own"
	// DidLeave has what clients started that still runs, and lacks the run's label. It comes at most
	// once, during Stop.
	DidLeave CaptureStep = "did-leave"
)

// Capture is an open capture endpoint.
type Capture struct {
	// Env points a client at the endpoint. It also names the real endpoint, so that a plugin
	// started in that environment resolves the real one. An empty value unsets its variable.
	Env map[string]string
	// Stop refuses new requests, waits for creates in flight until ctx is done, and removes the
	// endpoint. It fails if a create may still land.
	Stop func(ctx context.Context) error
	// MoveDeadline replaces the request's Deadline, and the [LabelDeadline] that later creates get. It
	// is nil where a capture cannot do that.
	MoveDeadline func(ctx context.Context, deadline time.Time) error
	// Lost is closed if the endpoint has died with its plugin. A backend leaves it nil.
	Lost <-chan struct{}
}
