package main

import (
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
)

const redrawEvery = 100 * time.Millisecond

// progress keeps a count of removals on one line of a terminal.
type progress struct {
	mu           sync.Mutex
	gone, failed int
	drawn        time.Time
	width        int
}

// start returns nil unless standard error is a terminal.
func (p *progress) start() func(core.ResourceResult) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return nil
	}
	return func(result core.ResourceResult) {
		p.mu.Lock()
		defer p.mu.Unlock()
		switch result.Outcome {
		case ledger.Removed, ledger.AlreadyGone:
			p.gone++
		case ledger.Failed:
			p.failed++
		default:
			return
		}
		if time.Since(p.drawn) >= redrawEvery {
			p.width, _ = fmt.Fprintf(os.Stderr, "\rreaping: %d gone, %d failed", p.gone, p.failed)
			p.drawn = time.Now()
		}
	}
}

func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.width > 0 {
		fmt.Fprintf(os.Stderr, "\r%*s\r", p.width, "")
		p.width = 0
	}
}
