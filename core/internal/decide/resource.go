package decide

import (
	"fmt"
	"slices"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// namesakeMargin allows for a backend's clock, and for a name tracked just after its create.
const namesakeMargin = time.Minute

// A rule returns the zero Decision for a resource that it lets go.
type rule func(Facts) Decision

// The first rule that objects decides. Those in ownRules need no holders and no users.
var (
	ownRules    = []rule{jobAtWork, outOfScope, keepAlive, disowned, notCovered, borrowed, tooOld, tooNew, labelledAsAnothers, onlyHeld}
	othersRules = []rule{heldByOthers, inUse}
)

// Screen applies the rules that need no other run's names. What it does not call Remove stays,
// whatever else is true, and so needs no announcement.
func Screen(f Facts) Decision { return firstObjection(ownRules, f) }

// IsSpent is true of what no other run could miss, and so goes on [Screen] alone, with no announcement.
func IsSpent(f Facts) bool {
	return f.Intent == Spent && IsTrees(f.Place) && f.Resource.State == sdk.Stopped && f.Own.labels(f.Resource)
}

// Decide says what becomes of a resource.
func Decide(f Facts) Decision {
	d := fate(f)
	if d.Action == Remove {
		d.StopFirst = timeToStop(f)
	}
	return d
}

func fate(f Facts) Decision {
	if d := Screen(f); d.Action != Remove {
		return d
	}
	return firstObjection(othersRules, f)
}

func firstObjection(rules []rule, f Facts) Decision {
	for _, rule := range rules {
		if d := rule(f); d.Action != "" {
			return d
		}
	}
	return Decision{Action: Remove}
}

func because(action Action, reason ledger.Reason, format string, args ...any) Decision {
	return Decision{Action: action, Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

func (f Facts) actsForRun() bool { return f.Intent != Unbound && f.Intent != Expired }

// JobAtWork objects if the resource is the sandbox of the run's own job, whose transcript is not saved.
func JobAtWork(own Cover, r sdk.Resource) Decision {
	if own.Run.HasOpenJob() && own.worksIn(r) && own.Run.Records[0].SamePlace(own.Record) {
		return because(Refuse, "", "job %q works in that sandbox, and its transcript is not saved; use `reaper end %s`", own.Run.Job.ID, own.Run.ID)
	}
	return Decision{}
}

func jobAtWork(f Facts) Decision { return JobAtWork(f.Own, f.Resource) }

func keepAlive(f Facts) Decision {
	if f.Resource.Labels.KeepAlive() {
		return because(Spare, ledger.KeepAlive, "it is labelled to be kept")
	}
	return Decision{}
}

func disowned(f Facts) Decision {
	if f.Own.Names.has(f.Resource.Ref, ledger.Disowned) {
		return because(Spare, ledger.LetGo, "it was released with --keep")
	}
	return Decision{}
}

func notCovered(f Facts) Decision {
	switch {
	case !f.actsForRun() || f.Own.Covers(f.Resource):
		return Decision{}
	case f.Intent == Unrecorded:
		return because(Spare, ledger.NotCovered, "it lacks the run's label, and mode off records no names")
	}
	return because(Spare, ledger.NotCovered, "the run does not track it")
}

func borrowed(f Facts) Decision {
	if own := f.Own; own.worksIn(f.Resource) && own.Record.Index == 0 && !own.Run.Job.Adopt && !own.inherits(f.Resource) {
		return because(Spare, ledger.Borrowed, "the job has not adopted it")
	}
	return Decision{}
}

// mayBeNamesake is true where only its age can tell whether the run meant this resource.
func (f Facts) mayBeNamesake() bool {
	r := f.Resource
	return f.actsForRun() && f.Intent != TakeBack && !r.Created.IsZero() && !f.Own.labels(r) && !f.Own.Names.noted(r.Ref, Part)
}

func tooOld(f Facts) Decision {
	own, r := f.Own, f.Resource
	if f.mayBeNamesake() && own.Run.Foreign == nil && !own.adopts(r) && !own.onlyHolds(r) && r.Created.Before(own.Run.Began.Add(-namesakeMargin)) {
		return because(Spare, ledger.Namesake, "it is older than the run; track it with --adopt to own it")
	}
	return Decision{}
}

func tooNew(f Facts) Decision {
	mark, created := f.Own.Run.Ended, f.Resource.Created
	switch {
	case !f.mayBeNamesake() || mark == nil:
	case !mark.Rebooted.IsZero() && created.After(mark.Rebooted):
		return because(Spare, ledger.Namesake, "it was created after the restart that killed the owner")
	case !created.After(LastCreate(*mark).Add(f.Own.Settle)):
	case f.Own.TreesStand:
		return because(Keep, ledger.InDoubt, "it was created after the run ended, but the run's processes may still be running")
	default:
		return because(Spare, ledger.Namesake, "it was created after the run ended")
	}
	return Decision{}
}

// labelledAsAnothers spares what has another run's label, unless that run is provably over.
func labelledAsAnothers(f Facts) Decision {
	r, maker := f.Resource, f.Maker
	id, host := r.Labels[sdk.LabelRun], r.Labels[sdk.LabelHost]
	if maker != nil && maker.Run.Flaw == nil {
		host = maker.Run.Host
	}
	switch {
	case id == "" || f.Own.labels(r):
	case maker != nil && maker.Run.Flaw != nil && f.Own.inherits(r): // It may have handed it over for good.
		return because(Keep, ledger.InDoubt, "it is labelled as run %s's, which cannot be read", id)
	case maker != nil && !maker.Over:
		return because(Spare, ledger.OtherRun, "it is labelled as run %s's, which is not over", id)
	case f.Intent == Expired, f.Own.inherits(r):
	case host != "" && host != f.Host:
		return because(Spare, ledger.OtherRun, "it is labelled as run %s's, on host %s", id, host)
	case maker == nil && f.actsForRun() && !f.Own.adopts(r):
		return because(Spare, ledger.OtherRun, "it is labelled as run %s's, of which this ledger knows nothing", id)
	}
	return Decision{}
}

func onlyHeld(f Facts) Decision {
	if f.Own.onlyHolds(f.Resource) {
		return because(Spare, ledger.OtherRun, "this run only used it, and no run has handed it over")
	}
	return Decision{}
}

// heldByOthers spares what a run that is not over covers, and sees to it that this run will remove it.
func heldByOthers(f Facts) Decision {
	holders := slices.DeleteFunc(slices.Clone(f.Holders), func(h Holder) bool { return h.Run.ID == f.Own.Run.ID || !h.holds(f.Resource) })
	if len(holders) == 0 {
		return Decision{}
	}
	switch first := holders[0].Run.ID; {
	case !f.actsForRun():
		return because(Spare, ledger.Bound, "run %s covers it", first)
	case f.Intent == Unrecorded:
		return because(Keep, ledger.OtherRun, "run %s covers it", first)
	}
	return leaveTo(holders, f, "covers it too")
}

// leaveTo hands a resource to holders, of it or of its users. The name may go only when each has it.
func leaveTo(holders []Holder, f Facts, claim string) Decision {
	d := because(Spare, ledger.HandedOver, "run %s %s, and will remove it", holders[0].Run.ID, claim)
	if i := slices.IndexFunc(holders, func(h Holder) bool { return h.Heir && h.Run.Keeps != nil }); i >= 0 {
		d = because(Spare, ledger.Lingering, "run %s keeps it until %s", holders[i].Run.ID, holders[i].Run.Deadline.UTC().Format(time.RFC3339))
	}
	var all, lacking []Cover
	var doubt Decision
	for _, h := range holders {
		switch all = append(all, h.Cover); {
		case h.Record.OtherKey(f.Place):
			return because(Refuse, "", "run %s covers it under another key, which may be the same account's; sweep again when that run has ended", h.Run.ID)
		case h.doubt() != "":
			doubt = because(Keep, ledger.InDoubt, "run %s may need it, and %s", h.Run.ID, h.doubt())
		case h.Releasing.lists(f.Resource.Ref):
			return because(Wait, "", "run %s is releasing it, and has what uses it", h.Run.ID)
		case !h.inherits(f.Resource):
			lacking = append(lacking, h.Cover)
		}
	}
	switch {
	case doubt.Action != "":
		d = doubt
	case len(lacking) > 0:
		d.Action, all = Bequeath, lacking
	}
	d.Heirs = all
	return d
}

// WithNoRun revises a decision when the run turns out to be forgotten, so that nothing can list a resource's parts.
func WithNoRun(intent Intent, ties sdk.Ties, d Decision) Decision {
	if intent == Reap && d.Action == Remove && len(ties.Parts) > 0 {
		return because(Spare, ledger.NotCovered, "another remover has finished the run")
	}
	return d
}
