package sweep

import (
	"cmp"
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

// Release removes named resources, and then forgets them.
func (s *Sweeper) Release(ctx context.Context, id ledger.RunID, conn *dispatch.Conn, kind sdk.Kind, names []string) ([]ResourceResult, error) {
	found, err := listAll(ctx, conn, []sdk.Filter{{Kind: kind, Names: names}})
	if err != nil {
		return nil, err
	}
	run, err := s.getToLetGo(ctx, id, conn, kind, names)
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

// getToLetGo returns a run, unless the names include the sandbox that its job still works in.
func (s *Sweeper) getToLetGo(ctx context.Context, id ledger.RunID, conn *dispatch.Conn, kind sdk.Kind, names []string) (ledger.Run, error) {
	run, err := s.Store.Get(ctx, id)
	if err != nil || !run.HasOpenJob() || kind != sdk.Sandbox || !run.Records[0].SamePlace(conn.Record(s.Probe.Host)) {
		return run, err
	}
	found, err := conn.List(ctx, sdk.Filter{Kind: kind, Names: names})
	if slices.ContainsFunc(found, func(r sdk.Resource) bool { return r.Is(cmp.Or(run.Job.Sandbox.ID, run.Job.Sandbox.Name)) }) {
		err = fmt.Errorf("job %q works in that sandbox, and its transcript is not saved; use `reaper end %s`", run.Job.ID, id)
	}
	return run, err
}

// TakeBack removes what a run has just made and cannot record. The run may be forgotten by now.
func (s *Sweeper) TakeBack(ctx context.Context, run ledger.Run, conn *dispatch.Conn, made sdk.Resource) error {
	if now, err := s.Store.Get(ctx, run.ID); err == nil {
		run = now
	} else if !errors.Is(err, ledger.ErrNotFound) {
		return fmt.Errorf("%s %q stays until the run ends: %w", made.Kind, made.Name, err)
	}
	record, known := run.Find(conn.Record(s.Probe.Host))
	if !known {
		record = conn.Record(s.Probe.Host)
	}
	// However late it has landed, it is no namesake.
	made.Created = time.Time{}
	c := newClaim(run, record, conn, []ledger.Entry{{Kind: made.Kind, Name: made.Name}})
	about := subject{run: run.ID, record: record, reason: ledger.Released}
	results, err := s.newPass(Options{}).newRemover(conn, about, c).remove(ctx, batch{found: []sdk.Resource{made}, final: true})
	return errors.Join(err, resourceFailures(results))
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
	run, err := s.getToLetGo(ctx, id, conn, kind, names)
	if err == nil {
		err = s.Store.Add(ctx, id, record, entries)
	}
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
		if resource.Labels.KeepAlive() {
			results = append(results, spared(resource, ledger.KeepAlive, "it is labelled to be kept"))
		} else {
			results = append(results, removeNow(ctx, conn, resource.Ref))
		}
	}
	return results, resourceFailures(results)
}
