package sdk

import (
	"context"
	"time"
)

// Examiner lets the host judge all that a removal would take or harm, before it is sent. An
// Examiner is also a [Remover].
type Examiner interface {
	// Examine returns the ties of those of the resources that have any. They are all of one kind,
	// as List gave them. One that has gone meanwhile is no error.
	Examine(ctx context.Context, refs []Ref) ([]Ties, error)
	// Stop gives a resource its own stop signal, and ends it by force after the timeout. It returns
	// once the resource has stopped. One that was stopped already, or is absent, is no error. Any
	// number of stops may be under way, whatever Concurrency says.
	Stop(ctx context.Context, req StopRequest) error
}

// Ties are what hangs on one resource.
type Ties struct {
	// Ref is as Examine was given it.
	Ref Ref
	// Parts were made by the resource's own create, and RemoveByName would take them with it, as it
	// does a container's anonymous volumes.
	Parts []Ref
	// UsedBy adds to [Resource.UsedBy] what is too costly to find in a listing.
	UsedBy []Ref
	// WritesTo lists the resources in which it can change data, if it is running.
	WritesTo []Ref
	// WritesOutside means that it is running, and can change data that is no resource: a host folder.
	WritesOutside bool
	// StopTimeout is the time that it has asked for to stop in, if it is running.
	StopTimeout time.Duration
}

// StopRequest asks for a clean stop.
type StopRequest struct {
	Ref     Ref
	Timeout time.Duration
}

// Remover is RemoveByName with room to grow. A host that knows it calls it instead.
type Remover interface {
	// Remove follows the rules of RemoveByName, but takes nothing else with the resource.
	Remove(ctx context.Context, req RemoveRequest) (Removal, error)
}

// RemoveRequest names one resource to remove.
type RemoveRequest struct {
	Ref Ref
}

// Removal is what a [Remover] has to say of a resource that is now gone.
type Removal struct {
	// Spared lists what was in the resource, and was left running because its user asked for that.
	Spared []Ref
	// Ended lists the processes in it that had to be signalled, in the same form: at most 100.
	Ended []Ref
}
