package cleanup

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc-relay/slot"
)

const (
	pagesPerBatch = 128
	// Far below deadlock_timeout, so that cleanup gives way before PostgreSQL could choose a writer as the victim.
	giveWaySQL = "SET LOCAL lock_timeout = '50ms'"
)

// published holds for the rows of writers below $1 that are not among the doubted ones, $2.
var published = writer + " < $1 AND NOT " + writer + " <@ (SELECT $2::text::int8multirange)"

// deleteRows walks the leaf by physical position, which needs neither a key nor an index.
func (c *Cleaner) deleteRows(ctx context.Context, l leaf, h horizon) error {
	sql := "DELETE FROM ONLY " + l.name + " WHERE " + published + " AND tableoid = $3 AND ctid >= $4 AND ctid < $5"
	args := []any{h.expired, l.writers, l.oid, nil, nil}
	if c.CleanupAgeColumn != "" {
		sql += " AND " + slot.Identifier(c.CleanupAgeColumn) + " < $6::timestamptz"
		args = append(args, h.cutoff)
		args[0] = h.ended
	} else if h.expired == noWriter {
		return nil
	}
	var pages uint32
	err := c.DB.QueryRow(ctx, `SELECT coalesce(pg_relation_size($1::oid), 0) / current_setting('block_size')::int`, l.oid).Scan(&pages)
	var deleted int64
	for page := uint32(0); err == nil && page < pages; page += pagesPerBatch {
		args[3], args[4] = pgtype.TID{BlockNumber: page, Valid: true}, pgtype.TID{BlockNumber: page + pagesPerBatch, Valid: true}
		start := time.Now()
		err = c.givingWay(ctx, func(tx pgx.Tx) error {
			tag, err := tx.Exec(ctx, sql, args...)
			deleted += tag.RowsAffected()
			return err
		})
		pause(ctx, time.Since(start)) // leaves at least half of the time to others
	}
	if deleted > 0 {
		c.Log.Debug("cleanup deleted rows", "table", l.name, "rows", deleted)
	}
	return err
}

func (c *Cleaner) dropPartition(ctx context.Context, l leaf, h horizon) error {
	if l.endsAt.After(h.cutoff) || l.rows > 0 {
		return nil
	}
	isSpent := func(db slot.Querier) (spent bool, err error) {
		err = db.QueryRow(ctx, "SELECT $4::text::regclass = $3::oid AND NOT EXISTS (SELECT FROM ONLY "+l.name+" WHERE NOT ("+published+"))",
			h.ended, l.writers, l.oid, l.name).Scan(&spent)
		return spent, err
	}
	if spent, err := isSpent(c.DB); !spent {
		return err
	}
	// DROP locks the whole table, so the look for late rows comes before it, under a lock on this partition alone.
	var dropped bool
	err := c.givingWay(ctx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "LOCK TABLE ONLY "+l.name+" IN SHARE MODE"); err != nil {
			return err
		}
		if spent, err := isSpent(tx); !spent {
			return err
		}
		// A writer that waits for the partition holds the table, and would deadlock with DROP.
		var wanted bool
		if err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_locks WHERE relation = $1 AND NOT granted)`, l.oid).Scan(&wanted); wanted || err != nil {
			return err
		}
		_, err := tx.Exec(ctx, "DROP TABLE "+l.name)
		dropped = err == nil
		return err
	})
	if dropped && err == nil {
		c.Log.Info("cleanup dropped a partition", "partition", l.name)
	}
	return err
}

// givingWay runs a transaction that leaves its work to the next round rather than wait for a lock.
func (c *Cleaner) givingWay(ctx context.Context, work func(pgx.Tx) error) error {
	err := pgx.BeginFunc(ctx, c.DB, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, giveWaySQL); err != nil {
			return err
		}
		return work(tx)
	})
	if slot.HasCode(err, lockNotAvailable) {
		c.Log.Debug("cleanup gave way to another session")
		return nil
	}
	return err
}
