// Package deadline works out, sets and checks the time at which a provider deletes a sandbox by
// itself. Throughout, the zero time is never.
package deadline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/lifetime"
	"github.com/reaper/reaper/sdk"
)

// clockSlack allows for the time that a call takes, and for the provider's clock.
const clockSlack = 5 * time.Second

// ErrNotKept means that a provider clamped or ignored a deadline.
var ErrNotKept = errors.New("the provider did not keep the deadline")

// Earliest returns the earlier of two deadlines.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Wanted returns the deadline that serves all of the runs, if none of them is heard from again. It
// allows for the time that each may be kept.
func Wanted(conn *dispatch.Conn, runs ...ledger.Run) time.Time {
	ends := make([]time.Time, len(runs))
	for i, run := range runs {
		if ends[i] = run.Deadline; run.Lease > 0 {
			ends[i] = Earliest(run.Deadline, time.Now().Add(lifetime.ForLease(run.Lease, conn.Capabilities.DeadlineStep)))
		}
		if run.Job != nil {
			ends[i] = run.Deadline.Add(run.Job.LostAfter) // Its transcript is saved after its deadline.
		}
		if ends[i].IsZero() {
			return time.Time{}
		}
		ends[i] = ends[i].Add(run.Keep.Longest())
	}
	return slices.MaxFunc(ends, time.Time.Compare)
}

// Spell writes a deadline for people.
func Spell(deadline time.Time) string { return deadline.UTC().Format(time.RFC3339) }

// FallsShort reports whether a deadline comes before the one wanted, by more than rounding.
func FallsShort(conn *dispatch.Conn, got, wanted time.Time) bool {
	return !got.IsZero() && (wanted.IsZero() || wanted.Sub(got) > conn.Capabilities.DeadlineStep+clockSlack)
}

// CheckKept compares the deadline that was asked for with the one read back.
func CheckKept(conn *dispatch.Conn, name string, asked, got time.Time) error {
	switch {
	case got.IsZero():
		return fmt.Errorf("%w: it will never delete %q by itself", ErrNotKept, name)
	case FallsShort(conn, got, asked), FallsShort(conn, asked, got):
		return fmt.Errorf("%w: it will delete %q at %s, not %s", ErrNotKept, name, Spell(got), Spell(asked))
	}
	return nil
}

// Set moves a sandbox's deadline, never past its hard one, and returns the one then in force.
func Set(ctx context.Context, conn *dispatch.Conn, sandbox sdk.Resource, wanted time.Time) (time.Time, error) {
	asked := Earliest(wanted, decide.HardDeadline(sandbox))
	// A provider cannot be asked for less than a step, which would overshoot.
	if left := time.Until(asked); left <= 0 || left < conn.Capabilities.DeadlineStep && !sandbox.Deadline.IsZero() {
		return sandbox.Deadline, nil
	}
	got, err := conn.SetDeadline(ctx, sdk.DeadlineRequest{Ref: sandbox.Ref, Deadline: asked})
	if err != nil {
		return sandbox.Deadline, err
	}
	return got, nil
}

// Extend is Set, but it only ever gives more time. For never, it gives as much as the provider will.
func Extend(ctx context.Context, conn *dispatch.Conn, sandbox sdk.Resource, wanted time.Time) (time.Time, error) {
	tries := []time.Time{Earliest(wanted, decide.HardDeadline(sandbox))}
	if now := time.Now(); tries[0].IsZero() {
		// Some providers refuse what is past their cap, where others clamp it.
		tries = []time.Time{now.Add(365 * 24 * time.Hour), now.Add(24 * time.Hour), now.Add(time.Hour)}
	}
	step := conn.Capabilities.DeadlineStep
	for _, asked := range tries {
		roundedDown := max(time.Until(asked).Truncate(step), min(step, time.Until(asked)))
		if sandbox.Deadline.IsZero() || roundedDown <= time.Until(sandbox.Deadline) {
			break
		}
		got, err := Set(ctx, conn, sandbox, asked)
		if err != nil || got.IsZero() || got.After(sandbox.Deadline.Add(clockSlack)) {
			return got, err
		}
		sandbox.Deadline = got
	}
	return sandbox.Deadline, nil
}
