package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/group"
	"github.com/reaper/reaper/sdk"
)

// Unanchor frees those of some resources that must outlive their anchors. It is for a run that has
// just made, used, tracked or disowned them: once its machine is lost, nobody can.
func (s *Sweeper) Unanchor(ctx context.Context, id ledger.RunID, conn *dispatch.Conn, resources []sdk.Resource) error {
	resources = slices.DeleteFunc(slices.Clone(resources), func(r sdk.Resource) bool { return !conn.Anchors(r.Kind) })
	if len(resources) == 0 {
		return nil
	}
	r, err := s.removerFor(ctx, id, conn)
	if err == nil {
		err = r.lookUp(ctx, refsOf(resources))
	}
	if err != nil {
		return err
	}
	r.intent = decide.Reap
	for _, alike := range group.By(resources, func(r sdk.Resource) sdk.Kind { return r.Kind }) {
		all, gatherErr := r.gathering().facts(ctx, alike, nil)
		err = errors.Join(err, gatherErr)
		for _, f := range all {
			if !decide.OutlivesAnchor(f) {
				continue
			}
			if _, freeErr := conn.SetDeadline(ctx, sdk.DeadlineRequest{Ref: f.Resource.Ref}); freeErr != nil && sdk.Classify(freeErr).Class != sdk.Gone {
				err = errors.Join(err, fmt.Errorf("cannot take %s off its anchor, so it may still go at a deadline: %w", f.Resource.Name, freeErr))
			}
		}
	}
	return err
}
