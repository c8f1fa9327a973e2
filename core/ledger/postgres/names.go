package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

func columnsOf(entries []ledger.Entry) (kinds, names, marks []string) {
	for _, entry := range entries {
		kinds, names, marks = append(kinds, storable(entry.Kind)), append(names, storable(entry.Name)), append(marks, string(entry.Mark))
	}
	return kinds, names, marks
}

// replacements is [ledger.Mark.Replaces] as data: each "NEW OLD" for which it holds.
var replacements = func() (pairs []string) {
	marks := []ledger.Mark{ledger.Tracked, ledger.Adopted, ledger.Inherited, ledger.Disowned}
	for _, mark := range marks {
		for _, old := range marks {
			if mark.Replaces(old) {
				pairs = append(pairs, string(mark+" "+old))
			}
		}
	}
	return pairs
}()

func (s *store) Add(ctx context.Context, id ledger.RunID, record ledger.Record, entries []ledger.Entry) error {
	return s.add(ctx, id, record, entries, (*ledger.Run).Merge)
}

func (s *store) Amend(ctx context.Context, id ledger.RunID, record ledger.Record, entries []ledger.Entry) error {
	return s.add(ctx, id, record, entries, (*ledger.Run).Reopen)
}

func (s *store) add(ctx context.Context, id ledger.RunID, record ledger.Record, entries []ledger.Entry, merge func(*ledger.Run, ledger.Record) (ledger.Record, bool, error)) error {
	if err := ledger.CheckEntries(record, entries); err != nil {
		return err
	}
	return s.transact(ctx, len(entries), func(ctx context.Context, tx pgx.Tx) error {
		run, err := s.lock(ctx, tx, id)
		if err != nil {
			return err
		}
		stored, changed, err := merge(&run, record)
		if err == nil && changed {
			err = save(ctx, tx, run)
		}
		// A hand-over passes on a record that it read here, which proves nothing about it.
		if err == nil && !record.Untrusted {
			err = s.local.vouch(*s.ledgerID.Load(), id, record)
		}
		if err != nil || len(entries) == 0 {
			return err
		}
		return s.insert(ctx, tx, id, stored, entries)
	})
}

func (s *store) insert(ctx context.Context, tx pgx.Tx, id ledger.RunID, record ledger.Record, entries []ledger.Entry) error {
	kinds, names, marks := columnsOf(ledger.Distinct(entries))
	var added int
	err := tx.QueryRow(ctx, `
		WITH inserted AS (
			INSERT INTO reaper_names AS old (run, record, kind, name, mark)
			SELECT $1, $2, * FROM unnest($3::text[], $4::text[], $5::text[])
			ON CONFLICT (run, record, kind, name) DO UPDATE SET mark = excluded.mark WHERE excluded.mark || ' ' || old.mark = ANY($6))
		UPDATE reaper_runs SET added = added + cardinality($4) WHERE id = $1 RETURNING added`,
		id, record.Index, kinds, names, marks, replacements).Scan(&added)
	if err != nil || added <= s.maxListNames {
		return err
	}
	var longest int
	err = tx.QueryRow(ctx, `
		UPDATE reaper_runs SET added = (
			SELECT max(names) FROM (SELECT count(*) AS names FROM reaper_names WHERE run = $1 GROUP BY record, kind) AS lists)
		WHERE id = $1 RETURNING added`, id).Scan(&longest)
	if err == nil && longest > s.maxListNames {
		err = fmt.Errorf("run %s: %w", id, ledger.ErrListSize)
	}
	return err
}

func (s *store) Drop(ctx context.Context, run ledger.Run, record ledger.Record, entries []ledger.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	kinds, names, _ := columnsOf(entries)
	// The run is locked first, as in every write, or two writers of the same names could deadlock.
	return s.exec(ctx, len(entries), `
		DELETE FROM reaper_names
		WHERE run = (SELECT id FROM reaper_runs WHERE id = $1`+forUpdate+`) AND record = $2
			AND name = ANY($4) AND (kind, name) IN (SELECT * FROM unnest($3::text[], $4::text[]))`,
		storable(run.ID), record.Index, kinds, names)
}

