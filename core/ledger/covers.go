package ledger

import (
	"context"
	"slices"
	"sync"

	"github.com/reaper/reaper/sdk"
)

// coverBatcher lets one reading of the folder answer every query that was waiting when it began.
// No answer is ever older than its question.
type coverBatcher struct {
	reading sync.Mutex
	mu      sync.Mutex
	waiting []*coverSearch
}

type coverSearch struct {
	CoverQuery
	answered bool
	covers   []Cover
	err      error
}

// Covers implements [Store].
func (f *Files) Covers(ctx context.Context, query CoverQuery) ([]Cover, error) {
	search, b := &coverSearch{CoverQuery: query}, &f.covers
	b.mu.Lock()
	b.waiting = append(b.waiting, search)
	b.mu.Unlock()

	b.reading.Lock()
	defer b.reading.Unlock()
	if !search.answered {
		b.mu.Lock()
		batch := b.waiting
		b.waiting = nil
		b.mu.Unlock()
		err := f.answer(context.WithoutCancel(ctx), batch)
		for _, s := range batch {
			s.answered, s.err = true, err
		}
	}
	return search.covers, search.err
}

func (f *Files) answer(ctx context.Context, batch []*coverSearch) error {
	runs, err := f.Runs(ctx, Query{})
	if err != nil {
		return err
	}
	askers := map[string][]*coverSearch{}
	for _, search := range batch {
		for _, name := range distinctNames(search.Names) {
			askers[name] = append(askers[name], search)
		}
	}
	for _, run := range runs {
		if run.Flaw != nil && run.Foreign == nil {
			f.answerInDoubt(run, batch)
		}
		for _, record := range run.Records {
			for _, kind := range record.Kinds {
				if err := f.answerFrom(run, record, kind, batch, askers); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (f *Files) answerInDoubt(run Run, batch []*coverSearch) {
	selects := !isAbsent(f.ownerPath(run.ID, selectsExt))
	for _, search := range batch {
		if cover, ok := run.SelectorsInDoubt(search.Kind, selects); ok && search.Except != run.ID {
			search.covers = append(search.covers, cover)
		}
	}
}

func (f *Files) answerFrom(run Run, record Record, kind sdk.Kind, batch []*coverSearch, askers map[string][]*coverSearch) error {
	concerns := func(s *coverSearch) bool { return s.Kind == kind && s.Except != run.ID && s.Place.SamePlace(record) }
	if !slices.ContainsFunc(batch, concerns) {
		return nil
	}
	var listed []Entry
	unread, err := skimList(listPath(f.stem(run, record), kind), func(name string) {
		if askers[name] != nil {
			listed = append(listed, Entry{Kind: kind, Name: name})
		}
	})
	selects := record.selects(kind)
	if err != nil || len(listed) == 0 && !selects && !unread {
		return err
	}
	// Without its marks a name protects all the same.
	if marked, err := f.withMarks(run, record, slices.Clone(listed)); err == nil {
		listed = marked
	}
	found := map[*coverSearch][]Entry{}
	for _, entry := range listed {
		for _, search := range askers[entry.Name] {
			if entry.Kind == kind {
				found[search] = append(found[search], entry)
			}
		}
	}
	for _, search := range batch {
		if concerns(search) && (selects || unread || found[search] != nil) {
			search.covers = append(search.covers, Cover{Run: run, Record: record, Entries: found[search], UnreadNames: unread})
		}
	}
	return nil
}
