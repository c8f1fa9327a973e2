//go:build unix

package contain

import (
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// startUp lets a process that was only just forked become the filter or daemon that it is meant
	// to be. On a busy machine it counts from when the early ones have had startUpCPU, or have slept.
	startUp    = 100 * time.Millisecond
	startUpCPU = 50 * time.Millisecond
	// slowestStart is how long the others wait for one that gets no processor, or no answer from a disk.
	slowestStart = time.Second
	// provenLull replaces lull for a filter that has been seen to read or write since startUp.
	provenLull = time.Second
	// wakeUp lets a filter notice that its wait is over.
	wakeUp = 30 * time.Millisecond
)

// filters decides whose TERM must wait. A filter is a process with an input of its own: a pipe, or a
// large file that it is reading through. It is held while it works, and while another process of
// the tree can still write to it. So writers go first, and a filter ends as it would by itself.
type filters struct {
	record *record
	// outputs are the tree's own, where they are known.
	outputs []*os.File
	// finished means that the first process has exited. Otherwise its work is being cut short, and
	// only the filters of a script's own output are held: to any other, a stream that was broken off
	// would look complete.
	finished bool
	// began and lookedAt are the first look and the latest. startedAt is when startUp counts from.
	began, lookedAt, startedAt time.Time
	seen                       map[processID]*watched
}

// watched is one process over several looks.
type watched struct {
	process
	activity
	// above is its parent, if that is in the tree.
	above *watched
	// early means that it was forked within startUp of the first look. It had used cpuAtFirst when it was seen.
	early      bool
	cpuAtFirst time.Duration
	slept      bool
	readsFile  bool
	proven     bool
	workedAt   time.Time
	// waitedAt is when it last waited for another, to write to it or to read from it.
	waitedAt time.Time
	// released is for good.
	released bool
}

// awaitsItsTurn reports whether w is at work, but has had too little of a processor to show what it is.
func (w *watched) awaitsItsTurn() bool {
	return w.early && w.runnable && w.cpu-w.cpuAtFirst < startUpCPU
}

func (w *watched) isFilter() bool { return !w.released && (w.input != 0 || w.readsFile) }

// helps reports whether w does part of a filter's work, as a command in a shell's loop does.
func (w *watched) helps(filter *watched) bool { return filter.isFilter() && !w.writesTo(filter.input) }

func newFilters(r *record, outputs []*os.File) *filters {
	return &filters{record: r, outputs: outputs}
}

// sort returns the processes that are held, and those that have just ceased to be.
func (f *filters) sort(found []process) (held, released []process) {
	now, first := time.Now(), f.seen == nil
	if first {
		f.began, f.lookedAt, f.startedAt = now, now, now
	}
	all := f.look(found, now)
	if f.lookedAt = now; first {
		// Asked after the look, which cannot tell the filters of a script that has exited meanwhile.
		f.finished = !idOf(f.record.Root).runs()
	}
	if !slices.ContainsFunc(all, func(w *watched) bool { return !w.released }) {
		return nil, nil
	}
	keep := f.keep(all, now)
	if first && !f.finished {
		keep = scriptFilters(all)
	}
	for _, w := range all {
		switch {
		case w.released:
		case keep[w]:
			held = append(held, w.process)
		default:
			w.released, released = true, append(released, w.process)
		}
	}
	return held, released
}

// look brings what is known up to date, and returns it with parents first.
func (f *filters) look(found []process, now time.Time) []*watched {
	before := f.seen
	f.seen = make(map[processID]*watched, len(found))
	byPID := make(map[int]*watched, len(found))
	all := make([]*watched, 0, len(found))
	watching := false
	for _, p := range parentsFirst(found) {
		w, above := before[p.processID], byPID[p.parent]
		if w == nil {
			// What a process starts after its TERM is its cleaning up.
			w = &watched{early: f.lookedAt.Sub(f.began) < startUp, workedAt: now, released: above != nil && above.released}
		}
		w.process, w.above = p, above
		f.seen[p.processID], byPID[p.pid], all = w, w, append(all, w)
		watching = watching || !w.released
	}
	if watching {
		for _, w := range all {
			f.update(w, before[w.processID] != nil, now)
		}
	}
	return all
}

