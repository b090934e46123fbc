package slot

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Statistics is what the server says about a slot and its surroundings. Reading it needs no grant.
type Statistics struct {
	Now time.Time `json:"-"` // by the server's clock
	// WALEnd is the end of the WAL that can be decoded.
	WALEnd pglogrepl.LSN `json:"-"`
	// Inserts counts the rows ever inserted into the publication's tables, rolled back or not. It trails by seconds.
	Inserts int64 `json:"-"`
	// Slot is nil if this database has no slot of that name.
	Slot *Health `json:"slot"`
	// OldestWriter is nil if no writing transaction is open.
	OldestWriter *OpenTransaction `json:"oldest_transaction"`
}

// Health describes a slot. A nil field is one that the server does not give.
type Health struct {
	Active    bool   `json:"active"`
	Holder    string `json:"holder,omitempty"`
	Confirmed string `json:"confirmed_lsn,omitempty"`
	// Lost means that PostgreSQL has invalidated the slot.
	Lost          bool   `json:"lost"`
	LagBytes      *int64 `json:"lag_bytes,omitempty"`
	RetainedBytes *int64 `json:"retained_wal_bytes,omitempty"`
	// SafeBytes may still be written before max_slot_wal_keep_size invalidates the slot.
	SafeBytes *int64 `json:"safe_wal_bytes,omitempty"`
	// SurvivesFailover needs a failover slot, and standbys that the server waits for before it sends events.
	SurvivesFailover bool `json:"survives_failover"`
}

// OpenTransaction is a transaction that has written, in any database. No slot can release the WAL after its start.
type OpenTransaction struct {
	XID         uint32 `json:"xid"`
	Description string `json:"description"`
	// AgeSeconds is nil for another role's transaction, unless this role has pg_read_all_stats.
	AgeSeconds *float64 `json:"age_seconds,omitempty"`
}

// Columns that older servers lack are read through to_jsonb.
const statisticsQuery = `
with wal as (
	select case when pg_is_in_recovery() then pg_last_wal_replay_lsn() else pg_current_wal_flush_lsn() end as lsn
), published as (
	select c.oid
	from pg_publication_tables t
	join pg_namespace n on n.nspname = t.schemaname
	join pg_class c on c.relnamespace = n.oid and c.relname = t.tablename
	where pubname = $2
), writers as (
	select backend_xid as xid, xact_start as started,
		format('pid %s of role %s in database %s, application "%s"', pid, usename, datname, application_name) as description
	from pg_stat_activity where backend_xid is not null
	union all
	select transaction, prepared, format('prepared transaction %L of role %s in database %s', gid, owner, database)
	from pg_prepared_xacts
)
select clock_timestamp(), (wal.lsn - '0/0')::bigint,
	(select coalesce(sum(pg_stat_get_tuples_inserted(oid)), 0)::bigint from (
		select oid from published union select relid from published, pg_partition_tree(oid)) tables),
	(select jsonb_build_object(
		'active', s.active,
		'holder', (select format('pid %s of role %s, application "%s"', pid, usename, application_name)
			from pg_stat_activity where pid = s.active_pid),
		'confirmed_lsn', s.confirmed_flush_lsn,
		'lost', s.wal_status = 'lost' or to_jsonb(s)->>'invalidation_reason' is not null,
		'lag_bytes', greatest(wal.lsn, s.confirmed_flush_lsn) - s.confirmed_flush_lsn,
		'retained_wal_bytes', greatest(wal.lsn, s.restart_lsn) - s.restart_lsn,
		'safe_wal_bytes', s.safe_wal_size,
		'survives_failover', (to_jsonb(s)->>'failover')::bool and current_setting('synchronized_standby_slots', true) <> '')
		from pg_replication_slots s where slot_name = $1 and database = current_database()),
	(select jsonb_build_object('xid', xid::text::bigint, 'description', description,
			'age_seconds', extract(epoch from clock_timestamp() - started))
		from writers order by age(xid) desc limit 1)
from wal`

// ReadStatistics reads the statistics of the named slot and publication in one query.
func ReadStatistics(ctx context.Context, pool *pgxpool.Pool, name, publication string) (*Statistics, error) {
	var s Statistics
	err := pool.QueryRow(ctx, statisticsQuery, name, publication).Scan(&s.Now, (*uint64)(&s.WALEnd), &s.Inserts, &s.Slot, &s.OldestWriter)
	if err != nil {
		return nil, fmt.Errorf("read the statistics of slot %s: %w", name, err)
	}
	return &s, nil
}

// Names lists the slots of this database.
func Names(ctx context.Context, db Querier) (names []string, err error) {
	err = db.QueryRow(ctx, `select array_agg(slot_name::text order by slot_name) from pg_replication_slots where database = current_database()`).Scan(&names)
	return names, err
}
