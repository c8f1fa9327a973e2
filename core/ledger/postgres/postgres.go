// Package postgres keeps the ledger in PostgreSQL, so that it outlives the machines that write to it:
//
//	engine, err := core.Open(ctx, core.Options{Ledger: url, OpenLedger: postgres.Open})
//
// Programs that do not import it link no database driver.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/sleep"
	"github.com/reaper/reaper/sdk"
)

const (
	// patience bounds a call, with patiencePerRow more for each row that it writes.
	patience       = 30 * time.Second
	patiencePerRow = time.Millisecond

	tooManyConnections = "53300"
)

// A client that stops in mid-transaction must not keep its locks, or its run could never be ended.
var transaction = pgx.TxOptions{BeginQuery: `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s'`}

type store struct {
	pool *pgxpool.Pool
	// address names the database in errors.
	address      string
	claimPeriod  time.Duration
	local        localFiles
	now          func() time.Time
	maxListNames int

	// ledgerID is set once the schema is known to be current.
	ledgerID atomic.Pointer[string]
	// cutOff means that a call has failed to get through, and the database is yet to be told.
	cutOff atomic.Bool
	// claims holds the *hold of each claim that is not released.
	claims sync.Map
}

var _ ledger.Opener = Open

// Open is a [ledger.Opener] for postgres:// URLs. It connects, and migrates the schema, at the
// first call that needs to, so it succeeds during an outage. No error holds the password.
func Open(ctx context.Context, url, cacheDir string) (ledger.Store, error) {
	config, claimPeriod, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, err
	}
	server := config.ConnConfig
	return &store{
		pool: pool, address: net.JoinHostPort(server.Host, strconv.Itoa(int(server.Port))) + "/" + server.Database,
		claimPeriod: claimPeriod, local: localFiles(cacheDir), now: time.Now, maxListNames: ledger.MaxListNames,
	}, nil
}

func (*store) Shared() bool { return true }

// Close releases the claims of a sweep that was cut short, so that the next need not wait.
func (s *store) Close() error {
	for claim := range s.claims.Range {
		claim.(*hold).release()
	}
	s.pool.Close()
	return nil
}

// call runs use on a connection to a current schema.
func (s *store) call(ctx context.Context, rows int, use func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience+time.Duration(rows)*patiencePerRow)
	defer cancel()
	conn, err := s.acquire(ctx)
	if err != nil {
		return s.explain(err)
	}
	defer conn.Release()
	if s.ledgerID.Load() == nil {
		id, err := migrate(ctx, conn.Conn())
		if err != nil {
			return s.explain(err)
		}
		s.ledgerID.Store(&id)
	}
	return s.explain(use(ctx, conn.Conn()))
}

func (s *store) transact(ctx context.Context, rows int, use func(context.Context, pgx.Tx) error) error {
	return s.call(ctx, rows, func(ctx context.Context, conn *pgx.Conn) error {
		return pgx.BeginTxFunc(ctx, conn, transaction, func(tx pgx.Tx) error { return use(ctx, tx) })
	})
}

func (s *store) exec(ctx context.Context, rows int, sql string, args ...any) error {
	return s.call(ctx, rows, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql, args...)
		return err
	})
}

func collect[T any](ctx context.Context, s *store, scan pgx.RowToFunc[T], sql string, args ...any) (found []T, err error) {
	err = s.call(ctx, 0, func(ctx context.Context, conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, sql, args...) // The rows carry the error.
		found, err = pgx.CollectRows(rows, scan)
		return err
	})
	return found, err
}

// acquire waits for a turn when a fleet has filled the server's connections for a moment.
func (s *store) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		conn, err := s.pool.Acquire(ctx)
		if sqlState(err) != tooManyConnections {
			return conn, err
		}
		if sleep.For(ctx, pause) != nil {
			return nil, err
		}
	}
}

// explain names the database in its errors, and marks those of an outage as transient.
func (s *store) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case isOutage(err):
		s.cutOff.Store(true)
		return sdk.Retry(fmt.Errorf("cannot reach the ledger at %s: %w", s.address, lastAttempt{err}), 0)
	case sqlState(err) != "":
		return fmt.Errorf("the ledger at %s: %w", s.address, lastAttempt{err})
	}
	return err
}

func isOutage(err error) bool {
	if state := sqlState(err); state != "" {
		// The classes for a broken connection, a lack of resources and a shutdown.
		return state[:2] == "08" || state[:2] == "53" || state[:2] == "57"
	}
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	_, onWire := errors.AsType[*net.OpError](err)
	broken := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed)
	return !errors.Is(err, context.Canceled) && (connecting || onWire || broken || errors.Is(err, context.DeadlineExceeded))
}

func sqlState(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && len(refusal.Code) == 5 {
		return refusal.Code
	}
	return ""
}

// lastAttempt shortens an error that has a line for each address, with TLS and without.
type lastAttempt struct{ error }

func (e lastAttempt) Unwrap() error { return e.error }

func (e lastAttempt) Error() string {
	if refusal, ok := errors.AsType[*pgconn.PgError](e.error); ok {
		return refusal.Error()
	}
	lines := e.error.Error()
	return strings.TrimSpace(lines[strings.LastIndexByte(lines, '\n')+1:])
}
