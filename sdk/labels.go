package sdk

import (
	"maps"
	"strconv"
	"time"
)

// Labels are the key-value pairs on a resource.
type Labels map[string]string

// The labels that reaper gives a meaning. Their keys and values use only A-Za-z0-9._-.
const (
	// LabelRun holds the id of the run that owns the resource.
	LabelRun = "reaper.run"
	// LabelHost identifies the machine of that run.
	LabelHost = "reaper.host"
	// LabelDeadline holds the run's hard deadline in Unix seconds, never a lease.
	LabelDeadline = "reaper.deadline"
	// LabelKeep, with any value, exempts a resource from removal.
	LabelKeep = "reaper.keep"

	labelRightsizeReuse = "dev.rightsize.reuse"
)

// Contain reports whether l has every pair of want, exactly.
func (l Labels) Contain(want Labels) bool {
	for key, value := range want {
		if got, ok := l[key]; !ok || got != value {
			return false
		}
	}
	return true
}

// WithDeadline returns a copy whose [LabelDeadline] is deadline, or that has none if that is zero.
func (l Labels) WithDeadline(deadline time.Time) Labels {
	labels := Labels{}
	maps.Copy(labels, l)
	if delete(labels, LabelDeadline); !deadline.IsZero() {
		// It is rounded up, so that nothing counts as expired early.
		labels[LabelDeadline] = strconv.FormatInt(deadline.Add(time.Second-1).Unix(), 10)
	}
	return labels
}

// KeepAlive reports whether the labels exempt a resource from removal: by [LabelKeep], or by the
// label with which rightsize marks a reused sandbox.
func (l Labels) KeepAlive() bool {
	_, keep := l[LabelKeep]
	_, reuse := l[labelRightsizeReuse]
	return keep || reuse
}
