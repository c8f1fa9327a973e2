package postgres

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reaper/reaper/core/ledger"
)

// releasePatience is short, because a hold that is not released lapses anyway.
const releasePatience = 5 * time.Second

// hold is a row that lapses unless this process keeps renewing it.
type hold struct {
	token   string
	release func()
}

// hold announces removal, unless that is nil.
func (s *store) hold(ctx context.Context, removal *ledger.Removal) (*hold, error) {
	token := rand.Text()
	// A renewal writes the whole row, which Tidy may have deleted while this process was cut off.
	write := func(ctx context.Context) error {
		return s.exec(ctx, 0, `
			INSERT INTO reaper_holds (token, period, expires, removal) VALUES ($1, $2, statement_timestamp() + $2, $3)
			ON CONFLICT (token) DO UPDATE SET expires = excluded.expires`, token, s.claimPeriod, removal)
	}
	if err := write(ctx); err != nil {
		return nil, err
	}
	briefly := func(call func(context.Context) error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releasePatience)
		defer cancel()
		_ = call(ctx) // The next renewal tries again, or the hold lapses.
	}
	released := make(chan struct{})
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for {
			select {
			case <-released:
				return
			case <-time.After(s.claimPeriod / 3):
				briefly(write)
			}
		}
	})
	return &hold{token: token, release: sync.OnceFunc(func() {
		close(released)
		renewing.Wait()
		briefly(func(ctx context.Context) error {
			return s.exec(ctx, 0, `DELETE FROM reaper_holds WHERE token = $1`, token)
		})
	})}, nil
}

func (s *store) Claim(ctx context.Context, ids []ledger.RunID) (claimed []ledger.RunID, release func(), err error) {
	claim, err := s.hold(ctx, nil)
	if err != nil {
		return nil, nil, err
	}
	s.claims.Store(claim, nil)
	release = func() {
		claim.release()
		s.claims.Delete(claim)
	}
	err = s.transact(ctx, len(ids), func(ctx context.Context, tx pgx.Tx) error {
		// Claims take turns, so that each sees the holds of all before it.
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1)`, claimLock); err != nil {
			return err
		}
		rows, _ := tx.Query(ctx, `
			UPDATE reaper_runs SET claim = $2 WHERE id = ANY(ARRAY(
				SELECT id FROM reaper_runs
				WHERE id = ANY($3) AND (claim IS NULL OR claim NOT IN (SELECT token FROM reaper_holds WHERE NOT `+hasLapsed("period")+`))
				`+forUpdate+` SKIP LOCKED))
			RETURNING id`, s.cutOff.Load(), claim.token, allStorable(ids))
		claimed, err = pgx.CollectRows(rows, pgx.RowTo[ledger.RunID])
		return err
	})
	if err != nil {
		release()
		return nil, nil, err
	}
	return claimed, release, nil
}

func (s *store) Announce(ctx context.Context, removal ledger.Removal) (func(), error) {
	announcement, err := s.hold(ctx, &removal)
	if err != nil {
		return nil, err
	}
	return announcement.release, nil
}

func (s *store) Removals(ctx context.Context) ([]ledger.Removal, error) {
	scan := func(row pgx.CollectableRow) (removal ledger.Removal, err error) {
		var body []byte
		if err := row.Scan(&body, &removal.Abandoned); err != nil {
			return removal, err
		}
		err = json.Unmarshal(body, &removal)
		return removal, err
	}
	return collect(ctx, s, scan, `SELECT removal::text, `+hasLapsed("period")+` FROM reaper_holds WHERE removal IS NOT NULL`, s.cutOff.Load())
}
