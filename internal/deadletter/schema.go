// Package deadletter keeps the events that cannot be published in a table, and publishes them when they can be.
package deadletter

import (
	"context"
	"errors"
	"fmt"

	"cdc-relay/slot"
)

// Table is shared by all relays of a database.
const Table = slot.StateSchema + ".dead_letters"

// Format is the version of the rows that this release writes, and the newest that it reads.
const Format = 1

// SchemaSQL creates the table.
const SchemaSQL = `CREATE SCHEMA IF NOT EXISTS ` + slot.StateSchema + `;
` + tableSQL

const tableSQL = `CREATE TABLE IF NOT EXISTS ` + Table + ` (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    relay        text NOT NULL,
    -- parked, released or discarded. The last two stay for a while, so that a replay cannot bring the event back.
    state        text NOT NULL DEFAULT 'parked',
    -- retry or discard, until the leader has seen it
    request      text,
    reason       text NOT NULL,
    detail       text NOT NULL,
    attempts     integer NOT NULL DEFAULT 1,
    event_id     text,
    topic        text,
    key          bytea,
    -- a digest of the settings that gave that topic and key
    routing      bytea NOT NULL,
    committed_at timestamptz NOT NULL,
    parked_at    timestamptz NOT NULL DEFAULT now(),
    updated_at   timestamptz NOT NULL DEFAULT now(),
    system_id    text NOT NULL,
    commit_lsn   pg_lsn NOT NULL,
    ordinal      bigint NOT NULL,
    digest       bytea NOT NULL,
    format       integer NOT NULL,
    xid          bigint NOT NULL,
    lsn          pg_lsn NOT NULL,
    size         bigint NOT NULL,
    -- the table's description as JSON, and the event as a pgoutput message
    source_table text,
    source       bytea,
    UNIQUE (relay, system_id, commit_lsn, ordinal, digest)
);
CREATE INDEX IF NOT EXISTS dead_letters_requests ON ` + Table + ` (relay) WHERE request IS NOT NULL;
CREATE INDEX IF NOT EXISTS dead_letters_parked ON ` + Table + ` (relay) INCLUDE (size) WHERE state = 'parked';
`

// ErrUnavailable means that the role may not create or write the table.
var ErrUnavailable = errors.New("dead letters cannot be stored")

// Access says what the role may do with the table.
type Access struct {
	SchemaExists, Exists bool
	Usable               bool // it exists, and the role may read and write it
	Creatable            bool
	// Grant is the SQL that makes it usable or creatable.
	Grant string
}

// CheckAccess changes nothing.
func CheckAccess(ctx context.Context, db slot.Querier) (Access, error) {
	var a Access
	var role string
	err := db.QueryRow(ctx, `
		SELECT n.oid IS NOT NULL, c.oid IS NOT NULL,
		       coalesce(has_schema_privilege(n.oid, 'USAGE') AND (SELECT bool_and(has_table_privilege(c.oid, privilege))
		                FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) AS privilege), false),
		       coalesce(has_schema_privilege(n.oid, 'USAGE') AND has_schema_privilege(n.oid, 'CREATE'),
		                has_database_privilege(current_database(), 'CREATE')),
		       current_user
		FROM (SELECT) AS one
		LEFT JOIN pg_namespace AS n ON nspname = $1
		LEFT JOIN pg_class AS c ON relnamespace = n.oid AND relname = 'dead_letters'`, slot.StateSchema,
	).Scan(&a.SchemaExists, &a.Exists, &a.Usable, &a.Creatable, &role)
	if err != nil {
		return a, fmt.Errorf("look up %s: %w", Table, err)
	}
	switch role = slot.Identifier(role); {
	case a.Exists:
		a.Grant = fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %[2]s", slot.StateSchema, role, Table)
	case a.SchemaExists:
		a.Grant = fmt.Sprintf("GRANT USAGE, CREATE ON SCHEMA %s TO %s", slot.StateSchema, role)
	default:
		a.Grant = fmt.Sprintf("CREATE SCHEMA %s AUTHORIZATION %s", slot.StateSchema, role)
	}
	return a, nil
}

// Ensure creates the table if it is missing. ErrUnavailable comes with the grant that is needed.
func Ensure(ctx context.Context, db slot.Querier) error {
	access, err := CheckAccess(ctx, db)
	switch {
	case err != nil || access.Usable:
		return err
	case access.Exists || !access.Creatable:
		return fmt.Errorf("%w: run %s", ErrUnavailable, access.Grant)
	}
	sql := SchemaSQL
	if access.SchemaExists {
		sql = tableSQL // IF NOT EXISTS would still need the right to create a schema
	}
	// The lock keeps two relays of one database from creating it at once.
	if _, err := db.Exec(ctx, fmt.Sprintf("SELECT pg_advisory_xact_lock(%d); %s", slot.LockKey("schema"), sql)); err != nil {
		return fmt.Errorf("create %s: %w", Table, err)
	}
	return nil
}

// Totals counts a relay's parked events and their bytes.
func Totals(ctx context.Context, db slot.Querier, relay string) (events, bytes int64, err error) {
	err = db.QueryRow(ctx, `SELECT count(*), coalesce(sum(size), 0)::bigint FROM `+Table+` WHERE relay = $1 AND state = 'parked'`,
		relay).Scan(&events, &bytes)
	return events, bytes, err
}
