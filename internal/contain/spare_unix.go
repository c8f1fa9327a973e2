//go:build unix

package contain

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reaper/reaper/internal/text"
)

// keepVariable, set to 1, spares the process that has it.
const keepVariable = "REAPER_KEEP"

// spares picks the processes that a tree's end leaves running.
type spares struct {
	record *record
	known  map[int]processID
	// outputs are the pipes that they print to. Without its reader, a daemon would die of SIGPIPE.
	outputs map[pipeID]bool
}

func newSpares(r *record) *spares {
	s := &spares{record: r, known: map[int]processID{}, outputs: map[pipeID]bool{}}
	for _, p := range r.Spared {
		if id := (processID{pid: p.PID, start: p.Start}); id.runs() {
			s.remember(id)
		}
	}
	return s
}

func (s *spares) remember(p processID) {
	s.known[p.pid] = p
	for _, output := range observe(p.pid).outputs {
		s.outputs[output.id] = s.outputs[output.id] || output.standard
	}
}

// pick returns those to spare, once they are on record, and whether any of them is new. Each comes
// before the one that it is spared for, so that a racing remover does not meet it alone.
func (s *spares) pick(found []process) (spared []process, anyNew bool) {
	s.noticeLeavers(found)
	rest := parentsFirst(found)
	for known := -1; known != len(s.known); {
		known = len(s.known)
		for _, p := range rest {
			if s.known[p.pid] == p.processID {
				spared = append(spared, p)
			} else if name, isSpared := s.judge(p); isSpared {
				s.note(p, name)
				spared, anyNew = append(spared, p), true
			}
		}
		rest = without(rest, spared)
	}
	slices.Reverse(spared)
	return spared, anyNew
}

func (s *spares) note(p process, name string) {
	noted := namedProcess{PID: p.pid, Start: p.start, Name: text.Printable(name)}
	_ = s.record.noteIfRoom(record{Spared: []namedProcess{noted}}) // Only its receipt depends on it.
	s.record.Spared = append(s.record.Spared, noted)
	s.remember(p.processID)
}

// noticeLeavers finds the parents that a racing remover has just let go of.
func (s *spares) noticeLeavers(found []process) {
	r := s.record
	met := map[int]bool{r.Starter.PID: true, r.Keeper.PID: true}
	for _, p := range found {
		met[p.pid] = true
	}
	for _, p := range found {
		var line []processID
		for pid := p.parent; !met[pid]; {
			met[pid] = true
			above, err := lookUp(pid)
			if err != nil || above.start < max(r.Starter.Start, r.Root.Start) {
				break
			}
			line, pid = append(line, above.processID), above.parent
			if _, isSpared := s.judge(above); isSpared {
				for _, id := range line {
					s.remember(id)
				}
			}
		}
	}
}

func (s *spares) judge(p process) (name string, isSpared bool) {
	r := s.record
	if p.processID == idOf(r.Root) {
		return "", false // A command that could not be ended would have no deadline.
	}
	globs := r.Spare
	if len(r.InnerSpare) > 0 && innermostTree(p.pid) != r.ID {
		globs = slices.Concat(globs, r.InnerSpare)
	}
	if name, matches := matchProgram(globs, p.pid); matches {
		return name, true
	}
	if valueOf(environment(p.pid), keepVariable) == "1" || s.serves(p) {
		return programName(p.pid), true
	}
	return "", false
}

// serves reports whether p descends from a spared process, or reads the output of one.
func (s *spares) serves(p process) bool {
	if len(s.known) == 0 {
		return false
	}
	// An orphan is still in the session that its ancestor began.
	leader, _ := unix.Getsid(p.pid)
	for _, pid := range []int{p.parent, leader} {
		if ancestor, isSpared := s.known[pid]; isSpared && ancestor.runs() {
			return true
		}
	}
	return s.outputs[observeIn(s.record, p).input]
}

func matchProgram(globs []string, pid int) (name string, matches bool) {
	if len(globs) == 0 {
		return "", false
	}
	for _, name := range programNames(pid) {
		for _, glob := range globs {
			if matches, _ := path.Match(glob, name); matches {
				return name, true
			}
		}
	}
	return "", false
}

func programName(pid int) string {
	if names := programNames(pid); len(names) > 0 {
		return names[0]
	}
	return "unknown"
}

// innermostTree returns the id of the last tree that a process has entered, or "" if it does not show.
func innermostTree(pid int) string {
	trees := valueOf(environment(pid), markerVariable)
	return trees[strings.LastIndexByte(trees, ',')+1:]
}
