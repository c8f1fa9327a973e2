// Package sdk is the contract between reaper and a backend: the thing that can list and remove
// containers, microVMs, hosted sandboxes or anything else that a dead process leaves behind.
//
// A backend implements [Backend] and is made by an [Opener]. Package sdk/plugin serves an Opener as
// an executable; package core also takes one in-process.
package sdk

import (
	"context"
	"slices"
	"time"
)

// Backend lists and removes the resources at one endpoint. Its methods are called concurrently,
// and return promptly once their context is done. A backend that holds anything open may also
// implement [io.Closer].
//
// Names are data. They must never reach a shell, a flag, a URL path or a pattern unescaped.
type Backend interface {
	// RemoveByName removes exactly the resource that ref names, never one that matches by prefix
	// or pattern, and returns nil only once it is confirmed gone. For an absent resource it
	// returns an error that Classify calls Gone. It does not retry: the host does.
	RemoveByName(ctx context.Context, ref Ref) error

	// List returns every resource that matches, in every state, or an error. The host forgets a
	// name that is missing from the answer, so a partial list is a leak.
	List(ctx context.Context, filter Filter) ([]Resource, error)

	// Classify says what an error from any of the backend's methods means for a retry.
	Classify(err error) Verdict
}

// Opener connects to a target and describes it. It fails if the target does not answer. There is
// no backend yet to classify that error, so mark it with [Retry] if a later try may succeed.
type Opener func(ctx context.Context, req OpenRequest) (Backend, Description, error)

// OpenRequest says what to open.
type OpenRequest struct {
	// Target is what followed the colon in NAME:TARGET, or the Endpoint of an earlier
	// Description. Empty means the ambient one, such as DOCKER_HOST.
	Target string
	// Program is the Program of an earlier Description, if any.
	Program string
	// CacheDir is reaper's cache folder. It may not exist yet.
	CacheDir string
}

// Description is what an opened backend says about itself.
type Description struct {
	// Endpoint is the resolved target. Opening it from any other process and working directory
	// must reach the same place. It is written to the ledger, so it holds no secret.
	Endpoint string
	// Identity tells this place from another that later answers at the same endpoint: an engine
	// id, or a fingerprint of an API key. It is empty where none is stable.
	Identity string
	// Program is the absolute path of the executable that the backend drives, if there is one.
	Program string
	// Local means that the endpoint can be reached only from this machine.
	Local bool
	// Kinds lists the backend's kinds in removal order. Empty means sandboxes only.
	Kinds []Kind
	// Concurrency is how many calls the host may make at once. Zero means 4.
	Concurrency int
	// Settle is how long after its caller's death a create in flight can still land.
	Settle time.Duration
	// ListLags means that a listing by label can lack what was created within the last Settle.
	ListLags bool
	// Capabilities declares the optional parts of the contract that work.
	Capabilities Capabilities
	// Notes are lines for `reaper doctor`, such as what can escape the backend.
	Notes []string
}

// DeadlineKind is the kind whose deadlines a [DeadlineSetter] moves.
func (d Description) DeadlineKind() Kind {
	if slices.Contains(d.Kinds, Anchor) {
		return Anchor
	}
	return Sandbox
}
