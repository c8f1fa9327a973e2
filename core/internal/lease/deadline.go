package lease

import (
	"errors"
	"fmt"
	"time"

	"github.com/reaper/reaper/core/internal/dispatch"
)

// clockSlack allows for the time that a call takes, and for the provider's clock.
const clockSlack = 5 * time.Second

// ErrNotKept means that a provider clamped or ignored a deadline.
var ErrNotKept = errors.New("the provider did not keep the deadline")

// Earliest returns the earliest of the times that are set, or zero.
func Earliest(times ...time.Time) (earliest time.Time) {
	for _, t := range times {
		if earliest.IsZero() || !t.IsZero() && t.Before(earliest) {
			earliest = t
		}
	}
	return earliest
}

// CheckKept compares the deadline that was asked for with the one read back.
func CheckKept(conn *dispatch.Conn, name string, asked, got time.Time) error {
	switch {
	case got.IsZero():
		return fmt.Errorf("%w: it will never delete %q by itself", ErrNotKept, name)
	case got.Sub(asked).Abs() > conn.Capabilities.DeadlineStep+clockSlack:
		return fmt.Errorf("%w: it will delete %q at %s, not %s", ErrNotKept, name, got.UTC().Format(time.RFC3339), asked.UTC().Format(time.RFC3339))
	}
	return nil
}
