package remoteapi

import (
	"context"
	"sync/atomic"

	"github.com/reaper/reaper/sdk"
)

// census lets parallel removals share a listing of the whole account.
type census struct {
	begun atomic.Int64
	turn  chan struct{}
	// taken is the number of the listing that boxes holds.
	taken int64
	boxes []sdk.Resource
}

// everything returns a listing that began after the call did. Callers must not change it.
func (b *backend) everything(ctx context.Context) ([]sdk.Resource, error) {
	c := &b.census
	before := c.begun.Load()
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, sdk.Retry(ctx.Err(), 0)
	}
	if c.taken <= before {
		number := c.begun.Add(1)
		boxes, err := b.listAll(ctx, nil)
		if err != nil {
			return nil, err
		}
		c.taken, c.boxes = number, boxes
	}
	return c.boxes, nil
}
