package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/liveness"
)

// unknownOwnerGrace is how long an ended run waits for an owner that cannot be checked.
const unknownOwnerGrace = 24 * time.Hour

// Mark returns the ended mark for a run that was judged due, and has since been read again under
// its lock. It returns nil if the run has renewed its lease, or been extended, meanwhile.
func Mark(run ledger.Run, s RunState, call Call, now time.Time) *ledger.Ending {
	extended := s.Reason == ledger.PastDue && !isPastDue(run) && call == NoCall
	if run.Ended == nil && (s.Phase == Lapsed && !run.Lapsed || extended) {
		return nil
	}
	mark := *cmp.Or(run.Ended, &ledger.Ending{At: now, Reason: s.Reason, Rebooted: s.Owner.Rebooted, KeptUntil: keptUntil(run, s.Reason, now)})
	if call != NoCall {
		mark.KeptUntil = time.Time{}
	}
	switch {
	case !mark.Quiet.IsZero(), s.Owner.State == liveness.Alive && hasOwner(run):
	case run.Foreign != nil:
		mark.Quiet = earliest(now, run.Foreign.Modified) // A create begins straight after its name is listed.
	case call == ForceEnd, !hasOwner(run), s.Owner.State == liveness.Dead, now.Sub(mark.At) > unknownOwnerGrace:
		mark.Quiet = now
	}
	return &mark
}

// Close returns the mark with which an owner leaves its run. If it is clean, no create is in flight.
func Close(run ledger.Run, clean bool, now time.Time) *ledger.Ending {
	mark := *cmp.Or(run.Ended, &ledger.Ending{At: now, Reason: ledger.Closed})
	if run.Ended == nil && isPastDue(run) {
		mark.Reason = ledger.PastDue
	}
	if run.Ended == nil {
		mark.KeptUntil = keptUntil(run, mark.Reason, now)
	}
	mark.Quiet, mark.Clean = now, clean
	return &mark
}

// Trees is what a pass has seen of the process trees of a family of runs.
type Trees struct {
	// Standing means that one may still run, and so create.
	Standing bool
	// Ended is when the last was seen to end.
	Ended time.Time
	// FoundGone is when one was found to have ended, with no note of when it did.
	FoundGone time.Time
}

// TreeLook is how a look at one record of trees went.
type TreeLook struct {
	Run ledger.Ending
	// Left means that a tree may be left on this host, and Killed that the look ended a running one.
	Left, Killed bool
	// Listed means that it found one gone that was listed still, as a remover that could not write leaves it.
	Listed bool
	At     time.Time
}

// With adds one look.
func (t Trees) With(look TreeLook) Trees {
	t.Standing, t.Ended = t.Standing || look.Left, latest(t.Ended, look.Run.TreesEnded)
	switch {
	case look.Killed:
		t.Ended = latest(t.Ended, look.At)
	case !look.Left && !look.Run.Clean && (look.Run.TreesEnded.IsZero() || look.Listed):
		t.FoundGone = latest(t.FoundGone, look.At)
	}
	return t
}

// AfterTrees returns a run's mark, allowing for the trees that went on creating after it was made.
func AfterTrees(mark ledger.Ending, t Trees) ledger.Ending {
	// A remover that was killed as it ended a tree did so soon after the mark. Counting up to the
	// present would take a namesake that was made days later.
	ended := latest(t.Ended, earliest(t.FoundGone, mark.At.Add(namesakeMargin)))
	if ended.After(LastCreate(mark)) {
		mark.TreesEnded = ended
	}
	if last := latest(t.Ended, t.FoundGone); !mark.Quiet.IsZero() && last.After(mark.Quiet) {
		mark.Quiet, mark.Clean = last, false // The first release counts the settle time from Quiet.
	}
	return mark
}

// LastCreate is the one answer to "when could this run last create?": at its mark, or at the end of
// its family's trees. What lands more than the settle time later is the run's only by its label.
func LastCreate(mark ledger.Ending) time.Time { return latest(mark.At, mark.TreesEnded) }

// SettlesAt is when a look finds all that the run has made. An owner that outlives the run can go
// on labelling, so once it has left, that counts too.
func SettlesAt(mark ledger.Ending, settle time.Duration) time.Time {
	if mark.Clean {
		return time.Time{}
	}
	return latest(cmp.Or(mark.Quiet, LastCreate(mark)), mark.TreesEnded).Add(settle)
}

// Remains is what is left of an ended run after a pass.
type Remains struct {
	Mark  ledger.Ending
	Trees Trees
	// Outcomes are those of its records.
	Outcomes     []ledger.Outcome
	ChildrenLeft bool
}

// Conclude returns the records that need no further look, and whether the run can be forgotten.
func Conclude(r Remains) (done []int, forget bool) {
	ownerLives := r.Mark.Quiet.IsZero() && !slices.Contains(r.Outcomes, ledger.Cleaned)
	if ownerLives || r.Trees.Standing {
		return nil, false
	}
	for i, outcome := range r.Outcomes {
		if outcome == ledger.Reaped || outcome == ledger.Cleaned {
			done = append(done, i)
		}
	}
	return done, len(done) == len(r.Outcomes) && !r.ChildrenLeft
}

// MayForgetUnmarked reports whether a due run that lists no name and has no child needs no mark and
// no look. One of ours with a record does, for its label, and so does one that a new child would take
// for live.
func MayForgetUnmarked(run ledger.Run, s RunState, mark *ledger.Ending) bool {
	plainlyOver := run.Ended != nil || s.Reason == ledger.OwnerDead || s.Reason == ledger.PastDue
	return plainlyOver && !mark.Quiet.IsZero() && (run.Foreign != nil || len(run.Records) == 0)
}

func latest(a, b time.Time) time.Time   { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }
func earliest(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }

// ListsAllItsTrees is true where a search by label can find no tree that reaper has started, but those
// in the record: each is listed before it starts, and nothing was killed on its way.
func ListsAllItsTrees(own Cover) bool {
	return IsTrees(own.Record) && own.Run.Ended != nil && own.Run.Ended.Clean
}
