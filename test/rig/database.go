package rig

import (
	"context"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
)

// Database is one database, reached as the superuser. Its methods fail the test on an error; goroutines of a test
// should use Pool.
type Database struct {
	Server *Postgres
	Name   string
	URL    string
	Pool   *pgxpool.Pool

	t T
}

// NewDatabase creates an empty database. Clauses such as "ENCODING 'LATIN1'" are added to CREATE DATABASE.
func (pg *Postgres) NewDatabase(t T, clauses ...string) *Database {
	t.Helper()
	name := UniqueName("db")
	admin := pg.Database(t, "postgres")
	admin.Exec("CREATE DATABASE " + name + " TEMPLATE template0 " + strings.Join(clauses, " "))
	admin.Pool.Reset()
	t.Cleanup(func() {
		// Slots are few, so a shared server needs them back. A private one may be down by now.
		if pg.t != t {
			Eventually(t, "the test's slots are dropped", func() bool {
				_, err := admin.Pool.Exec(context.Background(), `
					SELECT CASE WHEN active THEN pg_terminate_backend(active_pid) END, pg_drop_replication_slot(slot_name)
					FROM pg_replication_slots WHERE database = $1`, name)
				return err == nil || !pg.Process.Running()
			})
		}
	})
	return pg.Database(t, name)
}

// Database connects to a database that exists, for example on a standby. The pool survives a restart of the server.
func (pg *Postgres) Database(t T, name string) *Database {
	t.Helper()
	config, err := pgxpool.ParseConfig(pg.URL(name) + "&pool_max_conns=32&client_encoding=UTF8&application_name=rig")
	require.NoError(t, err)
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return true }
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	require.NoError(t, err)
	// Close waits for borrowed connections, which a failed test may never give back.
	t.Cleanup(func() { go pool.Close() })
	return &Database{Server: pg, Name: name, URL: pg.URL(name), Pool: pool, t: t}
}

// Exec runs a statement. Without arguments it may be several, which then form one transaction.
func (db *Database) Exec(sql string, args ...any) {
	db.t.Helper()
	_, err := db.Pool.Exec(context.Background(), sql, args...)
	require.NoError(db.t, err, "%.500s", sql)
}

// Begin opens a transaction, which is rolled back when the test ends.
func (db *Database) Begin() pgx.Tx {
	db.t.Helper()
	tx, err := db.Pool.Begin(context.Background())
	require.NoError(db.t, err)
	db.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

// Value returns the one value that a query gives.
func Value[V any](db *Database, sql string, args ...any) V {
	db.t.Helper()
	var value V
	require.NoError(db.t, db.Pool.QueryRow(context.Background(), sql, args...).Scan(&value), "%.500s", sql)
	return value
}

// Values returns the one column that a query gives.
func Values[V any](db *Database, sql string, args ...any) []V {
	db.t.Helper()
	rows, err := db.Pool.Query(context.Background(), sql, args...)
	require.NoError(db.t, err, "%.500s", sql)
	values, err := pgx.CollectRows(rows, pgx.RowTo[V])
	require.NoError(db.t, err, "%.500s", sql)
	return values
}

// CurrentLSN returns the end of the flushed WAL, which covers every synchronous commit so far.
func (db *Database) CurrentLSN() pglogrepl.LSN {
	db.t.Helper()
	return Value[pglogrepl.LSN](db, "SELECT pg_current_wal_flush_lsn()::text")
}

// ConfirmedLSN returns a slot's confirmed position, or zero if it has none.
func (db *Database) ConfirmedLSN(slot string) pglogrepl.LSN {
	db.t.Helper()
	return Value[pglogrepl.LSN](db,
		"SELECT coalesce((SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = $1), '0/0')::text", slot)
}

// Walsender returns the id of the server process that streams from a slot, or zero if none does.
func (db *Database) Walsender(slot string) int {
	db.t.Helper()
	return Value[int](db, `
		SELECT coalesce(max(pid), 0) FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid
		WHERE slot_name = $1 AND state IN ('catchup', 'streaming')`, slot)
}
