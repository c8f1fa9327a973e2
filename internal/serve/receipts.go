package serve

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/story"
)

// receiptCounter counts the removals of every remover on the ledger, watchdogs included. It reads the
// receipts only when it is scraped.
type receiptCounter struct {
	*prometheus.CounterVec
	mu   sync.Mutex
	feed *story.Feed
}

func newReceiptCounter(engine *core.Engine) *receiptCounter {
	return &receiptCounter{
		feed: story.NewFeed(engine, core.ReceiptQuery{Since: time.Now()}),
		CounterVec: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "reaper_ledger_removals_total", Help: "Resources and processes that any watchdog, run or sweeper of this ledger has removed.",
		}, []string{"backend", "kind", "reason"}),
	}
}

func (c *receiptCounter) Collect(metrics chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	receipts, _ := c.feed.Next(ctx) // The next scrape catches up, and /healthz tells of the ledger.
	for _, r := range receipts {
		for _, item := range story.ItemsOf(r) {
			if item.Outcome == ledger.Removed {
				c.WithLabelValues(r.Backend, string(item.Kind), string(r.Reason)).Inc()
			}
		}
	}
	c.CounterVec.Collect(metrics)
}
