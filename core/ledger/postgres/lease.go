package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reaper/reaper/core/ledger"
)

// upSince is the end of the last outage, from which every lease has a full period. $1 is cutOff.
//
// An outage ends when the first client is heard after a restart, or after a silence. Owners renew
// thrice a period, so nobody getting through for half of one means that they died or were cut off.
// One host may well die. If several fell silent, or the asker was cut off too, it was the network.
const upSince = `coalesce((
	SELECT since FROM reaper_uptime
	WHERE server_started = pg_postmaster_start_time() AND (
		SELECT count(DISTINCT host) FROM reaper_runs
		WHERE due > heard AND due < statement_timestamp() + (statement_timestamp() - heard)
			AND lease < 2 * (statement_timestamp() - heard)
	) < CASE WHEN $1::boolean THEN 1 ELSE 2 END
), statement_timestamp())`

// hasLapsed is true of a row whose period, in the column named, ran out while it could be renewed.
func hasLapsed(period string) string {
	return `(expires < statement_timestamp() AND (SELECT ` + upSince + `) + ` + period + ` < statement_timestamp())`
}

// stall is how long an answer may take before the wait counts as an outage.
const stall = time.Second

// beHeard notes that a client has got through, which ends any outage. It must come before a write
// that starts or renews a lease, since that hides the silence.
func (s *store) beHeard(ctx context.Context, conn *pgx.Conn) error {
	cutOff := s.cutOff.Load()
	_, err := conn.Exec(ctx, `
		INSERT INTO reaper_uptime AS old (server_started, since, heard)
		SELECT pg_postmaster_start_time(), `+upSince+`, statement_timestamp()
		WHERE NOT EXISTS (
			SELECT FROM reaper_uptime
			WHERE server_started = pg_postmaster_start_time() AND heard > statement_timestamp() - interval '100 ms')
		ON CONFLICT (one_row) DO UPDATE
		SET server_started = excluded.server_started, since = greatest(old.since, excluded.since), heard = excluded.heard`, cutOff)
	if err == nil && cutOff {
		s.cutOff.Store(false)
	}
	return err
}

func (s *store) Renew(ctx context.Context, id ledger.RunID) error {
	return s.call(ctx, 0, func(ctx context.Context, conn *pgx.Conn) error {
		if err := s.beHeard(ctx, conn); err != nil {
			return err
		}
		renewed, err := conn.Exec(ctx, `UPDATE reaper_runs SET expires = statement_timestamp() + lease WHERE id = $1 AND NOT ended`, storable(id))
		if err != nil || renewed.RowsAffected() > 0 {
			return err
		}
		run, err := s.get(ctx, conn, id, "")
		if err == nil {
			err = checkWritable(run)
		}
		if err != nil {
			return err
		}
		return run.CheckOpen()
	})
}
