package story

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/reaper/reaper/core"
)

// lateness allows for a receipt that is written some time after it is dated, or by another clock.
const lateness = time.Minute

// Feed gives each receipt once.
type Feed struct {
	engine *core.Engine
	query  core.ReceiptQuery
	given  map[core.Receipt]bool
}

// NewFeed returns a feed of the receipts that match.
func NewFeed(engine *core.Engine, query core.ReceiptQuery) *Feed {
	return &Feed{engine, query, map[core.Receipt]bool{}}
}

// Next returns the receipts that are new since the last call.
func (f *Feed) Next(ctx context.Context) ([]core.Receipt, error) {
	next := time.Now().Add(-lateness)
	receipts, err := f.engine.Receipts(ctx, f.query)
	if err != nil {
		return nil, err
	}
	receipts = slices.DeleteFunc(receipts, func(r core.Receipt) bool { return f.given[identity(r)] })
	if next.After(f.query.Since) {
		f.query.Since = next
	}
	maps.DeleteFunc(f.given, func(r core.Receipt, _ bool) bool { return r.Time.Before(next) })
	for _, r := range receipts {
		if !r.Time.Before(next) {
			f.given[identity(r)] = true
		}
	}
	return receipts, nil
}

// identity leaves out the pointers, which differ between two readings.
func identity(r core.Receipt) core.Receipt {
	r.Time, r.Tree = r.Time.UTC(), nil
	return r
}
