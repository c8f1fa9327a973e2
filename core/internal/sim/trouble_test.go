//go:build unix

package sim

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
)

var errReadOnly = errors.New("the ledger refuses writes")

const (
	// treesEndIn is ample for a sweep that nothing else troubles.
	treesEndIn = 10 * time.Second
	backIn     = 5 * time.Second
)

// refuseWrites makes the ledger read-only for a while, in which a sweep must still end dead owners' trees.
func (w *world) refuseWrites() {
	w.note("the ledger refuses writes")
	w.refusing++
	trees := w.existing(func(t *thing) bool {
		return t.place == local && t.excuse == "" && t.maker.owner != nil && t.maker.owner.dead && !t.maker.owner.far
	})
	wipes, unreadable := w.wipes, w.wasUnreadable
	sweeper := w.command("Sweep", core.ModeSweep, func(p *process) error { return second(p.engine.Sweep(p.ctx, core.SweepOptions{})) })
	sweeper.sturdy = true
	lasts := w.upTo(2 * time.Second)
	if len(trees) > 0 {
		lasts = treesEndIn
	}
	w.after(lasts, func() {
		w.note("the ledger takes writes")
		w.refusing--
		for _, t := range trees {
			if t.exists() && wipes == w.wipes && !unreadable && !w.wasUnreadable {
				w.breaks(troubleIsSurvived, "%v, whose owner is dead, outlived a sweep of a read-only ledger", t.Ref)
			}
			w.reached["a tree's end with no write"]++
		}
	})
}

// vanish deletes the cache folder's contents. A live owner must put its run back. Nothing can bring
// back the other runs, or protect by a name until it is back: those are the stated limits.
func (w *world) vanish() {
	if !w.traits.vanishes {
		return
	}
	w.note("the ledger vanishes")
	w.wipes, w.wipedAt = w.wipes+1, time.Now()
	for _, entry := range must(os.ReadDir(w.dir)) {
		must(0, os.RemoveAll(filepath.Join(w.dir, entry.Name())))
	}
	for _, r := range w.runs {
		if !r.forgotten {
			w.loseRun(r)
		} else if r.owner != nil && r.owner.frozen { // It does not know that it was reaped, and will put its run back.
			r.wipedAt, r.mark = time.Now(), nil
		}
	}
	for _, t := range w.existing(func(t *thing) bool { return t.maker != nil && (t.maker.lost || t.maker.forgotten || !w.isPrivate(t)) }) {
		t.excuse = "its cover vanished"
	}
}

// isPrivate is true of a thing that only its maker can have had in the ledger.
func (w *world) isPrivate(t *thing) bool {
	return w.isFree(t) && !isShared(t.Name) && !t.isPart && t.Labels["team"] == ""
}

func (w *world) loseRun(r *run) {
	r.wipedAt, r.mark = time.Now(), nil
	if r.owner == nil || !r.begun || r.isOver() {
		r.lost, r.called = true, true
		return
	}
	promised := map[name]time.Time{}
	for n, since := range r.names {
		promised[n] = since
	}
	wipes := w.wipes
	w.after(backIn, func() {
		if r.isOver() || wipes != w.wipes || w.unreadable > 0 || r.client.frozen {
			return
		}
		w.reached["a run that is put back"]++
		stored, err := w.files.Get(context.Background(), r.id)
		if err != nil {
			w.breaks(troubleIsSurvived, "run %s is not back: %v", r.id, err)
		}
		for n, since := range promised {
			isListed := func(record ledger.Record) bool {
				entries := must(w.files.Entries(context.Background(), stored, record))
				return w.placeOf(record.Endpoint) == n.place && slices.ContainsFunc(entries, func(e ledger.Entry) bool { return e.Kind == n.kind && e.Name == n.name })
			}
			if r.names[n].Equal(since) && !isShared(n.name) && !slices.ContainsFunc(stored.Records, isListed) {
				w.breaks(troubleIsSurvived, "run %s is back without %v", r.id, n)
			}
		}
	})
}

// isExposed is true while others may have decided without seeing a run that had vanished.
func (r *run) isExposed(to *process) bool {
	return !r.wipedAt.IsZero() && to != r.client && to.started.Before(r.wipedAt.Add(backIn))
}

// isAnyMissing is true while a run that is to be put back is not.
func (w *world) isAnyMissing() bool {
	return slices.ContainsFunc(w.runs, func(r *run) bool {
		if r.wipedAt.IsZero() || r.lost || r.forgotten {
			return false
		}
		_, err := w.files.Get(context.Background(), r.id)
		return err != nil
	})
}
