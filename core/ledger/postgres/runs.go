package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/text"
	"github.com/reaper/reaper/sdk"
)

// runColumns are what scanRun reads. $1 is cutOff. Times are moved to the clock of the run's host,
// on which its deadline was set, so that a host with a wrong clock loses nothing by it.
var runColumns = `id, body::text, statement_timestamp() - skew, expires - lease - skew, coalesce(` + hasLapsed("lease") + `, false)`

const forUpdate = " FOR NO KEY UPDATE"

// storable makes text that a column cannot hold into text that equals no id and no listed name.
func storable[T ~string](s T) string {
	const replacement = "\uFFFD"
	if len(s) > ledger.MaxNameSize {
		s = s[:ledger.MaxNameSize] + replacement
	}
	return strings.ReplaceAll(strings.ToValidUTF8(string(s), replacement), "\x00", replacement)
}

func allStorable[T ~string](all []T) []string {
	texts := make([]string, len(all))
	for i, s := range all {
		texts[i] = storable(s)
	}
	return texts
}

func (s *store) scanRun(row pgx.Row, more ...any) (ledger.Run, error) {
	var (
		id      ledger.RunID
		body    []byte
		readAt  time.Time
		renewed *time.Time
		lapsed  bool
	)
	if err := row.Scan(append([]any{&id, &body, &readAt, &renewed, &lapsed}, more...)...); err != nil {
		return ledger.Run{}, err
	}
	run, _ := ledger.Decode(id, body) // The run's Flaw tells of an error.
	if run.ReadAt, run.Lapsed = readAt, lapsed; renewed != nil {
		run.Renewed = renewed.UTC()
	}
	s.local.markUntrusted(*s.ledgerID.Load(), &run)
	return run, nil
}

func (s *store) get(ctx context.Context, conn *pgx.Conn, id ledger.RunID, locking string) (ledger.Run, error) {
	run, err := s.scanRun(conn.QueryRow(ctx, `SELECT `+runColumns+` FROM reaper_runs WHERE id = $2`+locking, s.cutOff.Load(), storable(id)))
	if errors.Is(err, pgx.ErrNoRows) {
		err = fmt.Errorf("run %s %w", text.Printable(string(id)), ledger.ErrNotFound)
	}
	return run, err
}

func checkWritable(run ledger.Run) error {
	if run.Flaw != nil {
		return fmt.Errorf("run %s: %s", text.Printable(string(run.ID)), run.Flaw.Detail)
	}
	return nil
}

// lock returns a run that nobody else can change until the transaction ends.
func (s *store) lock(ctx context.Context, tx pgx.Tx, id ledger.RunID) (ledger.Run, error) {
	run, err := s.get(ctx, tx.Conn(), id, forUpdate)
	if err != nil {
		return run, err
	}
	return run, checkWritable(run)
}

// save writes a run's body, and the columns that follow from it.
func save(ctx context.Context, tx pgx.Tx, run ledger.Run) error {
	run.Renewed = time.Time{} // Only the database's own columns say that.
	body, err := ledger.Encode(run)
	if err != nil {
		return err
	}
	var selects []sdk.Kind
	for _, record := range run.Records {
		for _, selector := range record.Selectors {
			if !slices.Contains(selects, selector.Kind) {
				selects = append(selects, selector.Kind)
			}
		}
	}
	var deadline *time.Time
	if !run.Deadline.IsZero() {
		deadline = &run.Deadline
	}
	_, err = tx.Exec(ctx, `
		UPDATE reaper_runs SET body = $2::text::json, host = $3, parent = nullif($4, ''), watchdog = nullif($5, ''),
			selects = nullif($6::text[], '{}'), ended = $7, deadline = $8::timestamptz + skew, lease = nullif($9::interval, '0'),
			expires = coalesce(expires - lease, statement_timestamp()) + nullif($9::interval, '0')
		WHERE id = $1`,
		run.ID, string(body), storable(run.Host), storable(run.Parent), storable(run.Watchdog),
		allStorable(selects), run.Ended != nil, deadline, max(run.Lease, 0))
	return err
}

