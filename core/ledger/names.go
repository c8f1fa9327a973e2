package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/reaper/reaper/sdk"
)

func namesByKind(entries []Entry) map[sdk.Kind][]string {
	names := map[sdk.Kind][]string{}
	for _, entry := range entries {
		names[entry.Kind] = append(names[entry.Kind], entry.Name)
	}
	return names
}

// Add implements [Store].
func (f *Files) Add(ctx context.Context, id RunID, record Record, entries []Entry) error {
	return f.add(ctx, id, record, entries, (*Run).Merge)
}

// Amend implements [Amender].
func (f *Files) Amend(ctx context.Context, id RunID, record Record, entries []Entry) error {
	return f.reserve.Spend(func() error { return f.add(ctx, id, record, entries, (*Run).Reopen) })
}

func (f *Files) add(ctx context.Context, id RunID, record Record, entries []Entry, merge func(*Run, Record) (Record, bool, error)) error {
	if err := CheckEntries(record, entries); err != nil {
		return err
	}
	entries = Distinct(entries)
	return f.locked(ctx, id, func() error {
		run, err := f.getToWrite(ctx, id)
		if err != nil {
			return err
		}
		record, changed, err := merge(&run, record)
		if err == nil && changed {
			err = f.writeOwner(run)
		}
		if err != nil || len(entries) == 0 {
			return err
		}
		// Marks come first: a name that is listed without its mark would be judged wrongly.
		if err := f.addMarks(run, record, entries); err != nil {
			return err
		}
		isDisowned := func(e Entry) bool { return e.Mark == Disowned }
		if err := f.list(run, record, slices.DeleteFunc(slices.Clone(entries), isDisowned)); err != nil {
			return err
		}
		return f.unlist(run, record, slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return !isDisowned(e) }))
	})
}

// CheckEntries refuses entries that a store must not take.
func CheckEntries(record Record, entries []Entry) error {
	for _, entry := range entries {
		if !slices.Contains(record.Kinds, entry.Kind) {
			return fmt.Errorf("backend %s has no kind %q; it has %v", record.Backend, entry.Kind, record.Kinds)
		}
		if err := CheckName(entry.Name); err != nil {
			return err
		}
	}
	return checkRecords([]Record{{Backend: record.Backend, Kinds: record.Kinds}})
}

func (f *Files) list(run Run, record Record, entries []Entry) error {
	stem := f.stem(run, record)
	for kind, names := range namesByKind(entries) {
		if _, err := os.Lstat(stem + ".json"); err != nil {
			data, err := encodeRecord(run, record)
			if err == nil {
				err = replaceFile(stem+".json", run.ID, data, lifespanOf(run, record))
			}
			if err != nil {
				return writeFailure(err)
			}
		}
		if err := f.indexes.edit(listPath(stem, kind), run.ID, lifespanOf(run, record), func(l *list) error { return l.add(names) }); err != nil {
			return err
		}
	}
	return nil
}

// unlist takes names out of their lists, and the record's files with the last of them.
func (f *Files) unlist(run Run, record Record, entries []Entry) error {
	if len(entries) == 0 {
		return nil
	}
	stem, inPlace := f.stem(run, record), run.Foreign == nil && run.Ended == nil
	for kind, names := range namesByKind(entries) {
		if err := f.indexes.edit(listPath(stem, kind), run.ID, lifespanOf(run, record), func(l *list) error { return l.drop(names, inPlace) }); err != nil {
			return err
		}
	}
	for _, kind := range record.Kinds {
		if _, err := os.Lstat(listPath(stem, kind)); !errors.Is(err, fs.ErrNotExist) {
			return nil
		}
	}
	if run.Foreign != nil {
		return nil // Its record is all there is of the run, so it stays until Forget.
	}
	return removeFiles(stem + ".json")
}

// Drop implements [Store].
func (f *Files) Drop(ctx context.Context, run Run, record Record, entries []Entry) error {
	if len(entries) == 0 {
		return nil
	}
	return f.reaping(ctx, run.ID, func() error {
		if run.Foreign != nil {
			return f.unlist(run, record, entries)
		}
		run, err := f.getToWrite(ctx, run.ID)
		if errors.Is(err, ErrNotFound) {
			return nil
		}
		if err == nil {
			// A mark left without its name would adopt the next resource of that name.
			err = f.dropMarks(run, record, entries)
		}
		if err != nil {
			return err
		}
		return f.unlist(run, record, entries)
	})
}

// Entries implements [Store].
func (f *Files) Entries(_ context.Context, run Run, record Record) ([]Entry, error) {
	var entries []Entry
	for _, kind := range record.Kinds {
		names, err := readList(listPath(f.stem(run, record), kind))
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			entries = append(entries, Entry{Kind: kind, Name: name})
		}
	}
	return f.withMarks(run, record, entries)
}

// Lookup implements [Store].
func (f *Files) Lookup(ctx context.Context, run Run, record Record, kind sdk.Kind, names []string) (entries []Entry, err error) {
	err = f.reaping(ctx, run.ID, func() error {
		return f.indexes.edit(f.ownerPath(run.ID, marksExt), run.ID, forGood, func(marks *list) error {
			return f.indexes.edit(listPath(f.stem(run, record), kind), run.ID, lifespanOf(run, record), func(listed *list) error {
				for _, name := range distinctNames(names) {
					entry := Entry{Kind: kind, Name: name}
					if entry.Mark = markOf(record, entry, marks.has); entry.Mark == Disowned || listed.has(name) {
						entries = append(entries, entry)
					}
				}
				return nil
			})
		})
	})
	return entries, err
}
