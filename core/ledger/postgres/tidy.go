package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/reaper/reaper/core/ledger"
)

// Tidy also ends an outage after which no owner has come back.
func (s *store) Tidy(ctx context.Context) {
	if s.call(ctx, 0, s.beHeard) != nil {
		return
	}
	// What fails is tried again after the next sweep.
	_ = s.exec(ctx, 0, `DELETE FROM reaper_holds WHERE `+hasLapsed("period"), s.cutOff.Load())
	_ = s.exec(ctx, 0, `DELETE FROM reaper_receipts WHERE seq <= (SELECT max(seq) FROM reaper_receipts) - $1`, keptReceipts)

	ledgerID := *s.ledgerID.Load()
	if known := s.local.settledRuns(ledgerID); len(known) > 0 {
		forgotten, _ := collect(ctx, s, pgx.RowTo[ledger.RunID],
			`SELECT known FROM unnest($1::text[]) AS known WHERE NOT EXISTS (SELECT FROM reaper_runs WHERE id = known)`, known)
		for _, id := range forgotten {
			s.local.forget(ledgerID, id)
		}
	}
	s.local.removeStrayLocks()
}
