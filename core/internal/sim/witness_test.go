//go:build unix

package sim

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// invariant is one of the promises that must hold in every world.
type invariant string

const (
	nothingLiveIsTaken invariant = "1, nothing live, kept or a stranger's is taken"
	nothingIsForgotten invariant = "2, what a run made is covered, or has a final receipt"
	allIsReaped        invariant = "3, once faults stop, sweeps leave nothing"
	receiptsAreTrue    invariant = "4, each removal has a true receipt"
	plansAreTrue       invariant = "5, a dry run writes nothing, and matches the real one"
	orderIsKept        invariant = "6, marks stay, and trees go before children, and children before parents"
	callsReturn        invariant = "7, every call returns in time"
	troubleIsSurvived  invariant = "8, trees end with no write, and a live run outlasts a wipe"
	stacksAreWhole     invariant = "9, what is kept stays for its time, and a resume gets all of it or none"
)

func (w *world) breaks(i invariant, format string, args ...any) {
	w.broken = append(w.broken, fmt.Sprintf("invariant %s: %s", i, fmt.Sprintf(format, args...)))
	w.note("BROKEN %s", w.broken[len(w.broken)-1])
}

// run is what the witness knows of a run, from what its client was told.
type run struct {
	id               ledger.RunID
	client, owner    *process
	parent           *run
	deadline         time.Time
	lease            time.Duration
	began, renewed   time.Time
	begun, forgotten bool
	// called means that someone has asked for its end.
	called            bool
	hasTree, hasChild bool
	mark              *ledger.Ending
	// keep is what its client asked for, and keeps the run whose keeper it is.
	keep    ledger.Keep
	keeps   *run
	lingers bool
	// closingSince is when its client began to close it.
	closingSince time.Time
	// creatingSince is when the Create began that its client is in.
	creatingSince time.Time
	// wipedAt is when it last vanished with the ledger, and lost that nobody had a copy.
	wipedAt time.Time
	lost    bool

	// names, teams and used hold since when it has been promised something.
	names, teams map[name]time.Time
	used         map[*thing]time.Time
	// resumed has what it took over from a keeper, as against what overlapping kin still had.
	resumed []*thing
	// letGo holds the names that it has asked to release, and disowned those that it was told would stay.
	letGo    map[name]bool
	disowned map[name]time.Time
}

type name struct {
	place string
	kind  sdk.Kind
	name  string
}

func (t *thing) name() name { return name{t.place, t.Kind, t.Name} }

func (w *world) register(p *process, stored ledger.Run) {
	r := &run{
		id: stored.ID, client: p, parent: w.run(stored.Parent), deadline: stored.Deadline, lease: stored.Lease, began: time.Now(), renewed: time.Now(),
		names: map[name]time.Time{}, teams: map[name]time.Time{}, used: map[*thing]time.Time{}, letGo: map[name]bool{}, disowned: map[name]time.Time{},
	}
	r.lingers = stored.About.Name == lingerName && stored.Keeps == nil
	if stored.Owner != nil {
		r.owner = p
	}
	if stored.Keeps != nil {
		r.keeps = w.run(stored.Keeps.For)
		r.client = r.keeps.client
	}
	w.runs = append(w.runs, r)
}

func (w *world) runWhere(match func(*run) bool) *run {
	if i := slices.IndexFunc(w.runs, match); i >= 0 {
		return w.runs[i]
	}
	return nil
}

func (w *world) run(id ledger.RunID) *run { return w.runWhere(func(r *run) bool { return r.id == id }) }
func (w *world) runOf(p *process) *run    { return w.runWhere(func(r *run) bool { return r.client == p }) }

func (r *run) isOver() bool {
	return r.called || r.owner != nil && r.owner.dead || !r.deadline.IsZero() && !time.Now().Before(r.deadline) || r.parent != nil && r.parent.isOver()
}

