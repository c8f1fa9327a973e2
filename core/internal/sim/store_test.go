//go:build unix

package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// store is the real file ledger, behind the scheduler.
type store struct {
	*ledger.Files
	p *process
}

func read[T any](ctx context.Context, s store, get func() (T, error), what ...any) (result T, err error) {
	var got T
	if err = s.p.call(ctx, before, func() (err error) { got, err = get(); return err }, what...); err == nil {
		result = got
	}
	return result, err
}

func (s store) write(ctx context.Context, change func() error, what ...any) error {
	return s.p.call(ctx, beforeOrAfter, func() error {
		s.p.mayChange(what[0])
		if err := s.refusal(); err != nil {
			return err
		}
		return change()
	}, what...)
}

func (s store) refusal() error {
	if s.p.world.refusing == 0 {
		return nil
	}
	s.p.troubled = true
	s.p.world.reached["refused write"]++
	return errReadOnly
}

// shrink is write for what can take a resource's cover away.
func (s store) shrink(ctx context.Context, change func() error, what ...any) error {
	return s.write(ctx, func() error {
		defer s.p.world.checkCovered()
		return change()
	}, what...)
}

func (s store) Get(ctx context.Context, id ledger.RunID) (ledger.Run, error) {
	return read(ctx, s, func() (ledger.Run, error) { return s.Files.Get(ctx, id) }, "get", id)
}

func (s store) Runs(ctx context.Context, q ledger.Query) ([]ledger.Run, error) {
	return read(ctx, s, func() ([]ledger.Run, error) { return s.Files.Runs(ctx, q) }, "runs", q)
}

func (s store) Entries(ctx context.Context, run ledger.Run, record ledger.Record) ([]ledger.Entry, error) {
	return read(ctx, s, func() ([]ledger.Entry, error) { return s.Files.Entries(ctx, run, record) }, "entries", run.ID, record.Index)
}

func (s store) Lookup(ctx context.Context, run ledger.Run, record ledger.Record, kind sdk.Kind, names []string) ([]ledger.Entry, error) {
	return read(ctx, s, func() ([]ledger.Entry, error) { return s.Files.Lookup(ctx, run, record, kind, names) }, "lookup", run.ID, names[0])
}

func (s store) Covers(ctx context.Context, q ledger.CoverQuery) ([]ledger.Cover, error) {
	return read(ctx, s, func() ([]ledger.Cover, error) { return s.Files.Covers(ctx, q) }, "covers", q.Place.Endpoint, q.Kind, q.Names[0])
}

