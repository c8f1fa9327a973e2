package main

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
)

const (
	// quickReap is the time for which a reap goes without a word.
	quickReap   = 2 * time.Second
	redrawEvery = 200 * time.Millisecond
)

// progress keeps the state of a slow reap on one line of a terminal.
type progress struct {
	mu           sync.Mutex
	gone, failed int
	redraw       *time.Timer
	width        int
}

// start begins the wait for a reap, if standard error is a terminal.
func (p *progress) start() {
	if !isTerminal(os.Stderr) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	began := time.Now()
	p.gone, p.failed = 0, 0
	p.redraw = time.AfterFunc(quickReap, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.redraw != nil {
			width, _ := fmt.Fprintf(os.Stderr, "\rreaper: reaping for %s: %d gone, %d failed", time.Since(began).Truncate(time.Second), p.gone, p.failed)
			p.width = max(p.width, width)
			p.redraw.Reset(redrawEvery)
		}
	})
}

func (p *progress) count(result core.ResourceResult) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if result.Outcome == ledger.Failed {
		p.failed++
	} else {
		p.gone++
	}
}

func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.width > 0 {
		fmt.Fprintf(os.Stderr, "\r%*s\r", p.width, "")
	}
	p.redraw, p.width = nil, 0
}