// holds returns since when a run has been promised a thing.
func (r *run) holds(t *thing) (since time.Time, held bool) {
	if r.isOver() || r.letGo[t.name()] {
		return since, false
	}
	if since, held = r.names[t.name()]; held {
		return since, true
	}
	if since, held = r.teams[name{t.place, t.Kind, t.Labels["team"]}]; held {
		return since, true
	}
	if since, held = r.used[t]; held {
		return since, true
	}
	// Create makes its promise when it returns.
	return t.Created, t.Labels[sdk.LabelRun] == string(r.id) && !isShared(t.Name)
}

func (p *process) mayChange(what any) {
	if p.planning {
		p.world.breaks(plansAreTrue, "%s, a dry run, did %v", p.name, what)
	}
	if p.off && what != "remove" && what != "stop" {
		p.world.breaks(plansAreTrue, "%s, in mode off, did %v", p.name, what)
	}
}

func (p *process) announcementsOf(endpoint string, ref sdk.Ref) []*announcement {
	return slices.DeleteFunc(slices.Clone(p.announced), func(a *announcement) bool {
		return a.Place.Endpoint != endpoint || !slices.ContainsFunc(a.Resources, func(r sdk.Resource) bool { return r.Ref == ref })
	})
}

func (p *process) checkRemoval(t *thing, announced []*announcement) {
	w := p.world
	w.reached["removal"]++
	taken := func(why string, args ...any) {
		w.breaks(nothingLiveIsTaken, "%s removed %v, %s", p.name, t.Ref, fmt.Sprintf(why, args...))
	}
	if t.maker == nil || t.Labels.KeepAlive() || t.kept && !w.listedByOthers[t] && len(w.usersEver(t)) == 0 {
		taken("which is a stranger's or kept")
	}
	// A stated limit: nobody can wait for a removal whose announcement has been wiped.
	isUnannounced := slices.ContainsFunc(announced, func(a *announcement) bool { return !a.at.After(w.wipedAt) })
	for _, r := range w.runs {
		_, held := r.holds(t)
		// A stated limit: mode off announces nothing in a ledger that it found empty.
		cameLater := p.off && len(announced) == 0 && r.began.After(p.started)
		// A Create that cannot list what it has made takes it back, and fails.
		isUndone := p == r.client && t.maker == r && !r.creatingSince.IsZero() && t.Created.After(r.creatingSince)
		if held && !cameLater && !isUndone && (!r.isExposed(p) && !isUnannounced || t.maker == r && w.isPrivate(t)) {
			taken("which run %s holds", r.id)
		}
	}
	p.checkKept(t)
	for _, user := range w.usersOf(t) {
		if user.Created.Before(p.started) {
			taken("which %v uses", user.Ref)
		}
	}
	if t.State != sdk.Stopped && (t.writesOutside || t.data != nil && t.data.maker == nil) && !p.troubled {
		taken("with no clean stop")
	}
	if len(announced) != 1 || w.run(announced[0].Run) == nil {
		return
	}
	r := w.run(announced[0].Run)
	if since, disowned := r.disowned[t.name()]; disowned && since.Before(announced[0].at) {
		taken("for run %s, which has disowned it", r.id)
	}
	if t.place != local && r.mark != nil && r.mark.At.Before(announced[0].at) && !p.troubled && r.client != p {
		p.checkOrder(t, r)
	}
}

// checkOrder holds a remover to what was there before it started.
func (p *process) checkOrder(t *thing, r *run) {
	w := p.world
	for _, other := range w.existing(func(other *thing) bool { return other.maker != nil && other.Created.Before(p.started) }) {
		ownTree := other.place == local && other.maker == r
		childs := other.maker.parent == r && strings.HasPrefix(other.Name, "plain") && w.isFree(other) && other.maker.keep.Longest() == 0
		if (ownTree || childs) && !w.wasUnreadable {
			w.breaks(orderIsKept, "%s removed %v of run %s before %v", p.name, t.Ref, r.id, other.Ref)
		}
	}
}

