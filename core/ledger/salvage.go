package ledger

import (
	"bytes"
	"io"
	"os"
	"slices"

	"github.com/reaper/reaper/sdk"
)

// selectsExt ends an empty file beside the owner file of a run that has selectors. It can be seen
// when the owner file cannot be read, so that only such a run puts every label in doubt.
const selectsExt = ".selects"

// salvage is what can be made out of a run that cannot be acted on. It serves only to protect.
type salvage struct {
	Watchdog string `json:"watchdog"`
	Records  []struct {
		Selectors []Selector `json:"selectors"`
	} `json:"records"`

	// unread means that no byte of it could be read, and selects that it is known to have selectors.
	unread, selects bool
}

// flawed returns a run that cannot be acted on. data is nil if it could not be read.
func flawed(id RunID, reason Reason, cause error, data []byte) Run {
	run := Run{ID: id, Flaw: &Flaw{Reason: reason, Detail: cause.Error()}}
	if decodeJSON(data, &run.salvaged) != nil {
		run.salvaged.Records = nil
	}
	run.salvaged.unread, run.salvaged.selects = data == nil, bytes.Contains(data, []byte(`"selectors"`))
	return run
}

// skimFile reads a file that was refused, or returns nil.
func skimFile(path string) []byte {
	file, err := openFile(path, os.O_RDONLY)
	if err != nil {
		return nil
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return []byte{}
	}
	data, err := io.ReadAll(io.LimitReader(file, MaxRecordSize))
	if err != nil {
		return nil
	}
	return data
}

// SelectorsInDoubt returns the cover that a flawed run's selectors give to a kind, if they may give
// any. known says that the store can tell by other means that the run has selectors.
func (r Run) SelectorsInDoubt(kind sdk.Kind, known bool) (Cover, bool) {
	cover := Cover{Run: r, Record: Record{Index: len(r.Records), Kinds: []sdk.Kind{kind}, Untrusted: true}}
	for _, record := range r.salvaged.Records {
		cover.Record.Selectors = append(cover.Record.Selectors, record.Selectors...)
	}
	// One with no labels is of a form that this release does not know.
	legible := len(cover.Record.Selectors) > 0 && !slices.ContainsFunc(cover.Record.Selectors, func(s Selector) bool { return len(s.Labels) == 0 })
	cover.UnreadSelectors = !legible && (known || r.salvaged.selects)
	return cover, r.Flaw != nil && (cover.UnreadSelectors || cover.Record.selects(kind))
}

// mayBeWatchedBy errs towards yes, since a watchdog that finds no run of its own leaves.
func (r Run) mayBeWatchedBy(token string) bool {
	return r.Watchdog == token || r.salvaged.Watchdog == token || r.salvaged.unread
}

func (r Record) selects(kind sdk.Kind) bool {
	return slices.ContainsFunc(r.Selectors, func(s Selector) bool { return s.Kind == kind })
}

// noteSelectors comes before the write of an owner file that has some.
func (f *Files) noteSelectors(run Run) error {
	if !slices.ContainsFunc(run.Records, func(r Record) bool { return len(r.Selectors) > 0 }) {
		return nil
	}
	path := f.ownerPath(run.ID, selectsExt)
	file, err := inFolder(path, func() (*os.File, error) { return openFile(path, os.O_WRONLY|os.O_CREATE) })
	if err != nil {
		return err
	}
	return file.Close()
}
