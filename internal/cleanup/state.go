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
	undefinedColumn       = "42703"
	undefinedOperator     = "42883"
	noReplicaIdentity     = "55000"
	lockNotAvailable      = "55P03"
)

// StateTables lists the tables of CreateSQL. All relays of a database share them.
const StateTables = "cdc_relay.cleanup_marks, cdc_relay.cleanup_doubts"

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

// stateAccess says what there is of cleanup's state, and what the role may do with it.
type stateAccess struct {
	hasSchema, hasTables bool
	mayWrite, mayCreate  bool
	role                 string // quoted
}

func findState(ctx context.Context, db slot.Querier) (a stateAccess, err error) {
	err = db.QueryRow(ctx, `
		SELECT n.oid IS NOT NULL, count(c.oid) = 2,
		       coalesce(has_schema_privilege(n.oid, 'USAGE') AND bool_and((
		           SELECT bool_and(has_table_privilege(c.oid, privilege)) FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) AS privilege)), false),
		       coalesce(has_schema_privilege(n.oid, 'USAGE') AND has_schema_privilege(n.oid, 'CREATE'),
		                has_database_privilege(current_database(), 'CREATE')),
		       quote_ident(current_user)
		FROM (SELECT) AS one
		LEFT JOIN pg_namespace AS n ON nspname = $1
		LEFT JOIN pg_class AS c ON relnamespace = n.oid AND relname IN ('cleanup_marks', 'cleanup_doubts')
		GROUP BY n.oid`, slot.StateSchema).Scan(&a.hasSchema, &a.hasTables, &a.mayWrite, &a.mayCreate, &a.role)
	return a, err
}

// missingGrant returns the SQL that lets the role keep its state, or "" if it can.
func (a stateAccess) missingGrant() string {
	switch {
	case a.hasTables && a.mayWrite, !a.hasTables && a.mayCreate:
		return ""
	case a.hasTables:
		return GrantSQL(a.role)
	case a.hasSchema:
		return fmt.Sprintf("GRANT USAGE, CREATE ON SCHEMA %s TO %s", slot.StateSchema, a.role)
	}
	return fmt.Sprintf("CREATE SCHEMA %s AUTHORIZATION %s", slot.StateSchema, a.role)
}

// GrantSQL lets a role, whose name is quoted, use state tables that it does not own.
func GrantSQL(role string) string {
	return fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %[2]s", slot.StateSchema, role, StateTables)
}

// createState looks before it creates, because IF NOT EXISTS also needs the right to create.
func createState(ctx context.Context, db slot.Querier) error {
	access, err := findState(ctx, db)
	switch {
	case err != nil:
		return err
	case access.missingGrant() != "":
		return fmt.Errorf("the role may not keep cleanup's state. Run %s", access.missingGrant())
	case access.hasTables:
		return nil
	}
	sql := fmt.Sprintf("SELECT pg_advisory_xact_lock(%d);", slot.LockKey("schema")) // against other relays of the database
	if !access.hasSchema {
		sql += "CREATE SCHEMA IF NOT EXISTS " + slot.StateSchema + ";"
	}
	_, err = db.Exec(ctx, sql+CreateSQL)
	return err
}

// Forget deletes a relay's state, so that a later relay of that name does not trust what this one saw.
func Forget(ctx context.Context, db slot.Querier, relay string) error {
	access, err := findState(ctx, db)
	if err != nil || !access.hasTables || !access.mayWrite {
		return err
	}
	_, err = db.Exec(ctx, `
		WITH marks AS (DELETE FROM cdc_relay.cleanup_marks WHERE relay = $1)
		DELETE FROM cdc_relay.cleanup_doubts WHERE relay = $1`, relay)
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
