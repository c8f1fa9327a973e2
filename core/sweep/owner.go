package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// What a run asks of the remover while it lasts.

// pluginExit is how long a plugin can outlive its host.
const pluginExit = time.Second

// Release removes named resources, and then forgets them.
func (s *Sweeper) Release(ctx context.Context, id ledger.RunID, conn *dispatch.Conn, kind sdk.Kind, names []string) ([]ResourceResult, error) {
	found, err := listAll(ctx, conn, []sdk.Filter{{Kind: kind, Names: names}})
	if err != nil {
		return nil, err
	}
	run, err := s.Store.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	record, ok := run.Find(conn.Record(s.Probe.Host))
	if !ok {
		return nil, fmt.Errorf("run %s has tracked nothing at %s:%s", id, conn.Name, conn.Endpoint)
	}
	asked := slices.Clone(names)
	for _, resource := range found {
		asked = append(asked, resource.Name, resource.ID)
	}
	entries, err := s.Store.Lookup(ctx, run, record, kind, asked)
	if err != nil {
		return nil, err
	}
	about := subject{run: id, record: record, reason: ledger.Released}
	r := s.newPass(Options{}).newRemover(conn, about, newClaim(run, record, conn, entries))
	results, err := r.remove(ctx, batch{found: found, absent: absentOf(kind, names, found), final: true})
	return results, errors.Join(err, resourceFailures(results))
}

// Disown makes a run spare named resources, with a receipt that says so.
func (s *Sweeper) Disown(ctx context.Context, id ledger.RunID, conn *dispatch.Conn, kind sdk.Kind, names []string) ([]ResourceResult, error) {
	record := conn.Record(s.Probe.Host)
	var entries []ledger.Entry
	var results []ResourceResult
	for _, name := range names {
		entries = append(entries, ledger.Entry{Kind: kind, Name: name, Mark: ledger.Disowned})
		results = append(results, spared(sdk.Resource{Ref: sdk.Ref{Kind: kind, Name: name}}, ledger.LetGo, "it was released with --keep"))
	}
	if err := s.Store.Add(ctx, id, record, entries); err != nil {
		return nil, err
	}
	run, err := s.Store.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	// The run may know the same place by another endpoint too.
	for _, other := range run.Records {
		if other.Endpoint != record.Endpoint && other.SamePlace(record) && slices.Contains(other.Kinds, kind) {
			if err := s.Store.Add(ctx, id, other, entries); err != nil {
				return nil, err
			}
		}
	}
	if conn.HasLifetimes(kind) {
		err = s.letGo(ctx, run, conn, names, results)
	}
	return results, errors.Join(err, s.newPass(Options{}).receipts(context.WithoutCancel(ctx), subject{run: id, record: record}, results))
}

// AwaitRemovals is for a run that has just come to cover something. If that is being removed, it
// waits, and fails with [sdk.ErrGone] unless the remover saw the new claim in time.
func (s *Sweeper) AwaitRemovals(ctx context.Context, conn *dispatch.Conn, covered func(sdk.Resource) bool) error {
	place := conn.Record(s.Probe.Host)
	contested := map[sdk.Ref]bool{}
	// What a remover sent before it died can land as late as a create can.
	var landsBy time.Time
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		removals, err := s.Store.Removals(ctx)
		if err != nil {
			return err
		}
		underWay := false
		for _, removal := range removals {
			for _, resource := range removal.Resources {
				if !removal.Place.SamePlace(place) || !covered(resource) {
					continue
				}
				contested[resource.Ref], underWay = true, underWay || !removal.Abandoned
				if removal.Abandoned && landsBy.IsZero() {
					landsBy = time.Now().Add(min(max(conn.Settle, pluginExit), longestSettleWait))
				}
			}
		}
		if !underWay && time.Now().After(landsBy) {
			return checkSurvived(ctx, conn, contested)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("another run is removing what was tracked: %w", ctx.Err())
		case <-time.After(pause):
		}
	}
}

func checkSurvived(ctx context.Context, conn *dispatch.Conn, contested map[sdk.Ref]bool) error {
	for ref := range contested {
		found, err := conn.List(ctx, sdk.Filter{Kind: ref.Kind, Names: []string{ref.Name}})
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return fmt.Errorf("%s %q was removed as another run ended: %w; it is tracked now, so you may create it anew", ref.Kind, ref.Name, sdk.ErrGone)
		}
	}
	return nil
}

// RemoveUnrecorded removes named resources for a caller that keeps no ledger, and gets no receipts.
func (s *Sweeper) RemoveUnrecorded(ctx context.Context, conn *dispatch.Conn, kind sdk.Kind, names []string) ([]ResourceResult, error) {
	found, err := listAll(ctx, conn, []sdk.Filter{{Kind: kind, Names: names}})
	if err != nil {
		return nil, err
	}
	var results []ResourceResult
	for _, ref := range absentOf(kind, names, found) {
		results = append(results, ResourceResult{Ref: ref, Outcome: ledger.AlreadyGone})
	}
	for _, resource := range found {
		result := ResourceResult{Ref: resource.Ref, Outcome: ledger.Removed}
		if resource.Labels.KeepAlive() {
			result = spared(resource, ledger.KeepAlive, "it is labelled to be kept")
		} else if err := conn.Remove(ctx, resource.Ref); sdk.Classify(err).Class == sdk.Gone {
			result.Outcome = ledger.AlreadyGone
		} else if err != nil {
			result = failed(resource.Ref, err)
		}
		results = append(results, result)
	}
	return results, resourceFailures(results)
}
