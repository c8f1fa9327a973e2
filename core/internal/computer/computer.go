// Package computer is what an engine knows of the machine that it runs on. The simulator puts one
// of its own in the real one's place.
package computer

import (
	"context"
	"time"

	"github.com/reaper/reaper/internal/flock"
	"github.com/reaper/reaper/internal/proc"
)

// Computer is a machine, as one of its processes sees it. Packages proc and flock explain the methods.
type Computer interface {
	// Host is its name in the ledger and in labels.
	Host() string
	Self() (proc.Identity, error)
	Identify(pid int) (proc.Identity, error)
	Check(proc.Identity) error
	BootTime() time.Time
	ProbeLock(path string) (held bool, file flock.FileID, err error)
}

type key struct{}

// With returns a context in which an engine is opened on c.
func With(ctx context.Context, c Computer) context.Context { return context.WithValue(ctx, key{}, c) }

// Of returns the computer that With has set, if any.
func Of(ctx context.Context) (Computer, bool) {
	c, ok := ctx.Value(key{}).(Computer)
	return c, ok
}
