package ledger

import (
	"fmt"
	"slices"
	"strings"
)

// PartNote goes before a listed name, in a disowned entry, to say that it is a part of another resource.
const PartNote = "(part) "

// CheckDone fails with ErrChanged if a change would finish a record that lists a part, which a racing
// remover may have added since the caller looked. A record is finished if it becomes done, or is left out.
func CheckDone(before, after []Record, entriesOf func(Record) ([]Entry, error)) error {
	for _, record := range before {
		if record.Done || slices.ContainsFunc(after, func(r Record) bool { return r.Index == record.Index && !r.Done }) {
			continue
		}
		entries, err := entriesOf(record)
		if err != nil {
			return err
		}
		if parts := Parts(entries); len(parts) > 0 {
			return fmt.Errorf("the run %w: it lists %s %q", ErrChanged, parts[0].Kind, parts[0].Name)
		}
	}
	return nil
}

// Parts returns the listed entries that have a [PartNote].
func Parts(entries []Entry) []Entry {
	noted := map[Entry]bool{}
	for _, e := range entries {
		if name, isNote := strings.CutPrefix(e.Name, PartNote); isNote && e.Mark == Disowned {
			noted[Entry{Kind: e.Kind, Name: name}] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return e.Mark == Disowned || !noted[Entry{Kind: e.Kind, Name: e.Name}] })
}
