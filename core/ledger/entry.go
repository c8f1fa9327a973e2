package ledger

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/reaper/reaper/internal/text"
	"github.com/reaper/reaper/sdk"
)

// The limits. Past one, a write or a read is refused, and nothing is removed.
const (
	MaxRecordSize = 64 << 10
	MaxNameSize   = 1 << 10
	MaxListNames  = 1_000_000
)

// The errors that name the limits.
var (
	ErrRecordSize = errors.New("a record is at most 64 KiB")
	ErrNameSize   = errors.New("a name is at most 1 KiB")
	ErrListSize   = errors.New("a list holds at most 1,000,000 names")
)

// Entry is one name in a record.
type Entry struct {
	Kind sdk.Kind `json:"kind"`
	Name string   `json:"name"`
	Mark Mark     `json:"mark,omitempty"`
}

// Mark says how a name came to a run.
type Mark string

const (
	// Tracked names are the run's to create. Adding one again leaves its earlier mark.
	Tracked Mark = ""
	// Adopted names may be older than the run.
	Adopted Mark = "adopted"
	// Inherited names were handed over by a run that ended first. Adopting one leaves it so.
	Inherited Mark = "inherited"
	// Disowned names are not listed, and are spared even if a label or a selector covers them.
	Disowned Mark = "disowned"
)

// Replaces reports whether adding a name with this mark changes one that has the old mark.
func (m Mark) Replaces(old Mark) bool {
	return m != old && (old == Disowned || m == Disowned || m == Inherited || old == Tracked)
}

// Distinct keeps the last of the entries for each kind and name, in the place of the first.
func Distinct(entries []Entry) []Entry {
	distinct := make([]Entry, 0, len(entries))
	places := make(map[sdk.Ref]int, len(entries))
	for _, entry := range entries {
		ref := sdk.Ref{Kind: entry.Kind, Name: entry.Name}
		if i, repeated := places[ref]; repeated {
			distinct[i] = entry
		} else {
			places[ref], distinct = len(distinct), append(distinct, entry)
		}
	}
	return distinct
}

func distinctNames(names []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// CheckName refuses a name that a list could not give back unchanged.
func CheckName(name string) error {
	switch {
	case len(name) > MaxNameSize:
		return fmt.Errorf("name %.20q… has %d bytes: %w", name, len(name), ErrNameSize)
	case name == "":
		return errors.New("a name cannot be empty")
	case !text.Valid(name) || strings.ContainsFunc(name, unicode.IsControl) || trimLine(name) != name:
		return fmt.Errorf("name %q must be UTF-8, with no control characters and no space at either end", name)
	}
	return nil
}

func trimLine(line string) string {
	// A power cut can leave zeros where an append had not reached the disk.
	return strings.TrimFunc(strings.TrimLeft(line, "\x00"), func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
}
