package remoteapi

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// flights follows the creates that a proxy has passed on.
type flights struct {
	mu     sync.Mutex
	closed bool
	// lostAt is when the outcome of a create was last left unknown.
	lostAt time.Time
	open   sync.WaitGroup
}

func (f *flights) isClosed() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.closed
}

func (f *flights) begin() (allowed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.closed {
		f.open.Add(1)
	}
	return !f.closed
}

func (f *flights) end(outcomeKnown bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !outcomeKnown {
		f.lostAt = time.Now()
	}
	f.open.Done()
}

// drain admits no more creates, and fails if one may still land.
func (f *flights) drain(ctx context.Context, settle time.Duration) error {
	f.mu.Lock()
	f.closed = true
	f.mu.Unlock()
	landed := make(chan struct{})
	go func() {
		f.open.Wait()
		close(landed)
	}()
	select {
	case <-landed:
	case <-ctx.Done():
		return fmt.Errorf("a create is still in flight: %w", ctx.Err())
	}
	if !f.lostAt.IsZero() && time.Since(f.lostAt) < settle {
		return errors.New("a create got no clear answer from the provider, and may still land")
	}
	return nil
}
