package journal

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// prunesAtOnce bounds the commands in one sandbox.
const prunesAtOnce = 4

// Reason says why a journal was deleted or kept.
type Reason string

// Why a journal is deleted.
const (
	Saved  Reason = "saved"
	Orphan Reason = "orphan"
)

// Why a journal is kept.
const (
	NonTerminal     Reason = "non-terminal"
	UndecodableName Reason = "undecodable-name"
	OrphanTooRecent Reason = "orphan-too-recent"
	DeleteFailed    Reason = "delete-failed"
)

// AgeGate says whether the ages of files could be read.
type AgeGate string

// With no ages, no orphan is deleted.
const (
	AgesListed      AgeGate = "listed"
	AgesUnavailable AgeGate = "unavailable"
)

// Pruning says what became of everything in a folder.
type Pruning struct {
	AgeGate AgeGate `json:"ageGate"`
	Deleted []Entry `json:"deleted"`
	Kept    []Entry `json:"kept"`
}

// Entry is one job's files, or one file that is no job's.
type Entry struct {
	ID     string   `json:"id,omitempty"`
	Files  []string `json:"files"`
	Reason Reason   `json:"reason"`
	Detail string   `json:"detail,omitempty"`
}

// Err reports the deletions that failed.
func (p Pruning) Err() error {
	for _, entry := range p.Kept {
		if entry.Reason == DeleteFailed {
			return fmt.Errorf("the journal of job %q was not deleted: %s", entry.ID, entry.Detail)
		}
	}
	return nil
}

// Lookup says of a listed id that it is Saved, NonTerminal or an Orphan. An error keeps it.
type Lookup func(ctx context.Context, id string) (Reason, error)

// Prune deletes the journals that are saved, and the orphans that have not changed for orphanTTL.
func (f Folder) Prune(ctx context.Context, orphanTTL time.Duration, lookUp Lookup) (Pruning, error) {
	l, err := f.list(ctx)
	if err != nil {
		return Pruning{}, err
	}
	entries := l.entries()
	var pruning errgroup.Group
	pruning.SetLimit(prunesAtOnce)
	for i := range entries {
		if entry := &entries[i]; entry.Reason != UndecodableName {
			pruning.Go(func() error {
				entry.Reason, entry.Detail = l.judge(ctx, *entry, orphanTTL, lookUp)
				if !entry.goes() {
					return nil
				}
				if err := (Journal{Folder: f, ID: entry.ID}).delete(ctx); err != nil {
					entry.Reason, entry.Detail = DeleteFailed, err.Error()
				}
				return nil
			})
		}
	}
	_ = pruning.Wait()
	result := Pruning{AgeGate: AgesListed, Deleted: []Entry{}, Kept: []Entry{}}
	if l.ages == nil {
		result.AgeGate = AgesUnavailable
	}
	for _, entry := range entries {
		if entry.goes() {
			result.Deleted = append(result.Deleted, entry)
		} else {
			result.Kept = append(result.Kept, entry)
		}
	}
	return result, ctx.Err()
}

func (e Entry) goes() bool { return e.Reason == Saved || e.Reason == Orphan }

func (l listing) entries() (entries []Entry) {
	places := map[string]int{}
	for _, file := range slices.Sorted(slices.Values(l.files)) {
		id, ok := decodeFile(file)
		if !ok {
			entries = append(entries, Entry{Files: []string{file}, Reason: UndecodableName})
		} else if i, met := places[id]; met {
			entries[i].Files = append(entries[i].Files, file)
		} else {
			places[id], entries = len(entries), append(entries, Entry{ID: id, Files: []string{file}})
		}
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(a.ID, b.ID) })
	return entries
}

func (l listing) judge(ctx context.Context, entry Entry, orphanTTL time.Duration, lookUp Lookup) (Reason, string) {
	reason, err := lookUp(ctx, entry.ID)
	if err != nil {
		return NonTerminal, err.Error()
	}
	if reason != Orphan {
		return reason, ""
	}
	for _, file := range entry.Files {
		if age, known := l.ages[file]; !known {
			return OrphanTooRecent, "its age is unknown"
		} else if age < orphanTTL {
			return OrphanTooRecent, fmt.Sprintf("%s changed %s ago", file, age)
		}
	}
	return Orphan, ""
}
