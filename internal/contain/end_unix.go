//go:build unix

package contain

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/reaper/reaper/sdk"
)

// lastWord is what a filter that outlasts the grace period gets to flush in, once its writers have
// been killed, and again after its own TERM.
const lastWord = 250 * time.Millisecond

// containment is a way of finding a tree's processes.
type containment interface {
	// members returns the living processes. There may be more, unless empty is set.
	members() (found []process, empty bool, err error)
	// letGo makes a process no member any more.
	letGo(process) error
	kill(found []process) error
	// dismantle removes the containment itself, once it is empty.
	dismantle() error
}

// ending takes a tree from its first TERM until it is empty.
type ending struct {
	record      *record
	containment containment
	spares      *spares
	filters     *filters
	began       time.Time
	// rhythm is when something last happened, after which the looks come quickly again.
	rhythm time.Time
	warned map[processID]bool
	// found and held are from the last look.
	found, held []process
	empty       bool
}

func end(ctx context.Context, r *record, starter firsthand) (unfinished []string, err error) {
	c, err := containmentOf(r, starter.rootSeen)
	if c == nil {
		return nil, err
	}
	return endAll(ctx, r, c, starter)
}

// endAll sends TERM, and after the grace period KILL, until the tree is empty. Filters get their TERM
// only when they have no more work, within the same grace period. It returns the programs that still had.
func endAll(ctx context.Context, r *record, c containment, starter firsthand) (unfinished []string, err error) {
	e := &ending{record: r, containment: c, spares: newSpares(r), filters: newFilters(r, starter.outputs), began: time.Now()}
	grace := r.Grace
	if !r.Warned.IsZero() {
		grace -= min(max(time.Since(r.Warned), 0), grace)
	}
	if grace > 0 {
		if err := e.repeat(ctx, grace, e.warnIdle); err != nil {
			return nil, err
		}
	}
	if len(e.held) > 0 {
		if unfinished, err = e.endFilters(ctx, min(lastWord, r.Grace)); err != nil {
			return nil, err
		}
	}
	if err := e.repeat(ctx, killPatience, func() error {
		e.noteSignalled(e.found)
		return c.kill(e.found)
	}); err != nil {
		return nil, err
	}
	if !e.empty {
		return nil, sdk.Retry(fmt.Errorf("it is not empty %s after KILL", killPatience), 0)
	}
	return unfinished, c.dismantle()
}

// repeat looks and acts, at least once, until the tree is empty or the time is up.
func (e *ending) repeat(ctx context.Context, limit time.Duration, act func() error) error {
	e.rhythm = time.Now()
	for until := e.rhythm.Add(limit); !e.empty; {
		if err := e.look(); err != nil || e.empty {
			return err
		}
		if err := act(); err != nil {
			return err
		}
		if len(e.held) > 0 && time.Since(e.began) < 2*lull {
			e.rhythm = time.Now().Add(-lull / 4) // The end of the lull must not be overslept.
		}
		if err := pause(ctx, e.rhythm); err != nil || time.Now().After(until) {
			return err
		}
	}
	return nil
}

// look lets go of what is spared, and looks again for what that has forked meanwhile.
func (e *ending) look() (err error) {
	for again := true; again; {
		if e.found, e.empty, err = e.containment.members(); err != nil {
			return err
		}
		var spared []process
		spared, again = e.spares.pick(e.found)
		for _, p := range spared {
			markSpared(p, e.record)
			if err := e.containment.letGo(p); err != nil {
				return fmt.Errorf("cannot spare process %d: %w", p.pid, err)
			}
		}
		e.found = without(e.found, spared)
	}
	if e.empty {
		e.held = nil
	}
	return nil
}

func (e *ending) warnIdle() error {
	var released []process
	e.held, released = e.filters.sort(e.found)
	e.warn(append(released, without(orphans(e.found), e.held)...))
	if len(e.record.Spared) > 0 {
		dismissKeepers(e.found)
	}
	return nil
}

// dismissKeepers ends the keepers of inner trees that have only spared children, and would stay for them.
func dismissKeepers(found []process) {
	for _, p := range found {
		isChild := func(other process) bool { return other.parent == p.pid }
		if isKeeper(p.pid) && !slices.ContainsFunc(found, isChild) && !observe(p.pid).runnable {
			_ = p.signal(syscall.SIGKILL) // The last KILL reports those that cannot be signalled.
		}
	}
}

// endFilters kills all else first, since a writer that ignores TERM has kept its filter from finishing.
func (e *ending) endFilters(ctx context.Context, patience time.Duration) (unfinished []string, err error) {
	if len(e.held) < len(e.found) {
		reprieved := e.held
		err = e.repeat(ctx, patience, func() error {
			_ = e.warnIdle()
			writers := without(without(e.found, reprieved), e.held)
			e.noteSignalled(writers)
			for _, p := range writers {
				_ = p.signal(syscall.SIGKILL) // The last KILL reports those that cannot be signalled.
			}
			return nil
		})
	}
	if err != nil {
		return nil, err
	}
	for _, p := range orphans(e.held) {
		if e.filters.seen[p.processID].isFilter() {
			unfinished = append(unfinished, programName(p.pid))
		}
	}
	return unfinished, e.repeat(ctx, patience, func() error {
		e.warn(append(e.held, orphans(e.found)...))
		return nil
	})
}

// warn sends TERM to each process once, parents first.
func (e *ending) warn(chosen []process) {
	if len(chosen) == 0 && e.record.Warned.IsZero() {
		return
	}
	if e.warned == nil {
		e.warned = map[processID]bool{}
		if e.record.Warned.IsZero() && !e.anotherHasWarned() {
			// Without it, a second remover repeats the TERM.
			defer func() { _ = e.record.note(record{Warned: e.began}) }()
		} else {
			for _, p := range e.found {
				e.warned[p.processID] = true
			}
		}
	}
	slices.SortFunc(chosen, func(a, b process) int { return olderFirst(a.processID, b.processID) })
	e.noteSignalled(chosen)
	for _, p := range chosen {
		if e.warned[p.processID] {
			continue
		}
		e.warned[p.processID], e.rhythm = true, time.Now()
		_ = p.signal(syscall.SIGTERM) // KILL reports those that cannot be signalled.
		if p.stopped {
			_ = p.signal(syscall.SIGCONT)
		}
	}
}

// anotherHasWarned waits for a remover that is amid its first TERMs: it notes Ended before them, and
// Warned after. A look at that moment finds a script on its way out, and cannot tell its filters.
func (e *ending) anotherHasWarned() bool {
	for until := time.Now().Add(e.filters.atMost(slowestStart)); ; time.Sleep(time.Millisecond) {
		if saved := e.record.reread(); !saved.Warned.IsZero() || len(saved.Ended) == 0 || time.Now().After(until) {
			return !saved.Warned.IsZero()
		}
	}
}

// orphans leaves out those whose parent is still there, since they may be doing its cleaning up.
func orphans(found []process) []process {
	parents := make(map[int]bool, len(found))
	for _, p := range found {
		parents[p.pid] = true
	}
	return slices.DeleteFunc(slices.Clone(found), func(p process) bool { return parents[p.parent] })
}
