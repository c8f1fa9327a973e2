package contain

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/reaper/reaper/sdk"
)

// mostEnded bounds the ended processes that a tree reports.
const mostEnded = 100

// noteEnded is for processes that are about to be signalled.
func (r *record) noteEnded(ended []namedProcess) {
	if ended = ended[:min(len(ended), max(mostEnded-len(r.Ended), 0))]; len(ended) > 0 {
		_ = r.noteIfRoom(record{Ended: ended}) // Only a report depends on it.
		r.Ended = append(r.Ended, ended...)
	}
}

// endedRefs includes what racing removers have ended.
func (r *record) endedRefs() []sdk.Ref {
	refs := processRefs(slices.Concat(r.Ended, r.reread().Ended))
	return refs[:min(len(refs), mostEnded)]
}

// Members returns a tree's living processes: each program's name, with its pid as the id. A tree
// that has gone has none.
func Members(cacheDir, name string) ([]sdk.Ref, error) {
	r, err := storeIn(cacheDir).find(name)
	if errors.Is(err, fs.ErrNotExist) || err == nil && (r.ID == "" || r.Empty) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	living, err := livingMembers(r)
	return processRefs(living), err
}
