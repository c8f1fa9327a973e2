package serve

import (
	"fmt"
	"net/http"
	"sync"
	"time"
)

// longestSweep is how long a sweep may take before the server counts as stuck.
const longestSweep = 15 * time.Minute

// health is whether sweeps get through the ledger. A record that cannot be reaped is no ill health:
// a restart would not help it.
type health struct {
	patience time.Duration

	mu      sync.Mutex
	noted   time.Time
	failure error
}

func newHealth(every time.Duration) *health {
	return &health{patience: every + longestSweep, noted: time.Now()}
}

func (h *health) note(failure error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.noted, h.failure = time.Now(), failure
}

func (h *health) check() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if silence := time.Since(h.noted); silence > h.patience {
		return fmt.Errorf("no sweep has ended for %s", silence.Round(time.Second))
	}
	return h.failure
}

func (h *health) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if err := h.check(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
