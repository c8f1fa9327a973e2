package dispatch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/reaper/reaper/sdk"
)

// openPatience bounds the retries of a backend that does not open, so that its cause is told soon.
const openPatience = 2 * time.Second

// freshFor is how long a connection can be borrowed.
const freshFor = time.Second

// Pool holds one connection for each target that has been asked for.
type Pool struct {
	catalog Catalog
	// keepFailures makes every user of a pool for one pass share one failed start.
	keepFailures bool

	mu     sync.Mutex
	slots  map[poolKey]*slot
	closed bool
}

type poolKey struct {
	Target
	program string
}

type slot struct {
	ready chan struct{}
	conn  *Conn
	err   error
	// opened is set once there is a connection.
	opened time.Time
	// borrowed means that another pool closes it.
	borrowed bool
}

// NewPool returns a pool that tries a failed target again when it is next asked for.
func NewPool(catalog Catalog) *Pool { return &Pool{catalog: catalog, slots: map[poolKey]*slot{}} }

// NewPassPool returns a pool that opens each target at most once.
func NewPassPool(catalog Catalog) *Pool {
	pool := NewPool(catalog)
	pool.keepFailures = true
	return pool
}

// Borrow makes the pool use another's connection to a target, if that has only just been opened. What it
// says of the endpoint's identity is then no older than it gets within any pass.
func (p *Pool) Borrow(lender *Pool, target Target, program string) {
	key := poolKey{target, program}
	lender.mu.Lock()
	defer lender.mu.Unlock()
	if s := lender.slots[key]; s != nil && time.Since(s.opened) < freshFor {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.slots[key] = &slot{ready: s.ready, conn: s.conn, borrowed: true}
	}
}

// Open returns the connection to a target. program is from an earlier description, or empty.
func (p *Pool) Open(ctx context.Context, target Target, program string) (*Conn, error) {
	key := poolKey{target, program}
	p.mu.Lock()
	s, started := p.slots[key]
	closed := p.closed
	if !started && !closed {
		s = &slot{ready: make(chan struct{})}
		p.slots[key] = s
	}
	p.mu.Unlock()
	switch {
	case closed:
		return nil, errors.New("the engine is closed")
	case started:
		select {
		case <-s.ready:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if errors.Is(s.err, context.Canceled) && ctx.Err() == nil && !p.keepFailures {
			return p.Open(ctx, target, program) // It was the other caller who gave up.
		}
		return s.conn, s.err
	}
	s.conn, s.err = p.connect(ctx, target, program)
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.err != nil && !p.keepFailures {
		delete(p.slots, key)
	}
	if s.err == nil {
		s.opened = time.Now()
		resolved := poolKey{Target{target.Backend, s.conn.Endpoint}, s.conn.Program}
		if p.slots[resolved] == nil && !p.closed {
			p.slots[resolved] = s
		}
	}
	close(s.ready)
	return s.conn, s.err
}

func (p *Pool) connect(ctx context.Context, target Target, program string) (conn *Conn, err error) {
	err = retry(ctx, openPatience, sdk.Classify, func() error {
		backend, description, err := p.catalog.open(ctx, target, program)
		if err == nil {
			conn = newConn(target.Backend, backend, description, p.catalog.CallTimeout)
		}
		return err
	})
	if err != nil && !errors.Is(err, ErrNoPlugin) {
		err = fmt.Errorf("backend %s: %w", target.Backend, err)
	}
	return conn, err
}

// Close ends every plugin.
func (p *Pool) Close() {
	p.mu.Lock()
	slots := p.slots
	p.slots, p.closed = nil, true
	p.mu.Unlock()
	var closing sync.WaitGroup
	seen := map[*slot]bool{}
	for _, s := range slots {
		if seen[s] || s.borrowed {
			continue
		}
		seen[s] = true
		closing.Go(func() {
			if <-s.ready; s.conn != nil {
				s.conn.close()
			}
		})
	}
	closing.Wait()
}
