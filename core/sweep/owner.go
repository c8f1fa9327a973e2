package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/group"
	"github.com/reaper/reaper/sdk"
)

// What a run asks of the remover while it lasts.

// Release removes named resources, and then forgets them.
func (s *Sweeper) Release(ctx context.Context, id ledger.RunID, conn *dispatch.Conn, kind sdk.Kind, names []string) ([]ResourceResult, error) {
	r, err := s.removerFor(ctx, id, conn)
	if err != nil {
		return nil, err
	}
	if r.own.Record.Backend == "" {
		return nil, fmt.Errorf("run %s has tracked nothing at %s:%s", id, conn.Name, conn.Endpoint)
	}
	return r.release(ctx, kind, names)
}

// removerFor returns a remover with none of the run's names yet, and no record if the run has none there.
func (s *Sweeper) removerFor(ctx context.Context, id ledger.RunID, conn *dispatch.Conn) (*remover, error) {
	run, err := s.Store.Get(ctx, id)
	err = cmp.Or(err, run.CheckWhole())
	record, _ := run.Find(conn.Record(s.Probe.Host))
	return s.newPass(Options{}).newRemover(conn, decide.Release, decide.Cover{Run: run, Record: record}, ledger.Released), err
}

func (r *remover) release(ctx context.Context, kind sdk.Kind, names []string) ([]ResourceResult, error) {
	names, err := r.resolve(ctx, kind, names)
	if err != nil {
		return nil, err
	}
	// Before anything is read, so that no run hands over what this one is about to drop.
	letting := r.removalOf(nil)
	letting.Releasing = absentOf(kind, names, nil)
	withdraw, err := r.pass.store.Announce(ctx, letting)
	if err != nil {
		return nil, err
	}
	defer withdraw()
	b, unmatched, err := r.match(ctx, kind, names)
	if err != nil {
		return nil, err
	}
	results, err := r.remove(ctx, b)
	for _, ref := range unmatched {
		results = append(results, ResourceResult{Ref: ref, Outcome: ledger.Unmatched, Detail: "nothing has that name or id, and the run does not list it"})
	}
	return results, errors.Join(err, resourceFailures(results))
}

// shortID is no shorter than what `docker ps` prints, so that no name is taken for one.
var shortID = regexp.MustCompile(`^[0-9a-f]{12,63}$`)

// resolve puts the whole id in place of each name that is only the start of one.
func (r *remover) resolve(ctx context.Context, kind sdk.Kind, names []string) ([]string, error) {
	if !slices.ContainsFunc(names, shortID.MatchString) {
		return names, nil
	}
	all, err := r.list(ctx, sdk.Filter{Kind: kind})
	names = slices.Clone(names)
	for i, name := range names {
		ids := map[string]bool{}
		for _, resource := range all {
			if shortID.MatchString(name) && strings.HasPrefix(strings.TrimPrefix(resource.ID, "sha256:"), name) {
				ids[resource.ID] = true
			}
		}
		if len(ids) == 1 && !slices.ContainsFunc(all, func(resource sdk.Resource) bool { return resource.Is(name) }) {
			names[i] = slices.Collect(maps.Keys(ids))[0]
		}
	}
	return names, err
}

// match returns what some names stand for, and those that neither the backend nor the run knows.
func (r *remover) match(ctx context.Context, kind sdk.Kind, names []string) (b batch, unmatched []sdk.Ref, err error) {
	if b.found, err = r.list(ctx, sdk.Filter{Kind: kind, Names: names}); err != nil {
		return b, nil, err
	}
	absent := absentOf(kind, names, b.found)
	if r.intent == decide.Release {
		err = r.lookUp(ctx, slices.Concat(refsOf(b.found), absent))
	}
	for _, ref := range absent {
		if len(r.own.Names.Entries(ref)) > 0 {
			b.absent = append(b.absent, ref)
		} else {
			unmatched = append(unmatched, ref)
		}
	}
	b.final = true
	return b, unmatched, err
}

// lookUp reads the run's entries for some resources, at a cost that does not grow with its list.
func (r *remover) lookUp(ctx context.Context, refs []sdk.Ref) error {
	if r.own.Record.Backend == "" {
		return nil
	}
	for _, refs := range group.By(refs, func(ref sdk.Ref) sdk.Kind { return ref.Kind }) {
		var names []string
		for _, ref := range refs {
			names = append(names, decide.Spellings(ref)...)
		}
		entries, err := r.pass.store.Lookup(ctx, r.own.Run, r.own.Record, refs[0].Kind, names)
		if err != nil {
			return err
		}
		maps.Copy(r.own.Names, decide.NamesOf(entries))
	}
	return nil
}

// TakeBack removes what a run has just made and cannot record. The run may be forgotten by now.
func (s *Sweeper) TakeBack(ctx context.Context, run ledger.Run, conn *dispatch.Conn, made sdk.Resource) error {
	r, err := s.removerFor(ctx, run.ID, conn)
	if errors.Is(err, ledger.ErrNotFound) {
		r = s.newPass(Options{}).newRemover(conn, decide.TakeBack, decide.Cover{Run: run}, ledger.Released)
	} else if err != nil {
		return fmt.Errorf("%s %q stays until the run ends: %w", made.Kind, made.Name, err)
	}
	if r.intent = decide.TakeBack; r.own.Record.Backend == "" {
		r.own.Record = r.place
	}
	r.own.Names[sdk.Ref{Kind: made.Kind, Name: made.Name}] = ledger.Tracked
	results, err := r.remove(ctx, batch{found: []sdk.Resource{made}, final: true})
	return errors.Join(err, resourceFailures(results))
}

// ReleaseUnrecorded is Release for mode off, which only reads the ledger and gets no receipts.
// remembered is what the run would have written there.
func (s *Sweeper) ReleaseUnrecorded(ctx context.Context, run ledger.Run, conn *dispatch.Conn, remembered ledger.Cover, kind sdk.Kind, names []string) ([]ResourceResult, error) {
	runs, err := s.Store.Runs(ctx, ledger.Query{})
	if err != nil {
		return nil, err
	}
	own, entries := decide.Cover{Run: run, Record: conn.Record(s.Probe.Host)}, []ledger.Entry(nil)
	if i := slices.IndexFunc(runs, func(stored ledger.Run) bool { return stored.ID == run.ID && stored.Foreign == nil }); i >= 0 {
		if own.Run = runs[i]; own.Run.Flaw != nil {
			return nil, own.Run.CheckWhole()
		}
		if record, known := own.Run.Find(own.Record); known {
			own.Record = record
			if entries, err = s.Store.Entries(ctx, own.Run, record); err != nil {
				return nil, err
			}
		}
	}
	own.Names = decide.NamesOf(slices.Concat(entries, remembered.Entries))
	own.Record.Selectors = slices.Concat(own.Record.Selectors, remembered.Record.Selectors)
	p := s.newPass(Options{})
	p.store = unwritten{Store: s.Store, announces: len(runs) > 0}
	return p.newRemover(conn, decide.Unrecorded, own, ledger.Released).release(ctx, kind, names)
}

// RemoveUnrecorded removes named resources for a caller that has no run, by the rules that spare.
func (s *Sweeper) RemoveUnrecorded(ctx context.Context, conn *dispatch.Conn, kind sdk.Kind, names []string) ([]ResourceResult, error) {
	var remembered ledger.Cover
	for _, name := range names {
		remembered.Entries = append(remembered.Entries, ledger.Entry{Kind: kind, Name: name, Mark: ledger.Adopted})
	}
	return s.ReleaseUnrecorded(ctx, ledger.Run{}, conn, remembered, kind, names)
}
