package postgres

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reaper/reaper/core/ledger"
)

// keptReceipts is how many of the newest receipts Tidy leaves.
const keptReceipts = 250_000

func (s *store) WriteReceipts(ctx context.Context, receipts []ledger.Receipt) error {
	if len(receipts) == 0 {
		return nil
	}
	var times []time.Time
	var runs, names, ids, bodies []string
	for _, receipt := range receipts {
		body, err := json.Marshal(receipt)
		if err != nil {
			return err
		}
		times, bodies = append(times, receipt.Time), append(bodies, string(body))
		runs, names, ids = append(runs, storable(receipt.Run)), append(names, storable(receipt.Name)), append(ids, storable(receipt.ID))
	}
	return s.exec(ctx, len(receipts), `
		INSERT INTO reaper_receipts (at, run, name, id, body)
		SELECT * FROM unnest($1::timestamptz[], $2::text[], $3::text[], $4::text[], $5::text[]::json[])`, times, runs, names, ids, bodies)
}

func (s *store) Receipts(ctx context.Context, query ledger.ReceiptQuery) ([]ledger.Receipt, error) {
	return collect(ctx, s, pgx.RowTo[ledger.Receipt], `
		SELECT body FROM reaper_receipts WHERE ($1 = '' OR run = $1) AND ($2 = '' OR $2 IN (name, id)) AND at >= $3 ORDER BY seq`,
		storable(query.Run), storable(query.Name), query.Since)
}