// isFree is true of a thing that nothing but its maker has ever had to do with.
func (w *world) isFree(t *thing) bool {
	return t.excuse == "" && !t.shared
}

func (p *process) checkDeadline(t *thing, asked time.Time) {
	w := p.world
	w.reached["provider's deadline"]++
	if !t.Deadline.IsZero() && !asked.Before(t.Deadline) {
		return
	}
	if t.maker == nil || t.Labels.KeepAlive() {
		w.breaks(nothingLiveIsTaken, "%s shortened the life of %v, which is a stranger's or kept", p.name, t.Ref)
	}
	for _, r := range w.runs {
		_, named := r.names[t.name()]
		if since, held := r.holds(t); held && named && r.lease == 0 && r.deadline.IsZero() && time.Since(since) > 2*lease+p.frozenFor {
			w.breaks(nothingLiveIsTaken, "%s shortened the life of %v, which run %s holds", p.name, t.Ref, r.id)
		}
	}
}

// excuseIfLate applies the stated limit: a create that lands later than the settle time is missed.
func (w *world) excuseIfLate(t *thing) {
	r := t.maker
	switch {
	case r == nil || t.Labels.KeepAlive():
		t.excuse = "it is kept, or a stranger's"
	case r.lost:
		t.excuse = "its cover vanished"
	case w.everDisowned[t.name()]:
		t.excuse = "its name was disowned"
	case r.mark == nil && !r.forgotten, strings.HasPrefix(t.Name, "bytree"):
	case r.forgotten || time.Since(r.mark.At) > settle && (r.owner == nil || r.owner.far || t.Labels[sdk.LabelRun] == ""):
		t.excuse = "it landed late"
	case slices.ContainsFunc(w.things, func(old *thing) bool { return old.name() == t.name() && old.removedAt.After(r.mark.At) }):
		t.excuse = "its run had freed the name, by removing an earlier one"
	}
	if t.part != nil {
		t.part.excuse = t.excuse
	}
}

// isExcused is true of what may stay, or was ever used by such a thing.
func (w *world) isExcused(t *thing) bool {
	return t.excuse != "" || slices.ContainsFunc(w.usersEver(t), w.isExcused)
}

func (w *world) checkCovered() {
	if w.unreadable > 0 || w.isAnyMissing() {
		return
	}
	ctx := context.Background()
	uncovered := w.existing(func(t *thing) bool {
		return !w.isExcused(t) && (!t.isPart || len(w.usersOf(t)) == 0)
	})
	for _, stored := range must(w.files.Runs(ctx, ledger.Query{})) {
		for _, record := range stored.Records {
			if len(uncovered) == 0 || record.Done {
				continue
			}
			entries := must(w.files.Entries(ctx, stored, record))
			uncovered = slices.DeleteFunc(uncovered, func(t *thing) bool {
				return w.placeOf(record.Endpoint) == t.place && (t.Labels[sdk.LabelRun] == string(stored.ID) ||
					slices.ContainsFunc(record.Selectors, func(s ledger.Selector) bool { return s.Matches(t.Resource) }) ||
					slices.ContainsFunc(entries, func(e ledger.Entry) bool { return e.Kind == t.Kind && t.Is(e.Name) }))
			})
		}
	}
	for _, t := range uncovered {
		t.excuse = "it is reported"
		w.breaks(nothingIsForgotten, "no run covers %v, which run %s made", t.Ref, t.maker.id)
	}
}