const selectEntries = `SELECT kind, name, mark FROM reaper_names WHERE run = $1 AND record = $2`

func (s *store) Entries(ctx context.Context, run ledger.Run, record ledger.Record) ([]ledger.Entry, error) {
	return collect(ctx, s, pgx.RowToStructByName[ledger.Entry], selectEntries+` ORDER BY seq`, storable(run.ID), record.Index)
}

func checkDone(ctx context.Context, tx pgx.Tx, id ledger.RunID, before, after []ledger.Record) error {
	return ledger.CheckDone(before, after, func(record ledger.Record) ([]ledger.Entry, error) {
		rows, _ := tx.Query(ctx, selectEntries, storable(id), record.Index) // The rows carry the error.
		return pgx.CollectRows(rows, pgx.RowToStructByName[ledger.Entry])
	})
}

func (s *store) Lookup(ctx context.Context, run ledger.Run, record ledger.Record, kind sdk.Kind, names []string) ([]ledger.Entry, error) {
	return collect(ctx, s, pgx.RowToStructByName[ledger.Entry], selectEntries+` AND kind = $3 AND name = ANY($4)`,
		storable(run.ID), record.Index, storable(kind), allStorable(names))
}

func (s *store) Covers(ctx context.Context, query ledger.CoverQuery) ([]ledger.Cover, error) {
	scan := func(row pgx.CollectableRow) ([]ledger.Cover, error) {
		var found map[int][]ledger.Entry
		var selects bool
		run, err := s.scanRun(row, &found, &selects)
		covers := coversIn(run, found, query)
		if cover, ok := run.SelectorsInDoubt(query.Kind, selects); ok {
			covers = append(covers, cover)
		}
		return covers, err
	}
	covers, err := collect(ctx, s, scan, `
		WITH by_record AS (
			SELECT run, record, json_agg(json_build_object('kind', kind, 'name', name, 'mark', mark)) AS entries
			FROM reaper_names WHERE kind = $2 AND name = ANY($3) AND run <> $4 GROUP BY run, record
		), by_run AS (
			SELECT run, json_object_agg(record, entries) AS found FROM by_record GROUP BY run)
		SELECT `+runColumns+`, found, coalesce($2 = ANY(selects), false) FROM reaper_runs LEFT JOIN by_run ON run = id
		WHERE id <> $4 AND id = ANY(ARRAY(
			SELECT run FROM by_run UNION ALL SELECT id FROM reaper_runs WHERE selects IS NOT NULL AND $2 = ANY(selects)))`,
		s.cutOff.Load(), storable(query.Kind), allStorable(query.Names), storable(query.Except))
	return slices.Concat(covers...), err
}

// coversIn takes the entries that were found in a run, by the index of their record.
func coversIn(run ledger.Run, found map[int][]ledger.Entry, query ledger.CoverQuery) (covers []ledger.Cover) {
	records := run.Records
	if run.Flaw != nil {
		// With no backend, these protect their names everywhere.
		for index := range found {
			records = append(records, ledger.Record{Index: index, Kinds: []sdk.Kind{query.Kind}, Untrusted: true})
		}
	}
	for _, record := range records {
		entries := found[record.Index]
		lists := slices.ContainsFunc(entries, func(e ledger.Entry) bool { return e.Mark != ledger.Disowned })
		selects := slices.ContainsFunc(record.Selectors, func(s ledger.Selector) bool { return s.Kind == query.Kind })
		if (lists || selects) && query.Place.SamePlace(record) {
			covers = append(covers, ledger.Cover{Run: run, Record: record, Entries: entries})
		}
	}
	return covers
}
