//go:build unix

package contain

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// macOS has neither cgroups nor subreapers, so nothing holds a tree there: it is loose, and is found
// by evidence. Linux can be told to do the same, so that this code is tested.

const (
	// detachedVariable is how the first release marks a detached process, and all that it looks for.
	detachedVariable = "REAPER_DETACHED"
	// watchInterval is how often a starter looks for new descendants.
	watchInterval = 200 * time.Millisecond
)

func looseNotes() []string {
	return []string{
		"containment: process group, watched descendants, and inherited markers in the environment and an open file",
		"can escape: a process that loses its parent within " + watchInterval.String() + " of its start, is in no group of the tree's own, " +
			"and has neither marker; one that becomes another user; what launchd starts on the tree's behalf",
	}
}

func (t *Tree) startLoose(spec Spec, command Command) error {
	r := t.record
	var opened []*os.File
	command.ExtraFiles, opened = withToken(r, command.ExtraFiles)
	defer closeAll(opened...)
	r.OwnsGroup = spec.Placement == SharedGroup && isWholeJob()
	r.descendants = &sync.Map{}
	if err := r.note(record{Descriptor: r.Descriptor, OwnsGroup: r.OwnsGroup}); err != nil {
		return err
	}
	if err := t.startChild(command, spec.Placement.attributes()); err != nil {
		return err
	}
	go t.watchDescendants()
	return nil
}

// isWrapper says that this process starts one tree, and has no other child that could leave an orphan.
var isWrapper atomic.Bool

// DeclareWrapper is for a process that only wraps one command, and has started nothing yet. It lets a
// tree that shares this process's group have the orphans in it.
func DeclareWrapper() {
	// A shell that has exec'd this program may have left it children.
	_, err := unix.Wait4(-unix.Getpgrp(), nil, unix.WNOHANG, nil)
	isWrapper.Store(errors.Is(err, unix.ECHILD))
}

// isWholeJob reports whether only the tree can leave orphans in this process's group: this is a
// wrapper that a shell has started as a job of its own, and not as the head of a pipeline.
func isWholeJob() bool {
	self := os.Getpid()
	table, err := processTable()
	isPipe := func(output *os.File) bool {
		info, err := output.Stat()
		return err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0
	}
	return err == nil && isWrapper.Load() && unix.Getpgrp() == self && !isPipe(os.Stdout) && !isPipe(os.Stderr) &&
		!slices.ContainsFunc(table, func(p process) bool { return p.group == self && p.pid != self && p.parent != self })
}

// addOrphansOfJob adds what the tree has left in its starter's group.
func (f *family) addOrphansOfJob(s *search, table []process) {
	starter := idOf(f.record.Starter)
	inGroup := func(p process) bool { return p.group == starter.pid }
	// A group's id alone proves nothing: it may have passed to a stranger's group.
	if !f.record.OwnsGroup || !starter.runs() && !slices.ContainsFunc(s.found, inGroup) {
		return
	}
	for _, p := range table {
		if inGroup(p) && p.pid != starter.pid && isAdopted(p) {
			s.add(p)
		}
	}
}

// isAdopted is for a process that leads no session, and so began in its parent's.
func isAdopted(p process) bool {
	own, _ := unix.Getsid(p.pid)
	parents, err := unix.Getsid(p.parent)
	return p.parent == 1 || err == nil && own != parents
}

// watchDescendants remembers them while their parents still show whose they are. Those that have
// since become orphans go on record, for a remover that comes after this process's death.
func (t *Tree) watchDescendants() {
	r, ticker := t.record, time.NewTicker(watchInterval)
	defer ticker.Stop()
	known, noted := map[processID]bool{idOf(r.Root): true}, map[processID]bool{idOf(r.Root): true}
	for {
		select {
		case <-t.exited:
			return
		case <-ticker.C:
		}
		table, err := processTable()
		if err != nil {
			continue
		}
		s := newSearch(r, table)
		for _, p := range table {
			if known[p.processID] {
				s.add(p)
			}
		}
		before := known
		known = map[processID]bool{}
		for _, p := range s.found {
			known[p.processID] = true
			r.descendants.Store(p.processID, nil)
		}
		for id := range before {
			if !known[id] && !id.runs() {
				r.descendants.Delete(id)
			}
		}
		for _, p := range orphans(s.found) {
			if !noted[p.processID] {
				noted[p.processID] = true
				_ = r.noteIfRoom(record{Orphans: []orphan{{PID: p.pid, Start: p.start}}}) // It may have a marker too.
			}
		}
	}
}

// wasSeen reports whether a starter's watch has met a process.
func (r *record) wasSeen(id processID) (seen bool) {
	if r.descendants != nil {
		_, seen = r.descendants.Load(id)
	}
	return seen || slices.Contains(r.Orphans, orphan{PID: id.pid, Start: id.start})
}

// startOutsideLoose marks a detached process, which stays its starter's child.
func startOutsideLoose(cmd *exec.Cmd) error {
	cmd.Env = append(cmd.Env, detachedVariable+"=1")
	if file := detachedToken.open(); file != nil {
		defer file.Close()
		cmd.ExtraFiles = withFile(cmd.ExtraFiles, detachedToken.descriptor, file)
	}
	return cmd.Start()
}

func isDetachedLoose(p process, r *record) bool {
	if r.token().heldBy(p.pid) {
		return false
	}
	env := environment(p.pid)
	marked := valueOf(env, detachedVariable) == "1" || r.Descriptor != 0 && detachedToken.heldBy(p.pid)
	return marked && !strings.Contains(valueOf(env, markerVariable), r.ID)
}
