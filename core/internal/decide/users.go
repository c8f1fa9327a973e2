package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// DefaultGrace is the time for a clean stop, where neither the resource nor its run names one.
const DefaultGrace = 5 * time.Second

// inUse spares what a survivor uses, and waits for users that are about to go.
func inUse(f Facts) Decision {
	var survivor, leaving *sdk.Ref
	var heirs []Holder
	for _, user := range f.Users {
		holders := slices.DeleteFunc(slices.Clone(user.Holders), func(h Holder) bool { return !h.holds(user.Resource) })
		if len(holders) == 0 && f.willGo(user) {
			leaving = &user.Resource.Ref
			continue
		}
		survivor = cmp.Or(survivor, &user.Resource.Ref)
		heirs = append(heirs, slices.DeleteFunc(holders, func(h Holder) bool { return !f.mayInherit(h, user) })...)
	}
	switch {
	case survivor == nil && leaving == nil:
		return Decision{}
	case survivor == nil:
		return because(Wait, "", "%s %s uses it, and is not removed yet", leaving.Kind, leaving.Name)
	case f.Intent == Reap && len(heirs) > 0:
		// Merely spared, it would be left behind when they remove its users.
		return leaveTo(heirs, f, "has what uses it")
	case f.Intent == Release, f.Intent == Unrecorded:
		// A run that goes on can try again when the user has gone.
		return because(Keep, ledger.InUse, "%s %s uses it", survivor.Kind, survivor.Name)
	}
	return because(Spare, ledger.InUse, "%s %s uses it", survivor.Kind, survivor.Name)
}

// asSeenBy returns the facts on which a holder will judge a resource at its own end.
func (f Facts) asSeenBy(h Holder, s Sighting) Facts {
	return Facts{Intent: Reap, Host: f.Host, Place: f.Place, Own: h.Cover, Sighting: s}
}

// willGo reports whether a run that is done with a user has yet to remove it.
func (f Facts) willGo(user Sighting) bool {
	return slices.ContainsFunc(user.Holders, func(h Holder) bool {
		verdict := Screen(f.asSeenBy(h, user)).Action
		return !h.Spared.lists(user.Resource.Ref) && h.mayCover(user.Resource) && (verdict == Remove || verdict == Keep)
	})
}

// mayInherit leaves out a holder that will never remove the user, or has disowned what it uses.
func (f Facts) mayInherit(h Holder, user Sighting) bool {
	theirs := f.asSeenBy(h, user)
	return keepAlive(theirs).Action == "" && borrowed(theirs).Action == "" && !h.Names.has(f.Resource.Ref, ledger.Disowned)
}

// timeToStop gives a clean stop to what has asked for one, or writes data that will outlast it.
func timeToStop(f Facts) time.Duration {
	if f.Ties.StopTimeout > 0 {
		return f.Ties.StopTimeout
	}
	if f.Ties.WritesOutside || slices.ContainsFunc(f.Data, f.outlasts) {
		return max(0, cmp.Or(f.Own.Run.Grace, DefaultGrace))
	}
	return 0
}

func (f Facts) outlasts(data Sighting) bool {
	own := f.Own
	if slices.Contains(f.Ties.Parts, data.Resource.Ref) {
		own.Names = NamesOf(slices.Concat(Part.On(data.Resource.Ref), own.Names.Entries(data.Resource.Ref)))
	} else if f.Intent != Reap {
		return true // Only a reap goes on to other resources.
	}
	data.Users = slices.DeleteFunc(slices.Clone(data.Users), func(user Sighting) bool { return user.Resource.Ref == f.Resource.Ref })
	action := fate(Facts{Intent: f.Intent, Host: f.Host, Place: f.Place, Own: own, Scope: f.Scope, Sighting: data}).Action
	return action != Remove && action != Wait
}
