package cleanup

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"

	"cdc-relay/slot"
)

// SQLSTATEs.
const (
	insufficientPrivilege = "42501"
	lockNotAvailable      = "55P03"
)

// CreateSQL creates cleanup's tables in the state schema.
const CreateSQL = `CREATE TABLE IF NOT EXISTS cdc_relay.cleanup_marks (
    relay    text,
    taken_at timestamptz,
    horizon  bigint NOT NULL,
    PRIMARY KEY (relay, taken_at)
);
CREATE TABLE IF NOT EXISTS cdc_relay.cleanup_doubts (
    relay     text,
    relation  oid,
    gap       text NOT NULL,
    lineage   text NOT NULL,
    found_at  timestamptz NOT NULL,
    writers   int8multirange NOT NULL,
    row_count bigint NOT NULL,
    PRIMARY KEY (relay, relation)
)`

// createState looks before it creates, because IF NOT EXISTS also needs the right to create.
func createState(ctx context.Context, db slot.Querier) error {
	var hasSchema, hasTables bool
	err := db.QueryRow(ctx, `SELECT to_regnamespace($1) IS NOT NULL, to_regclass($1 || '.cleanup_doubts') IS NOT NULL`,
		slot.StateSchema).Scan(&hasSchema, &hasTables)
	if err == nil && !hasTables {
		sql := fmt.Sprintf("SELECT pg_advisory_xact_lock(%d);", slot.LockKey("schema")) // against other relays of the database
		if !hasSchema {
			sql += "CREATE SCHEMA IF NOT EXISTS " + slot.StateSchema + ";"
		}
		_, err = db.Exec(ctx, sql+CreateSQL)
	}
	if slot.HasCode(err, insufficientPrivilege) {
		return fmt.Errorf("%w. Cleanup keeps its state in the schema %s: create that, and grant USAGE and CREATE on it", err, slot.StateSchema)
	}
	return err
}

// horizon says which transactions a round deals with. They are all below an id.
type horizon struct {
	ended   int64         // these have ended
	expired int64         // these had already ended at the cutoff
	cutoff  time.Time     // one retention ago, by the server's clock
	lsn     pglogrepl.LSN // follows all their commits
}

// takeHorizon also leaves a mark, which tells later rounds how old these transactions are. Writing it moves the WAL
// past the position, so that the relay confirms that position even on a silent server.
func (c *Cleaner) takeHorizon(ctx context.Context) (h horizon, err error) {
	err = c.DB.QueryRow(ctx, `
		SELECT pg_snapshot_xmin(pg_current_snapshot())::text::bigint, now() - $1::interval, pg_current_wal_insert_lsn()::text`,
		c.CleanupAfter).Scan(&h.ended, &h.cutoff, &h.lsn)
	if err != nil {
		return h, fmt.Errorf("take a snapshot: %w", err)
	}
	// Marks above the horizon come from another cluster, by way of a dump.
	err = c.DB.QueryRow(ctx, `
		WITH due AS (
			SELECT taken_at, horizon FROM cdc_relay.cleanup_marks
			WHERE relay = $1 AND taken_at <= $3 AND horizon <= $2 ORDER BY taken_at DESC LIMIT 1
		), spent AS (
			DELETE FROM cdc_relay.cleanup_marks WHERE relay = $1 AND (taken_at < (SELECT taken_at FROM due) OR horizon > $2)
		), vanished AS (
			DELETE FROM cdc_relay.cleanup_doubts WHERE relay = $1 AND NOT EXISTS (SELECT FROM pg_class WHERE oid = relation)
		), marked AS (
			INSERT INTO cdc_relay.cleanup_marks VALUES ($1, now(), $2) ON CONFLICT DO NOTHING
		)
		SELECT coalesce((SELECT horizon FROM due), 0)`, c.Relay, h.ended, h.cutoff).Scan(&h.expired)
	if err != nil {
		return h, fmt.Errorf("update %s.cleanup_marks: %w", slot.StateSchema, err)
	}
	return h, nil
}
