package sweep

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/sleep"
	"github.com/reaper/reaper/sdk"
)

// Both sides of the race between a removal and a Track. A remover announces and then looks for
// covers, and a tracker adds its names and then looks for announcements.

func (r *remover) removalOf(verdicts []*verdict) ledger.Removal {
	probe := r.pass.sweeper.Probe
	removal := ledger.Removal{Run: r.own.Run.ID, Place: r.place, Remover: fmt.Sprintf("process %d on %s", probe.PID(), probe.Host)}
	for _, v := range verdicts {
		removal.Resources = append(removal.Resources, sdk.Resource{Ref: v.resource.Ref, Labels: v.resource.Labels})
	}
	return removal
}

// abandon keeps the removals that got no answer announced, after the rest are withdrawn.
func (r *remover) abandon(ctx context.Context, verdicts []*verdict) {
	unanswered := slices.DeleteFunc(slices.Clone(verdicts), func(v *verdict) bool { return !v.result.unanswered })
	if len(unanswered) == 0 {
		return
	}
	if err := r.pass.store.Abandon(context.WithoutCancel(ctx), r.removalOf(unanswered), r.conn.LandingTime()); err != nil {
		r.pass.sweeper.Logger.Warn("cannot warn other runs of a removal that may yet land", "run", r.own.Run.ID, "error", err)
	}
}

// AwaitRemovals is for a run that has just come to cover something. If that is being removed, it
// waits, for at most the call timeout, and fails with [sdk.ErrGone] unless the remover saw the new
// claim in time.
func (s *Sweeper) AwaitRemovals(ctx context.Context, conn *dispatch.Conn, covered func(sdk.Resource) bool) error {
	c := contest{conn: conn, atRisk: map[sdk.Ref]bool{}, abandoned: map[request]bool{}}
	place, giveUp := conn.Record(s.Probe.Host), time.Now().Add(s.Catalog.CallTimeout)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		removals, err := s.Store.Removals(ctx)
		if err != nil {
			return err
		}
		underWay := ""
		for _, removal := range removals {
			for _, resource := range removal.Resources {
				switch sent := (request{removal.Remover, resource.Ref}); {
				case !removal.Place.SamePlace(place) || !covered(resource):
				case !removal.Abandoned:
					c.atRisk[resource.Ref], underWay = true, describeRemoval(removal, resource.Ref)
				default:
					if err := c.noteAbandoned(ctx, sent); err != nil {
						return err
					}
				}
			}
		}
		if underWay == "" && time.Now().After(c.landsBy) {
			return c.checkSurvived(ctx)
		}
		if underWay != "" && time.Now().After(giveUp) {
			return fmt.Errorf("%s, and has not finished in %s; if it is stopped, resume or end it: %w", underWay, s.Catalog.CallTimeout, context.DeadlineExceeded)
		}
		if err := sleep.For(ctx, pause); err != nil {
			return fmt.Errorf("%s: %w", cmp.Or(underWay, "a removal may yet land"), err)
		}
	}
}

func describeRemoval(removal ledger.Removal, ref sdk.Ref) string {
	whose := "a reconcile"
	if removal.Run != "" {
		whose = "run " + string(removal.Run)
	}
	return fmt.Sprintf("%s is removing %s %q for %s", cmp.Or(removal.Remover, "another process"), ref.Kind, ref.Name, whose)
}

// contest is what a tracker has seen of others' removals.
type contest struct {
	conn      *dispatch.Conn
	atRisk    map[sdk.Ref]bool
	abandoned map[request]bool
	landsBy   time.Time
}

// request is one remover's. Another's for the same resource may land later.
type request struct {
	remover string
	ref     sdk.Ref
}

// noteAbandoned spares a tracker the error for what had gone before it came. It spares it the wait
// too, unless the request has no id, and so could take the next resource of that name.
func (c *contest) noteAbandoned(ctx context.Context, sent request) error {
	if c.abandoned[sent] {
		return nil
	}
	c.abandoned[sent] = true
	ref := sent.ref
	exists, err := c.exists(ctx, ref.Kind, decide.Key(ref))
	if exists {
		c.atRisk[ref] = true
	}
	if exists || ref.ID == "" {
		c.landsBy = time.Now().Add(c.conn.LandingTime())
	}
	return err
}

func (c *contest) checkSurvived(ctx context.Context) error {
	for _, ref := range slices.SortedFunc(maps.Keys(c.atRisk), compareRefs) {
		exists, err := c.exists(ctx, ref.Kind, ref.Name)
		if err != nil {
			return err
		}
		if !exists {
			return fmt.Errorf("%s %q was removed as another run ended: %w", ref.Kind, ref.Name, sdk.ErrGone)
		}
	}
	return nil
}

func (c *contest) exists(ctx context.Context, kind sdk.Kind, name string) (bool, error) {
	found, err := c.conn.List(ctx, sdk.Filter{Kind: kind, Names: []string{name}})
	return len(found) > 0, err
}

func compareRefs(a, b sdk.Ref) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
}
