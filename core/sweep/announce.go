package sweep

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Both sides of the race between a removal and a Track. A remover announces and then looks for
// covers, and a tracker adds its names and then looks for announcements.

// pluginExit is how long a plugin can outlive its host.
const pluginExit = time.Second

// landingTime is how late a removal that nobody waits for can land: as late as a create can.
func landingTime(conn *dispatch.Conn) time.Duration {
	return min(max(conn.Settle, pluginExit), longestSettleWait)
}

func (r *remover) removalOf(resources []sdk.Resource) ledger.Removal {
	removal := ledger.Removal{Run: r.about.run, Place: r.place}
	for _, resource := range resources {
		removal.Resources = append(removal.Resources, sdk.Resource{Ref: resource.Ref, Labels: resource.Labels})
	}
	return removal
}

func (r *remover) announce(ctx context.Context, resources []sdk.Resource) (withdraw func(), rivals []rival, err error) {
	withdraw = func() {}
	if !r.DryRun {
		if withdraw, err = r.Store.Announce(ctx, r.removalOf(resources)); err != nil {
			return func() {}, nil, err
		}
	}
	rivals, err = r.findRivals(ctx, resources)
	return withdraw, rivals, err
}

// abandon keeps the removals that got no answer announced, after the rest are withdrawn.
func (r *remover) abandon(ctx context.Context, resources []sdk.Resource, results []ResourceResult) {
	var unanswered []sdk.Resource
	for i, resource := range resources {
		if results[i].unanswered {
			unanswered = append(unanswered, resource)
		}
	}
	if len(unanswered) == 0 {
		return
	}
	if err := r.Store.Abandon(context.WithoutCancel(ctx), r.removalOf(unanswered), landingTime(r.conn)); err != nil {
		r.Logger.Warn("cannot warn other runs of a removal that may yet land", "run", r.about.run, "error", err)
	}
}

// AwaitRemovals is for a run that has just come to cover something. If that is being removed, it
// waits, and fails with [sdk.ErrGone] unless the remover saw the new claim in time.
func (s *Sweeper) AwaitRemovals(ctx context.Context, conn *dispatch.Conn, covered func(sdk.Resource) bool) error {
	c := contest{conn: conn, atRisk: map[sdk.Ref]bool{}, abandoned: map[sdk.Ref]bool{}}
	place := conn.Record(s.Probe.Host)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		removals, err := s.Store.Removals(ctx)
		if err != nil {
			return err
		}
		underWay := false
		for _, removal := range removals {
			for _, resource := range removal.Resources {
				switch {
				case !removal.Place.SamePlace(place) || !covered(resource):
				case !removal.Abandoned:
					c.atRisk[resource.Ref], underWay = true, true
				default:
					if err := c.noteAbandoned(ctx, resource.Ref); err != nil {
						return err
					}
				}
			}
		}
		if !underWay && time.Now().After(c.landsBy) {
			return c.checkSurvived(ctx)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("another run is removing what was tracked: %w", ctx.Err())
		case <-time.After(pause):
		}
	}
}

// contest is what a tracker has seen of others' removals.
type contest struct {
	conn              *dispatch.Conn
	atRisk, abandoned map[sdk.Ref]bool
	landsBy           time.Time
}

// noteAbandoned spares a tracker the error for what had gone before it came. It spares it the wait
// too, unless the request has no id, and so could take the next resource of that name.
func (c *contest) noteAbandoned(ctx context.Context, ref sdk.Ref) error {
	if c.abandoned[ref] {
		return nil
	}
	c.abandoned[ref] = true
	exists, err := c.exists(ctx, ref.Kind, cmp.Or(ref.ID, ref.Name))
	if exists {
		c.atRisk[ref] = true
	}
	if exists || ref.ID == "" {
		c.landsBy = time.Now().Add(landingTime(c.conn))
	}
	return err
}

func (c *contest) checkSurvived(ctx context.Context) error {
	for ref := range c.atRisk {
		exists, err := c.exists(ctx, ref.Kind, ref.Name)
		if err != nil {
			return err
		}
		if !exists {
			return fmt.Errorf("%s %q was removed as another run ended: %w; it is tracked now, so you may create it anew", ref.Kind, ref.Name, sdk.ErrGone)
		}
	}
	return nil
}

func (c *contest) exists(ctx context.Context, kind sdk.Kind, name string) (bool, error) {
	found, err := c.conn.List(ctx, sdk.Filter{Kind: kind, Names: []string{name}})
	return len(found) > 0, err
}
