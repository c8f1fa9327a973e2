package postgres

import (
	"context"
	"embed"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
)

// migrations are applied in the order of their names. One that is released never changes.
//
//go:embed migrations/*.sql
var migrations embed.FS

// The keys of the advisory locks. They are "reaper" in ASCII, and a number.
const (
	migrationLock int64 = 0x726561706572_0001
	claimLock     int64 = 0x726561706572_0002
)

const undefinedTable = "42P01"

// migrate brings the schema up to date, and returns the ledger's id. A current schema is only read.
func migrate(ctx context.Context, conn *pgx.Conn) (id string, err error) {
	files, err := fs.Glob(migrations, "migrations/*.sql")
	if err != nil {
		return "", err
	}
	version := 0
	read := func() error {
		if err := conn.QueryRow(ctx, `SELECT version, id::text FROM reaper_schema`).Scan(&version, &id); err != nil {
			return err
		}
		if version > len(files) {
			return fmt.Errorf("the ledger's schema %d is newer than this reaper's %d; upgrade reaper", version, len(files))
		}
		return nil
	}
	if err := read(); version >= len(files) || err != nil && sqlState(err) != undefinedTable {
		return id, err
	}
	err = pgx.BeginTxFunc(ctx, conn, transaction, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1)`, migrationLock); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `CREATE TABLE IF NOT EXISTS reaper_schema AS SELECT 0 AS version, gen_random_uuid() AS id`); err != nil {
			return err
		}
		if err := read(); err != nil {
			return err
		}
		for _, file := range files[version:] {
			sql, err := migrations.ReadFile(file)
			if err == nil {
				_, err = tx.Exec(ctx, string(sql))
			}
			if err != nil {
				return err
			}
		}
		_, err := tx.Exec(ctx, `UPDATE reaper_schema SET version = $1`, len(files))
		return err
	})
	return id, err
}
