package main

import (
	"context"
	"fmt"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/internal/relay"
)

// lifetime is done when one of the owners dies.
func (r runRequest) lifetime(ctx context.Context) (context.Context, context.CancelCauseFunc, error) {
	owners, err := r.owners()
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	for cause, owner := range owners {
		go func() {
			if owner.AwaitGone(ctx) == nil {
				cancel(cause)
			}
		}()
	}
	return ctx, cancel, nil
}

func (r runRequest) withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	if r.Deadline.IsZero() {
		return ctx, func() {}
	}
	return context.WithDeadlineCause(ctx, r.Deadline, core.ErrPastDue)
}

// owners are the processes that --owner-pid and --with-parent name.
func (r runRequest) owners() (map[ledger.Cause]proc.Identity, error) {
	owners := map[ledger.Cause]proc.Identity{}
	if r.ownerPID > 0 {
		owner, err := proc.Identify(r.ownerPID)
		if err != nil {
			return nil, fmt.Errorf("process %d cannot own a run: %w", r.ownerPID, err)
		}
		owners[ledger.OwnerLeft] = owner
	}
	if r.withParent {
		parent, err := proc.Parent()
		if err != nil {
			return nil, fmt.Errorf("reaper's parent cannot own a run: %w", err)
		}
		owners[ledger.ParentLeft] = parent
	}
	return owners, nil
}

// endIfCancelled keeps --kill-after.
func (r runRequest) endIfCancelled(life context.Context, signals *relay.Relay, end context.CancelCauseFunc) {
	select {
	case <-signals.Cancelled():
		time.AfterFunc(r.killAfter, func() { end(ledger.KilledAfter) })
	case <-life.Done():
	}
}