func (s store) Removals(ctx context.Context) ([]ledger.Removal, error) {
	return read(ctx, s, func() ([]ledger.Removal, error) {
		removals, err := s.Files.Removals(ctx)
		slices.SortFunc(removals, func(a, b ledger.Removal) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		return removals, err
	}, "removals")
}

func (s store) Create(ctx context.Context, stored ledger.Run) error {
	return s.write(ctx, func() error {
		s.p.world.register(s.p, stored)
		return s.Files.Create(ctx, stored)
	}, "begin", stored.ID, "under", stored.Parent)
}

func (s store) Update(ctx context.Context, id ledger.RunID, change func(*ledger.Run) error) (ledger.Run, error) {
	var updated ledger.Run
	err := s.shrink(ctx, func() (err error) {
		if updated, err = s.Files.Update(ctx, id, change); err == nil {
			s.p.world.checkMark(updated)
		}
		return err
	}, "update", id)
	if err != nil {
		return ledger.Run{}, err
	}
	return updated, nil
}

func (s store) Renew(ctx context.Context, id ledger.RunID) error {
	return s.write(ctx, func() error {
		err := s.Files.Renew(ctx, id)
		if err == nil {
			s.p.world.run(id).renewed = time.Now()
		}
		return err
	}, "renew", id)
}

func (s store) Forget(ctx context.Context, stored ledger.Run) error {
	return s.shrink(ctx, func() error {
		err := s.Files.Forget(ctx, stored)
		if err == nil {
			s.p.world.checkForgotten(s.p.world.run(stored.ID))
		}
		return err
	}, "forget", stored.ID)
}

func (s store) Add(ctx context.Context, id ledger.RunID, record ledger.Record, entries []ledger.Entry) error {
	return s.write(ctx, func() error { return s.Files.Add(ctx, id, record, entries) }, "add", id, record.Endpoint, record.Selectors, entries)
}

func (s store) Amend(ctx context.Context, id ledger.RunID, record ledger.Record, entries []ledger.Entry) error {
	return s.write(ctx, func() error { return s.Files.Amend(ctx, id, record, entries) }, "amend", id, entries)
}

func (s store) Drop(ctx context.Context, stored ledger.Run, record ledger.Record, entries []ledger.Entry) error {
	return s.shrink(ctx, func() error { return s.Files.Drop(ctx, stored, record, entries) }, "drop", stored.ID, record.Endpoint, entries)
}

// WriteReceipts keeps them in memory: the log has tests of its own.
func (s store) WriteReceipts(ctx context.Context, receipts []ledger.Receipt) error {
	var summary []string
	for _, r := range receipts {
		summary = append(summary, fmt.Sprintf("%s %s %s %s %s;", r.Run, r.Name, r.Outcome, r.Reason, r.Detail))
	}
	return s.write(ctx, func() error {
		for _, receipt := range receipts {
			s.p.checkReceipt(receipt)
		}
		s.p.receipts = append(s.p.receipts, receipts...)
		return nil
	}, "receipts", summary)
}

func (s store) Tidy(ctx context.Context) {
	_ = s.write(ctx, func() error { s.Files.Tidy(ctx); return nil }, "tidy")
}

// Abandon never fails: without it a late removal is a stated limit.
func (s store) Abandon(ctx context.Context, removal ledger.Removal, period time.Duration) error {
	return s.p.call(ctx, never, func() error { return s.Files.Abandon(ctx, removal, period) }, "abandon", removal.Run)
}

// announcement is a file that its process holds locked.
type announcement struct {
	ledger.Removal
	at       time.Time
	path     string
	withdraw func()
}

// leaveBehind leaves the file as a kill does: whole, and unlocked.
func (a *announcement) leaveBehind() {
	data, err := os.ReadFile(a.path)
	if a.withdraw(); !errors.Is(err, fs.ErrNotExist) { // It may have vanished with the ledger.
		must(0, os.WriteFile(a.path, must(data, err), 0o600))
	}
}

func (w *world) announcements() []string {
	return must(filepath.Glob(filepath.Join(w.dir, "reaper", "removing", "*")))
}

func (s store) Announce(ctx context.Context, removal ledger.Removal) (func(), error) {
	p, a := s.p, &announcement{Removal: removal}
	var refs []sdk.Ref
	for _, resource := range removal.Resources {
		refs = append(refs, resource.Ref)
	}
	err := p.call(ctx, before, func() (err error) {
		if !p.off {
			p.mayChange("announce")
		}
		if err := s.refusal(); err != nil {
			return err
		}
		old := p.world.announcements()
		if a.withdraw, err = s.Files.Announce(ctx, removal); err == nil {
			a.at, a.path = time.Now(), slices.DeleteFunc(p.world.announcements(), func(path string) bool { return slices.Contains(old, path) })[0]
			p.announced = append(p.announced, a)
		}
		return err
	}, "announce", removal.Run, removal.Place.Endpoint, refs, removal.Releasing)
	return func() {
		p.do(func() {
			a.withdraw()
			p.announced = slices.DeleteFunc(p.announced, func(other *announcement) bool { return other == a })
		}, "withdraw", removal.Run, removal.Place.Endpoint, refs, removal.Releasing)
	}, err
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
