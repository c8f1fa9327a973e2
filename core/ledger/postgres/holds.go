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

// announcement is the removal that a hold publishes.
type announcement struct {
	ledger.Removal
	// GivenUp marks a hold that nobody renews, and that says nothing once it has lapsed.
	GivenUp bool `json:"givenUp,omitempty"`
}

// writeHold writes the whole row at a renewal too, since Tidy deletes that of a process that is cut off.
func (s *store) writeHold(ctx context.Context, token string, period time.Duration, a *announcement) error {
	return s.exec(ctx, 0, `
		INSERT INTO reaper_holds (token, period, expires, removal) VALUES ($1, $2, statement_timestamp() + $2, $3)
		ON CONFLICT (token) DO UPDATE SET expires = excluded.expires`, token, period, a)
}

// hold publishes a, unless that is nil.
func (s *store) hold(ctx context.Context, a *announcement) (*hold, error) {
	token := rand.Text()
	write := func(ctx context.Context) error { return s.writeHold(ctx, token, s.claimPeriod, a) }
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
	held, err := s.hold(ctx, &announcement{Removal: removal})
	if err != nil {
		return nil, err
	}
	return held.release, nil
}

func (s *store) Abandon(ctx context.Context, removal ledger.Removal, period time.Duration) error {
	return s.writeHold(ctx, rand.Text(), period, &announcement{Removal: removal, GivenUp: true})
}

func (s *store) Removals(ctx context.Context) (removals []ledger.Removal, err error) {
	type holdRow struct {
		Body   []byte
		Lapsed bool
	}
	rows, err := collect(ctx, s, pgx.RowToStructByPos[holdRow],
		`SELECT removal::text, `+hasLapsed("period")+` FROM reaper_holds WHERE removal IS NOT NULL`, s.cutOff.Load())
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		var a announcement
		if err := json.Unmarshal(row.Body, &a); err != nil {
			return nil, err
		}
		if a.Abandoned = a.GivenUp || row.Lapsed; !a.GivenUp || !row.Lapsed {
			removals = append(removals, a.Removal)
		}
	}
	return removals, nil
}
