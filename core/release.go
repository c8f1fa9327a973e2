package core

import (
	"context"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
)

// Release removes named resources that the run covers, and then forgets them. One that another run
// covers too is left to that run. A name that matches nothing has the outcome Unmatched.
func (r *Run) Release(ctx context.Context, selection Selection) ([]ResourceResult, error) {
	return r.letGo(ctx, selection, func(conn *dispatch.Conn, s Selection) ([]ResourceResult, error) {
		if r.engine.isOff() {
			return r.releaseUnrecorded(ctx, conn, s)
		}
		return r.engine.sweeper.Release(ctx, r.ID(), conn, s.Kind, s.Names)
	})
}

// Disown lets named resources outlive the run, even if its label or a selector covers them. It takes
// hosted sandboxes off the run's lease. A deadline that the provider still has is in the result.
func (r *Run) Disown(ctx context.Context, selection Selection) ([]ResourceResult, error) {
	return r.letGo(ctx, selection, func(conn *dispatch.Conn, s Selection) ([]ResourceResult, error) {
		if r.engine.isOff() {
			r.unrecorded.add(s, ledger.Disowned)
			return nil, nil
		}
		return r.engine.sweeper.Disown(ctx, r.ID(), conn, s.Kind, s.Names)
	})
}

func (r *Run) letGo(ctx context.Context, selection Selection, let func(*dispatch.Conn, Selection) ([]ResourceResult, error)) (results []ResourceResult, err error) {
	if len(selection.Names) == 0 {
		return nil, invalid("name what to release")
	}
	if err := selection.check(); err != nil {
		return nil, err
	}
	defer r.awaitCopy(ctx)
	err = r.engine.eachKind(ctx, selection, func(conn *dispatch.Conn, s Selection) error {
		more, err := let(conn, s)
		results = append(results, more...)
		return err
	})
	return results, err
}