func (f *filters) update(w *watched, seenBefore bool, now time.Time) {
	was := w.activity
	if w.activity = observeIn(f.record, w.process); !seenBefore {
		was, w.cpuAtFirst = w.activity, w.cpu
	}
	if w.slept = w.slept || !w.runnable; !w.slept && w.awaitsItsTurn() && now.Sub(f.began) < slowestStart {
		f.startedAt = now
	}
	// An exiting process shows no files a moment before its readers learn of that.
	if w.runnable && len(w.outputs) == 0 {
		w.outputs = was.outputs
	}
	advanced, moved := w.position > was.position, w.unread < was.unread || w.written != was.written
	w.readsFile = w.readsFile || advanced
	w.proven = w.proven || moved && w.input != 0 && now.Sub(f.began) > startUp
	if !advanced && !moved && !w.runnable && w.cpu == was.cpu {
		return
	}
	w.workedAt = now
	for filter := w.above; filter != nil; filter = filter.above {
		if w.helps(filter) {
			filter.workedAt = now
		}
	}
}

// keep returns the processes that are at work, and those that their work depends on or feeds.
func (f *filters) keep(all []*watched, now time.Time) map[*watched]bool {
	keep := f.atWork(all, now)
	writers := map[pipeID]bool{}
	// If nobody works and nobody is on the way out, those that wait only wait for each other.
	moving := len(keep) > 0
	for _, w := range all {
		for _, output := range w.outputs {
			writers[output.id] = true
		}
	}
	for _, w := range all {
		moving = moving || w.released || !writers[w.input]
	}
	for _, w := range all {
		if w.isFilter() && writers[w.input] && moving {
			w.waitedAt = now
		}
		keep[w] = keep[w] || now.Sub(w.waitedAt) < wakeUp
		for filter := w.above; filter != nil; filter = filter.above {
			keep[w] = keep[w] || keep[filter] && w.helps(filter)
		}
	}
	return keep
}

func (f *filters) atWork(all []*watched, now time.Time) map[*watched]bool {
	working := map[*watched]bool{}
	readers := map[pipeID][]*watched{}
	backedUp := slices.ContainsFunc(f.outputs, isBackedUp)
	for _, w := range all {
		readers[w.input] = append(readers[w.input], w)
		if !w.released && (f.isStarting(w, now) || w.isFilter() && (backedUp || f.workedLately(w, now))) {
			working[w] = true
		}
		// A loop that waits for its command, however long that sleeps.
		if loop := w.above; loop != nil && loop.input != 0 && w.helps(loop) && (loop.subshell || loop.unread > 0) {
			working[loop], loop.workedAt = true, now
		}
	}
	// One that cannot write is as busy as its reader, which may be outside the tree.
	blocked := func(output outputPipe) bool {
		inside := readers[output.id]
		return output.full && (len(inside) == 0 || slices.ContainsFunc(inside, func(w *watched) bool { return working[w] }))
	}
	for count := -1; count != len(working); {
		count = len(working)
		for _, w := range all {
			if w.isFilter() && slices.ContainsFunc(w.outputs, blocked) {
				working[w], w.waitedAt = true, now
			}
		}
	}
	return working
}

func (f *filters) isStarting(w *watched, now time.Time) bool {
	return f.finished && (now.Sub(f.began) < f.atMost(f.startedAt.Sub(f.began)+startUp) || w.awaitsItsTurn())
}

// atMost leaves an idle process half of a short grace period for its TERM.
func (f *filters) atMost(wait time.Duration) time.Duration { return min(wait, f.record.Grace/2) }

func (f *filters) workedLately(w *watched, now time.Time) bool {
	quiet := now.Sub(w.workedAt)
	return quiet < f.atMost(lull) || w.proven && quiet < f.atMost(provenLull)
}

// scriptFilters returns those that read what an ancestor prints, as after `exec > >(tee log)`, with
// their helpers and the filters that they write to.
func scriptFilters(all []*watched) map[*watched]bool {
	keep := map[*watched]bool{}
	written := map[pipeID]bool{}
	for count := -1; count != len(keep); {
		count = len(keep)
		for _, w := range all {
			belongs := written[w.input]
			for above := w.above; above != nil; above = above.above {
				belongs = belongs || above.printsTo(w.input) || keep[above] && w.helps(above)
			}
			if belongs {
				keep[w] = true
				for _, output := range w.outputs {
					written[output.id] = true
				}
			}
		}
	}
	return keep
}

func isBackedUp(output *os.File) (full bool) {
	if conn, err := output.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { full = wouldBlock(int(fd)) }) // One that is closed blocks nobody.
	}
	return full
}

func wouldBlock(fd int) bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 0)
	return err == nil && ready == 0
}
