//go:build unix

package contain

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/reaper/reaper/internal/proc"
)

// family finds a tree's processes by searching the process table. While the keeper lives, they are
// exactly its descendants. Otherwise they are the first process, those with a marker, those found
// before, their process group, and the descendants of all these.
type family struct {
	record *record
	known  map[processID]bool
	spared map[processID]bool
	// rootSeen is when the first process, and so its group's id, was last known to be ours.
	rootSeen time.Time
	// quiet counts the searches in a row that found nobody.
	quiet int
}

// groupTrust is far less than the time that a system takes to use a pid again.
const groupTrust = time.Second

func newFamily(r *record, rootSeen time.Time) *family {
	return &family{record: r, rootSeen: rootSeen, known: map[processID]bool{idOf(r.Root): true}, spared: map[processID]bool{}}
}

func idOf(id proc.Identity) processID { return processID{pid: id.PID, start: id.Start} }

func (f *family) members() ([]process, bool, error) {
	table, err := processTable()
	if err != nil {
		return nil, false, err
	}
	oldest := max(f.record.Starter.Start, f.record.Keeper.Start, f.record.Root.Start)
	table = slices.DeleteFunc(table, func(p process) bool { return p.pid <= 1 || p.start < oldest })
	search := newSearch(f.record, table)
	for _, p := range table {
		if f.spared[p.processID] {
			search.exclude(p)
		}
	}

	kept := keeperRuns(f.record)
	if kept {
		search.addChildren(idOf(f.record.Keeper))
	} else if f.provenEmpty() {
		return nil, true, nil
	} else {
		f.addByEvidence(search, table)
	}
	for _, p := range search.found {
		f.known[p.processID] = true
	}
	f.quiet++
	if len(search.found) > 0 {
		f.quiet = 0
	}
	// A keeper leaves by itself when it has no child, unless it is stopped or a detached one stays.
	// No search is atomic, so one that finds nobody proves little.
	// One that is awake may have yet to tell of the first process's end.
	empty := f.quiet > 2 && (!kept || search.metDetached && !observe(f.record.Keeper.PID).runnable)
	if kept && f.quiet > 2 {
		_ = idOf(f.record.Keeper).signal(syscall.SIGCONT)
	}
	return slices.DeleteFunc(search.found, func(p process) bool { return p.ended }), empty, nil
}

// provenEmpty reads what a keeper writes as it leaves.
func (f *family) provenEmpty() bool {
	saved, err := readRecord(f.record.path)
	return err == nil && saved.ID == f.record.ID && saved.Empty
}

func (f *family) addByEvidence(s *search, table []process) {
	table = slices.DeleteFunc(table, func(p process) bool { return p.ended })
	s.skipEnded = true
	for _, p := range table {
		if f.known[p.processID] || f.record.wasSeen(p.processID) || f.record.token().heldBy(p.pid) ||
			strings.Contains(valueOf(environment(p.pid), markerVariable), f.record.ID) {
			s.add(p)
		}
	}
	f.addOrphansOfJob(s, table)
	// A group's id alone proves nothing: it may have passed to a stranger's group.
	root := f.record.Root
	inGroup := func(p process) bool { return root.PID > 1 && p.group == root.PID }
	usurped := slices.ContainsFunc(table, func(p process) bool { return p.pid == root.PID && p.start != root.Start })
	if usurped || time.Since(f.rootSeen) > groupTrust && !slices.ContainsFunc(s.found, inGroup) {
		return
	}
	for _, p := range table {
		if inGroup(p) {
			s.add(p)
		}
	}
}

func valueOf(env []byte, variable string) string {
	for pair := range bytes.SplitSeq(env, []byte{0}) {
		if value, ok := bytes.CutPrefix(pair, []byte(variable+"=")); ok {
			return string(value)
		}
	}
	return ""
}

func (f *family) letGo(p process) error {
	f.spared[p.processID] = true
	return nil
}

func (f *family) kill(found []process) error {
	var refusals []error
	// The youngest are the likeliest to fork and be gone.
	slices.SortFunc(found, func(a, b process) int { return olderFirst(b.processID, a.processID) })
	for _, p := range found {
		if err := p.signal(syscall.SIGKILL); err != nil {
			refusals = append(refusals, err)
		}
	}
	if len(refusals) > 0 && len(refusals) == len(found) {
		return fmt.Errorf("%w; end it as its own user, then sweep again", errors.Join(refusals...))
	}
	return nil
}

func (f *family) dismantle() error {
	if keeperRuns(f.record) {
		return idOf(f.record.Keeper).signal(syscall.SIGKILL)
	}
	return nil
}

func (f *family) running() bool {
	if idOf(f.record.Root).runs() {
		return true
	}
	found, _, err := f.members()
	return len(found) > 0 || err != nil
}
