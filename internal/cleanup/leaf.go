package cleanup

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"cdc-relay/slot"
)

// leaf is a table or partition that holds rows itself.
type leaf struct {
	oid    uint32
	name   string // quoted
	logged bool   // the rows of an unlogged partition are never in the stream
	// lineage changes whenever rows could have come in without passing through the stream.
	lineage string
	// attached means that it, or a partition above it, had a life of its own before it joined the outbox.
	attached bool
	joinedBy int64      // the transaction that made it a partition, or zero
	endsAt   *time.Time // of its range, if that is a range of time
	doubts
}

// widen gives the 64-bit id of a visible row's 32-bit xmin. Freezing keeps xmin, so for a row that is over 2^32
// transactions old the result is too high, but it is never too low.
func widen(xmin string) string {
	const newest = "(SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint - 1)"
	return "(" + newest + " - ((" + newest + " - " + xmin + "::text::bigint) & 4294967295))"
}

// writer is the transaction that wrote a row.
var writer = widen("xmin")

// A partition that is created as one gets its row type and its parent from the same transaction. A bound without
// a time zone may be meant in the last zone to reach it.
var leavesSQL = `
	WITH tree AS (SELECT relid FROM pg_partition_tree($1::oid) UNION SELECT $1::oid)
	SELECT c.oid, format('%I.%I', nspname, relname), relpersistence = 'p', concat(relpersistence, joins.xids),
	       coalesce(joins.attached, false), coalesce(joins.last, 0),
	       (SELECT substring(pg_get_expr(c.relpartbound, c.oid) FROM $$ TO \('([^']*)'\)$$)::timestamptz
	               + CASE atttypid WHEN 'timestamptz'::regtype THEN interval '0' ELSE interval '12 hours' END
	        FROM pg_inherits JOIN pg_partitioned_table ON partrelid = inhparent
	        JOIN pg_attribute ON attrelid = inhparent AND attnum = partattrs[0]
	        WHERE inhrelid = c.oid AND partstrat = 'r' AND partnatts = 1
	          AND atttypid IN ('timestamptz'::regtype, 'timestamp'::regtype, 'date'::regtype)
	          AND pg_get_expr(c.relpartbound, c.oid) NOT LIKE '%infinity'')')
	FROM tree JOIN pg_class AS c ON c.oid = tree.relid JOIN pg_namespace AS n ON n.oid = relnamespace,
	LATERAL (
		SELECT array_agg(i.xmin::text ORDER BY inhrelid) AS xids, bool_or(i.xmin <> t.xmin) AS attached, max(` + widen("i.xmin") + `) AS last
		FROM pg_partition_ancestors(c.oid) AS above
		JOIN pg_inherits AS i ON inhrelid = above.relid JOIN pg_type AS t ON typrelid = above.relid
	) AS joins
	WHERE relkind = 'r' ORDER BY c.oid`

func listLeaves(ctx context.Context, db slot.Querier, table slot.Relation) ([]leaf, error) {
	rows, _ := db.Query(ctx, leavesSQL, table.OID)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (l leaf, err error) {
		err = row.Scan(&l.oid, &l.name, &l.logged, &l.lineage, &l.attached, &l.joinedBy, &l.endsAt)
		return l, err
	})
}
