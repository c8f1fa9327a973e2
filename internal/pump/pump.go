// Package pump copies a child's output to a writer, and can stop without losing any of it while
// some other process still holds the pipe.
package pump

import (
	"io"
	"os"
	"sync/atomic"
	"time"
)

const (
	// lull is how long the source must stay silent, once the writers are done, to count as drained.
	lull = 50 * time.Millisecond
	// leftovers is more than a pipe holds. What comes after that is not the finished writers'.
	leftovers = 2 << 20
)

// Pump copies what is written to Input.
type Pump struct {
	// Input is for the child.
	Input *os.File

	source *os.File
	done   chan struct{}
	// steps is odd while a write is in progress.
	steps  atomic.Uint64
	copied atomic.Int64
	err    atomic.Pointer[error]
}

// Pipe starts a pump that reads from a new pipe.
func Pipe(to io.Writer) (*Pump, error) {
	source, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	return New(source, input, to), nil
}

// New starts a pump on a pair of files, which it takes over. If the writer fails, the source is
// closed, so the child meets a broken pipe.
func New(source, input *os.File, to io.Writer) *Pump {
	p := &Pump{Input: input, source: source, done: make(chan struct{})}
	go p.copy(to)
	return p
}

func (p *Pump) copy(to io.Writer) {
	defer close(p.done)
	defer p.source.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, readErr := p.source.Read(buffer)
		if n > 0 {
			p.steps.Add(1)
			if _, err := to.Write(buffer[:n]); err != nil {
				p.err.Store(&err)
				return
			}
			p.copied.Add(int64(n))
			p.steps.Add(1)
		}
		if readErr != nil {
			return
		}
	}
}

// Finish copies what has been written so far, stops, and returns the writer's error if it had one.
func (p *Pump) Finish() error {
	_ = p.Input.Close()
	limit := p.copied.Load() + leftovers
	for rounds := 0; ; {
		steps := p.steps.Load()
		select {
		case <-p.done:
			if err := p.err.Load(); err != nil {
				return *err
			}
			return nil
		case <-time.After(lull):
		}
		if steps%2 == 0 {
			rounds++
		}
		silent := steps%2 == 0 && steps == p.steps.Load()
		if (silent || rounds > 20) && !unread(p.source) || p.copied.Load() > limit {
			_ = p.source.Close()
		}
	}
}
