package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// The rules of keeping a run's resources for a while, and of resuming them.

// resumeTime is the least that a keeper is given while a run resumes it.
const resumeTime = 30 * time.Second

// keptUntil returns until when the resources of a run that ends now are kept, or zero.
func keptUntil(run ledger.Run, reason ledger.Reason, now time.Time) time.Time {
	var period time.Duration
	switch reason {
	case ledger.Closed:
		if period = run.Keep.Linger; run.Exit.Failed {
			period = run.Keep.Longest()
		}
	case ledger.PastDue:
		period, now = run.Keep.Longest(), earliest(now, run.Deadline)
	case ledger.OwnerDead, ledger.LeaseLapsed, ledger.ParentEnded:
		period = run.Keep.Longest()
	default:
	}
	if period == 0 {
		return time.Time{}
	}
	return now.Add(period)
}

// StopKeeping returns a mark whose time for keeping is up.
func StopKeeping(mark ledger.Ending, now time.Time) ledger.Ending {
	mark.KeptUntil = earliest(mark.KeptUntil, now)
	return mark
}

// PulseEvery is how often the owner of a run that may be kept gives a sign of life.
func PulseEvery(keep ledger.Keep) time.Duration {
	shortest := min(cmp.Or(keep.Linger, keep.OnFailure), cmp.Or(keep.OnFailure, keep.Linger))
	return min(max(shortest/10, 100*time.Millisecond), 30*time.Second)
}

// Backdate is for the new mark of a run whose death nobody saw. Its time counts from its last sign of life.
func Backdate(mark ledger.Ending, run ledger.Run, pulse time.Time) ledger.Ending {
	if mark.Reason == ledger.OwnerDead && !pulse.IsZero() {
		mark.KeptUntil = earliest(mark.KeptUntil, keptUntil(run, mark.Reason, pulse.Add(2*PulseEvery(run.Keep))))
	}
	return mark
}

// MayKeep is true of a run that is over, while its resources may yet go to its keeper.
func MayKeep(run ledger.Run) bool {
	return run.Keep.Longest() > 0 && (run.Ended == nil || run.ReadAt.Before(run.Ended.KeptUntil))
}

// NewKeeper returns the keeper that a marked run needs, unless it has one or its time is up.
func NewKeeper(run ledger.Run, id ledger.RunID) (keeper ledger.Run, needed bool) {
	if !MayKeep(run) || run.Ended.Keeper != "" {
		return keeper, false
	}
	// It has no parent, since an outer run often ends straight after.
	return ledger.Run{
		Version: ledger.FormatVersion, ID: id, Began: run.Ended.At, Host: run.Host, Deadline: run.Ended.KeptUntil, Grace: run.Grace, About: run.About,
		Keeps: &ledger.Keeping{For: run.ID, Linger: run.Keep.Linger, Bounded: IsBounded(run)}, ReadAt: run.ReadAt,
	}, true
}

// LingerOf is a run's own, or in a keeper that of the run which it keeps.
func LingerOf(run ledger.Run) time.Duration {
	if run.Keeps != nil {
		return run.Keeps.Linger
	}
	return run.Keep.Linger
}

// IsKin reports whether another run lingers under a run's name.
func IsKin(run, other ledger.Run) bool {
	isNeighbour := other.Host == run.Host && other.About.User == run.About.User
	return run.About.Name != "" && other.About.Name == run.About.Name && isNeighbour && other.ID != run.ID && LingerOf(other) > 0
}

// Overlaps reports whether a marked run hands over to one of its kin, as well as to its keeper. Kin that
// began to share later resume from the keeper, and so get all or nothing.
func Overlaps(run, other ledger.Run, place ledger.Record) bool {
	// A second record of one place would lack what the first has disowned.
	if _, known := other.Find(place); !known && slices.ContainsFunc(other.Records, place.SamePlace) {
		return false
	}
	since := other.Keep.SharesSince
	return IsKin(run, other) && !since.IsZero() && !since.After(run.Ended.At)
}

// Shares is true of a run that may have kin to hand over to. It does so however it ends, since they
// may be using what it has.
func Shares(run ledger.Run) bool { return !run.Keep.SharesSince.IsZero() }

// Pin returns the deadline that holds a keeper while it is resumed. Once a keeper is over, some of what
// it has may be gone, so it cannot be pinned.
func Pin(keeper ledger.Run) (deadline time.Time, pinned bool) {
	if keeper.Ended != nil || isPastDue(keeper) {
		return deadline, false
	}
	return latest(keeper.Deadline, keeper.ReadAt.Add(max(LingerOf(keeper), resumeTime))), true
}

// MayExtend is true until a run is over by its deadline, since a remover need not wait for the mark.
func MayExtend(run ledger.Run) bool { return run.Ended == nil && !isPastDue(run) }

// IsBounded is true of a run whose sandboxes have deadlines at their providers that must not outlive it.
func IsBounded(run ledger.Run) bool {
	return run.Lease > 0 || run.Keeps != nil && run.Keeps.Bounded || run.Keep.Longest() > 0 && !run.Deadline.IsZero()
}

// OutlivesItsLabel reports whether a run may give a sandbox more time than its deadline label says.
func OutlivesItsLabel(run ledger.Run, r sdk.Resource) bool {
	return run.Extended || LingerOf(run) > 0 && r.Labels[sdk.LabelRun] != string(run.ID)
}

// EndsWith returns a keeper or a kept run, with the others of all that `reaper end` must end so that
// nothing of it is kept any more.
func EndsWith(run ledger.Run, all []ledger.Run) []ledger.Run {
	together := map[ledger.RunID]bool{}
	for _, other := range all {
		if other.Keeps != nil && (other.ID == run.ID || other.Keeps.For == run.ID || LingerOf(run) > 0 && IsKin(run, other)) {
			together[other.ID], together[other.Keeps.For] = true, true
		}
	}
	others := slices.DeleteFunc(slices.Clone(all), func(other ledger.Run) bool { return !together[other.ID] || other.ID == run.ID })
	return append(others, run)
}
