package ledger

import (
	"fmt"
	"slices"
	"strings"
)

// Marks live beside the owner file, since rightsize's lists have no room for them. They are a list
// too, with lines of the form "RECORD KIND MARK NAME", in which a later mark here beats an earlier.
var marksByRank = []Mark{Adopted, Inherited, Disowned}

func markLine(record Record, entry Entry, mark Mark) string {
	return fmt.Sprintf("%d %s %s %s", record.Index, entry.Kind, mark, entry.Name)
}

func markOf(record Record, entry Entry, has func(line string) bool) Mark {
	for _, mark := range slices.Backward(marksByRank) {
		if has(markLine(record, entry, mark)) {
			return mark
		}
	}
	return Tracked
}

func (f *Files) addMarks(run Run, record Record, entries []Entry) error {
	return f.indexes.edit(f.ownerPath(run.ID, marksExt), run.ID, forGood, func(marks *list) error {
		var added, replaced []string
		for _, entry := range entries {
			old := markOf(record, entry, marks.has)
			if !entry.Mark.Replaces(old) {
				continue
			}
			for _, mark := range marksByRank {
				if line := markLine(record, entry, mark); mark == entry.Mark {
					added = append(added, line)
				} else {
					replaced = append(replaced, line)
				}
			}
		}
		if err := marks.add(added); err != nil {
			return err
		}
		return marks.drop(replaced, true)
	})
}

func (f *Files) dropMarks(run Run, record Record, entries []Entry) error {
	return f.indexes.edit(f.ownerPath(run.ID, marksExt), run.ID, forGood, func(marks *list) error {
		if len(marks.offsets) == 0 {
			return nil
		}
		var lines []string
		for _, entry := range entries {
			for _, mark := range marksByRank {
				lines = append(lines, markLine(record, entry, mark))
			}
		}
		return marks.drop(lines, run.Ended == nil)
	})
}

// withMarks gives listed entries their marks, and adds the record's disowned ones.
func (f *Files) withMarks(run Run, record Record, entries []Entry) ([]Entry, error) {
	if run.Foreign != nil || run.Flaw != nil {
		return entries, nil
	}
	lines, err := readList(f.ownerPath(run.ID, marksExt))
	if err != nil || len(lines) == 0 {
		return entries, err
	}
	marked := make(map[string]bool, len(lines))
	for _, line := range lines {
		marked[line] = true
	}
	for i, entry := range entries {
		entries[i].Mark = markOf(record, entry, func(line string) bool { return marked[line] })
	}
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.Mark == Disowned })
	for _, kind := range record.Kinds {
		prefix := markLine(record, Entry{Kind: kind}, Disowned)
		for _, line := range lines {
			if name, ok := strings.CutPrefix(line, prefix); ok {
				entries = append(entries, Entry{Kind: kind, Name: name, Mark: Disowned})
			}
		}
	}
	return entries, nil
}