func (w *world) checkMark(stored ledger.Run) {
	r, mark := w.run(stored.ID), stored.Ended
	if !stored.Deadline.Equal(r.deadline) && r.mark == nil && !time.Now().Before(r.deadline) && r.wipedAt.IsZero() {
		w.breaks(orderIsKept, "run %s got a new deadline after its old one", r.id)
	}
	r.deadline = stored.Deadline
	switch old := r.mark; {
	case old != nil && (mark == nil || !mark.At.Equal(old.At) || mark.Reason != old.Reason || mark.Quiet.IsZero() && !old.Quiet.IsZero()):
		w.breaks(orderIsKept, "the mark of run %s went from %+v to %+v", r.id, old, mark)
	case old != nil || mark == nil:
	// A run that is put back may lack its last renewal, which matters only if its owner makes no next one.
	case mark.Reason == ledger.LeaseLapsed && (time.Since(r.renewed) > r.lease || r.renewed.Before(r.wipedAt) && r.client.frozen):
		r.called = true
	case mark.Reason == ledger.Resumed, mark.Reason == ledger.Closed && !r.begun, mark.Reason == ledger.EndedByCall && r.keeps != nil && w.keepsCut:
		r.called = true
	case !r.isOver():
		w.breaks(nothingLiveIsTaken, "run %s was marked as %s, and is not over", r.id, mark.Reason)
	}
	if r.mark == nil && mark != nil {
		w.noteKept(r, *mark)
	}
	if r.mark = mark; mark != nil {
		w.reached[string(mark.Reason)]++
	}
}

func (w *world) checkForgotten(r *run) {
	child := w.runWhere(func(child *run) bool {
		return child.parent == r && child.begun && !child.forgotten && child.wipedAt.IsZero()
	})
	if child != nil && r.wipedAt.IsZero() && !r.forgotten && r.begun && !w.wasUnreadable {
		w.breaks(orderIsKept, "run %s was forgotten before its child %s", r.id, child.id)
	}
	r.forgotten = true
}

func (p *process) checkReceipt(r ledger.Receipt) {
	w := p.world
	if r.Name == "" {
		return
	}
	w.reached[string(r.Outcome)+" "+string(r.Reason)]++
	isMeant := func(t *thing) bool {
		return t.place == w.placeOf(r.Endpoint) && t.Kind == r.Kind && t.Is(r.Name) && (r.ID == "" || r.ID == t.ID)
	}
	wasHere := func(t *thing) bool { return isMeant(t) && !t.exists() }
	stillHere := func(t *thing) bool { return isMeant(t) && t.exists() && t.Created.Before(p.started) }
	if r.Outcome == ledger.Removed && !slices.ContainsFunc(w.things, wasHere) || r.Outcome == ledger.AlreadyGone && slices.ContainsFunc(w.things, stillHere) {
		w.breaks(receiptsAreTrue, "%s says that %s is %s", p.name, r.Name, r.Outcome)
	}
}

// checkEnd is for a world in which every run is over, and has been swept.
func (w *world) checkEnd() {
	for _, t := range w.things {
		p := t.removedBy
		if t.exists() && !w.isExcused(t) {
			w.breaks(allIsReaped, "%v, which run %s made, is left", t.Ref, t.maker.id)
		}
		if p != nil && !p.cutShort && !p.troubled && !p.off && !slices.ContainsFunc(p.receipts, func(r ledger.Receipt) bool {
			return r.Name == t.Name && (r.Outcome == ledger.Removed || strings.Contains(r.Detail, "was sent"))
		}) {
			w.breaks(receiptsAreTrue, "%s removed %v, and no receipt says so", p.name, t.Ref)
		}
	}
	if runs, announced := must(w.files.Runs(context.Background(), ledger.Query{})), w.announcements(); len(runs)+len(announced) > 0 {
		w.breaks(allIsReaped, "%d runs and %d announcements are left", len(runs), len(announced))
	}
}

// timed makes a call of the engine. The time for which its own process was frozen does not count.
func (p *process) timed(what string, call func() error) error {
	began, frozen := time.Now(), p.frozenFor-max(time.Until(p.thawsAt), 0)
	err := call()
	took := time.Since(began) - p.frozenFor + frozen
	p.do(func() {
		if p.world.reached[what]++; took > longestCall {
			p.world.breaks(callsReturn, "%s took %s in %s", p.name, took, what)
		}
	}, what, "returns", err != nil)
	return err
}
