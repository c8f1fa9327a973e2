//go:build unix

package contain

import (
	"os"
)

// search gathers processes with their descendants, and stops at detached ones.
type search struct {
	record      *record
	children    map[int][]process
	seen        map[int]bool
	found       []process
	metDetached bool
	// skipEnded leaves out zombies, which nobody may ever collect. Under a keeper they show that
	// the tree is still active.
	skipEnded bool
}

func newSearch(r *record, table []process) *search {
	s := &search{record: r, children: map[int][]process{}, seen: map[int]bool{}}
	for _, p := range table {
		s.children[p.parent] = append(s.children[p.parent], p)
	}
	return s
}

func (s *search) add(p process) {
	if s.seen[p.pid] || p.ended && s.skipEnded {
		return
	}
	s.seen[p.pid] = true
	if isDetached(p, s.record) {
		s.metDetached = true
		return
	}
	// A remover inside the tree cannot wait for itself.
	if p.pid == os.Getpid() {
		s.metDetached = true
	} else {
		s.found = append(s.found, p)
	}
	s.addChildren(p.processID)
}

// exclude treats a process and its descendants as detached.
func (s *search) exclude(p process) {
	if s.seen[p.pid] {
		return
	}
	s.seen[p.pid], s.metDetached = true, true
	for _, child := range s.children[p.pid] {
		s.exclude(child)
	}
}

func (s *search) addChildren(parent processID) {
	for _, child := range s.children[parent.pid] {
		if child.start >= parent.start {
			s.add(child)
		}
	}
}
