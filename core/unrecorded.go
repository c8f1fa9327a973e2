package core

import (
	"context"
	"fmt"
	"sync"

	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// unrecorded is what a run in mode off would have written to the ledger. Release goes by it.
type unrecorded struct {
	mu        sync.Mutex
	marks     map[targetRef]ledger.Mark
	selectors map[Target][]ledger.Selector
}

type targetRef struct {
	Target
	sdk.Ref
}

func (u *unrecorded) add(s Selection, mark ledger.Mark) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.marks == nil {
		u.marks, u.selectors = map[targetRef]ledger.Mark{}, map[Target][]ledger.Selector{}
	}
	for _, name := range s.Names {
		key := targetRef{s.Backend, sdk.Ref{Kind: s.Kind, Name: name}}
		if old, known := u.marks[key]; !known || mark.Replaces(old) {
			u.marks[key] = mark
		}
	}
	if len(s.Labels) > 0 {
		u.selectors[s.Backend] = append(u.selectors[s.Backend], s.selector())
	}
}

func (u *unrecorded) cover(backend Target) (cover ledger.Cover) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for key, mark := range u.marks {
		if key.Target == backend {
			cover.Entries = append(cover.Entries, ledger.Entry{Kind: key.Kind, Name: key.Name, Mark: mark})
		}
	}
	cover.Record.Selectors = u.selectors[backend]
	return cover
}

func (u *unrecorded) drop(backend Target, results []ResourceResult) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, r := range results {
		for _, name := range []string{r.Name, r.ID} {
			if r.Outcome == Removed || r.Outcome == AlreadyGone {
				delete(u.marks, targetRef{backend, sdk.Ref{Kind: r.Kind, Name: name}})
			}
		}
	}
}

func (r *Run) releaseUnrecorded(ctx context.Context, conn *dispatch.Conn, s Selection) ([]ResourceResult, error) {
	e := r.engine
	sweeper := *e.sweeper
	// Other runs' covers count in this mode too, so a shared ledger is opened for this call alone.
	if e.options.Ledger != "" {
		store, err := e.options.openLedger(ctx)
		if err != nil {
			return nil, fmt.Errorf("cannot tell what other runs cover, so nothing was removed: %w", err)
		}
		defer store.Close()
		sweeper.Store = store
	}
	results, err := sweeper.ReleaseUnrecorded(ctx, r.stored, conn, r.unrecorded.cover(s.Backend), s.Kind, s.Names)
	r.unrecorded.drop(s.Backend, results)
	return results, err
}