func (s *store) Create(ctx context.Context, run ledger.Run) error {
	if !isPlain(string(run.ID)) {
		return fmt.Errorf("%q cannot be a run's id", run.ID)
	}
	return s.call(ctx, 0, func(ctx context.Context, conn *pgx.Conn) error {
		if err := s.beHeard(ctx, conn); err != nil {
			return err
		}
		return pgx.BeginTxFunc(ctx, conn, transaction, func(tx pgx.Tx) error {
			// Under a second, skew cannot be told from latency.
			inserted, err := tx.Exec(ctx, `
				INSERT INTO reaper_runs (id, body, host, skew) VALUES ($1, 'null', '', make_interval(secs => trunc(extract(epoch FROM now() - $2))))
				ON CONFLICT DO NOTHING`, run.ID, s.now())
			if err != nil {
				return err
			}
			if inserted.RowsAffected() == 0 {
				return fmt.Errorf("run %s exists already", run.ID)
			}
			if err := save(ctx, tx, run); err != nil {
				return err
			}
			return s.local.vouch(*s.ledgerID.Load(), run.ID, run.Records...)
		})
	})
}

func (s *store) Get(ctx context.Context, id ledger.RunID) (run ledger.Run, err error) {
	err = s.call(ctx, 0, func(ctx context.Context, conn *pgx.Conn) error {
		run, err = s.get(ctx, conn, id, "")
		return err
	})
	return run, err
}

func (s *store) Runs(ctx context.Context, query ledger.Query) ([]ledger.Run, error) {
	where, args := selection(query)
	read := func() ([]ledger.Run, error) {
		scan := func(row pgx.CollectableRow) (ledger.Run, error) { return s.scanRun(row) }
		return collect(ctx, s, scan, `SELECT `+runColumns+` FROM reaper_runs WHERE `+where, append([]any{s.cutOff.Load()}, args...)...)
	}
	asked := time.Now()
	runs, err := read()
	// A server that was frozen answers in the end, but no owner could renew meanwhile.
	if time.Since(asked) > stall && !s.cutOff.Swap(true) && slices.ContainsFunc(runs, func(run ledger.Run) bool { return run.Lapsed }) {
		runs, err = read()
	}
	slices.SortFunc(runs, func(a, b ledger.Run) int { return strings.Compare(string(a.ID), string(b.ID)) })
	return runs, err
}

func selection(query ledger.Query) (where string, args []any) {
	switch {
	case query.ID != "":
		return `id = $2`, []any{storable(query.ID)}
	case query.Watchdog != "":
		return `watchdog = $2`, []any{storable(query.Watchdog)}
	case query.DescendantsOf != nil:
		return `id = ANY(ARRAY(
			WITH RECURSIVE family AS (
				SELECT id FROM reaper_runs WHERE parent = ANY($2)
				UNION SELECT child.id FROM reaper_runs child JOIN family ON child.parent = family.id)
			SELECT id FROM family))`, []any{allStorable(query.DescendantsOf)}
	case query.DueOn != "":
		return `host = $2 OR due <= statement_timestamp()`, []any{storable(query.DueOn)}
	}
	return `true`, nil
}

func (s *store) Update(ctx context.Context, id ledger.RunID, change func(*ledger.Run) error) (run ledger.Run, err error) {
	err = s.transact(ctx, 0, func(ctx context.Context, tx pgx.Tx) error {
		if run, err = s.lock(ctx, tx, id); err != nil {
			return err
		}
		before := slices.Clone(run.Records)
		if err := change(&run); err != nil {
			return err
		}
		if err := checkDone(ctx, tx, id, before, run.Records); err != nil {
			return err
		}
		return save(ctx, tx, run)
	})
	return run, err
}

func (s *store) Forget(ctx context.Context, run ledger.Run) error {
	err := s.transact(ctx, 0, func(ctx context.Context, tx pgx.Tx) error {
		now, err := s.get(ctx, tx.Conn(), run.ID, " FOR UPDATE")
		if err != nil {
			return err
		}
		if now.Flaw == nil {
			if len(now.Records) > len(run.Records) {
				return fmt.Errorf("run %s %w", run.ID, ledger.ErrChanged)
			}
			if err := checkDone(ctx, tx, run.ID, now.Records, nil); err != nil {
				return err
			}
		}
		_, err = tx.Exec(ctx, `DELETE FROM reaper_runs WHERE id = $1`, run.ID)
		return err
	})
	if err != nil && !errors.Is(err, ledger.ErrNotFound) {
		return err
	}
	s.local.forget(*s.ledgerID.Load(), run.ID)
	return nil
}
