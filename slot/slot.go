package slot

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
)

// Slot is a replication slot as the catalog shows it.
type Slot struct {
	Database  string // empty for a physical slot
	Plugin    string
	HolderPID int32 // 0 while inactive
	Confirmed pglogrepl.LSN
	// Invalidated is the reason why the server has given the slot up, if it has.
	Invalidated string
}

// Find returns nil if there is no such slot in the cluster.
func Find(ctx context.Context, db Querier, name string) (*Slot, error) {
	var s Slot
	err := db.QueryRow(ctx, `
		SELECT coalesce(database, ''), coalesce(plugin, ''), coalesce(active_pid, 0), coalesce(confirmed_flush_lsn, '0/0')::text,
		       coalesce(to_jsonb(s) ->> 'invalidation_reason', CASE WHEN wal_status = 'lost' THEN 'wal_removed' END, '')
		FROM pg_replication_slots AS s WHERE slot_name = $1`, name,
	).Scan(&s.Database, &s.Plugin, &s.HolderPID, &s.Confirmed, &s.Invalidated)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("look up slot %q: %w", name, err)
	}
	return &s, nil
}

// Drop removes an inactive slot.
func Drop(ctx context.Context, db Querier, name string) error {
	if _, err := db.Exec(ctx, `SELECT pg_drop_replication_slot($1)`, name); err != nil {
		return fmt.Errorf("drop slot %q: %w", name, err)
	}
	return nil
}

// CreateOptions choose the kind of slot.
type CreateOptions struct {
	Failover  bool // has no effect before PostgreSQL 17
	Temporary bool
}

// Create makes a slot and returns where its stream starts. The connection is left in a read-only transaction that
// sees exactly what committed before that position; end it with EndSnapshot.
//
// The server first waits for open transactions. After a while it gives up with SQLSTATE 55P03, so that a relay
// that was killed leaves nothing waiting.
func (c *Connection) Create(ctx context.Context, name string, options CreateOptions) (pglogrepl.LSN, error) {
	const begin = "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ; SET LOCAL lock_timeout = '30s'"
	if err := c.PgConn().Exec(ctx, begin).Close(); err != nil {
		return 0, err
	}
	snapshot := "USE_SNAPSHOT"
	if options.Failover && c.System.Version >= 17 {
		snapshot = "(SNAPSHOT 'use', FAILOVER true)"
	}
	created, err := pglogrepl.CreateReplicationSlot(ctx, c.PgConn(), Identifier(name), "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Temporary: options.Temporary, SnapshotAction: snapshot, Mode: pglogrepl.LogicalReplication})
	if err != nil {
		return 0, fmt.Errorf("create slot %q: %w", name, err)
	}
	return pglogrepl.ParseLSN(created.ConsistentPoint)
}

// ExportSnapshot names the snapshot of Create for another connection. It lasts until EndSnapshot.
func (c *Connection) ExportSnapshot(ctx context.Context) (snapshot string, err error) {
	err = c.QueryRow(ctx, "SELECT pg_export_snapshot()").Scan(&snapshot)
	return snapshot, err
}

// EndSnapshot ends the transaction of Create.
func (c *Connection) EndSnapshot(ctx context.Context) error {
	return c.PgConn().Exec(ctx, "ROLLBACK").Close()
}

// Blockers describes the processes for which the given one waits.
func Blockers(ctx context.Context, db Querier, pid uint32) ([]string, error) {
	var pids []int32
	if err := db.QueryRow(ctx, `SELECT pg_blocking_pids($1)`, pid).Scan(&pids); err != nil {
		return nil, err
	}
	blockers := make([]string, len(pids))
	for i, blocker := range pids {
		blockers[i] = DescribeBackend(ctx, db, blocker)
	}
	return blockers, nil
}

// NextXid returns a transaction id that is higher than all given out so far, and no higher than any later one.
// It uses one up, so the connection must not be in a snapshot.
func NextXid(ctx context.Context, db Querier) (uint64, error) {
	var xid uint64
	if err := db.QueryRow(ctx, `SELECT pg_current_xact_id()::text::bigint + 1`).Scan(&xid); err != nil {
		return 0, fmt.Errorf("take a transaction id: %w", err)
	}
	return xid, nil
}
