// Package sleep is the wait that a context cuts short.
package sleep

import (
	"context"
	"time"
)

// For returns nil after d, or the context's error if that is done first.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
