package relay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"cdc-relay/heartbeat"
	"cdc-relay/internal/backfill"
	"cdc-relay/internal/kafka"
	"cdc-relay/slot"
)

// drain relays until all transactions up to now are confirmed, and records the first that is not covered.
func (s *session) drain(ctx context.Context) error {
	if s.noCheckpoint != "" {
		return setupf("a drain needs the checkpoint (%s)", s.noCheckpoint)
	}
	xid, err := slot.NextXid(ctx, s.conn)
	if err != nil {
		return err
	}
	var writers int
	if err := s.conn.QueryRow(ctx, `
		SELECT (SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL
		        AND backend_type IS DISTINCT FROM 'autovacuum worker')
		     + (SELECT count(*) FROM pg_prepared_xacts WHERE database = current_database())`).Scan(&writers); err != nil {
		return err
	}
	if writers > 0 {
		return setupf("%d transactions are still writing to the database. Stop the applications, then drain again", writers)
	}
	target, err := heartbeat.Write(ctx, s.conn)
	if err != nil {
		return err
	}

	relaying, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for sleep(relaying, 20*time.Millisecond) {
			if leading := s.State().Leading; leading != nil && leading.Confirmed > target {
				stop()
			}
		}
	}()
	if err := s.relay(relaying); err != nil {
		return err
	}
	if s.checkpoint.LSN <= target || !s.drained {
		return errors.New("the drain was cut short")
	}
	s.checkpoint.Phase, s.checkpoint.DrainedXid = kafka.Drained, xid
	if err := s.claimCheckpoint(ctx); err != nil {
		return err
	}
	s.log.Info("drained; upgrade now, then run cdc-relay setup --resume", "lsn", s.checkpoint.LSN)
	return nil
}

// resume relies on pg_upgrade keeping transaction ids: a row from a transaction after the drain was never relayed.
func (s *session) resume(ctx context.Context, found *slot.Slot) error {
	c := s.checkpoint
	if err := s.checkSources(ctx); err != nil {
		return err
	}
	if next, err := slot.NextXid(ctx, s.conn); err != nil {
		return err
	} else if next < c.DrainedXid || s.sources.Publication == nil {
		return &gap{what: "this cluster does not continue the one that was drained", from: c.LSN}
	}
	if found == nil {
		position, err := s.createSlot(ctx)
		if err == nil {
			err = s.conn.EndSnapshot(ctx)
		}
		if err != nil {
			return err
		}
		found = &slot.Slot{Confirmed: position}
	}
	// The slot exists by now, so a row that this misses is in its stream.
	for _, table := range s.sources.Published() {
		if err := s.checkUnwritten(ctx, table); err != nil {
			return err
		}
	}
	c.LSN, c.Phase, c.DrainedXid = found.Confirmed, kafka.Streaming, 0
	if err := s.beginTerm(ctx); err != nil {
		return err
	}
	s.log.Info("no row was written since the drain; start the relay", "lsn", c.LSN)
	if s.cfg.MessagePrefix != "" {
		s.log.Warn("messages leave no trace, so one that was emitted since the drain would be missing unnoticed")
	}
	return nil
}

// checkUnwritten returns a gap if the table has rows from after the drain, or has had any since the upgrade.
func (s *session) checkUnwritten(ctx context.Context, table slot.Relation) error {
	c := s.checkpoint
	late := backfill.Selection{Where: fmt.Sprintf("age(xmin) BETWEEN 0 AND age('%d'::xid8::xid)", c.DrainedXid)}
	count, err := backfill.Count(ctx, s.pool, table, late, math.MaxInt64)
	if err != nil {
		return err
	}
	if count > 0 {
		return &gap{what: fmt.Sprintf("%s has rows that were written after the drain (%d)", table, count), from: c.LSN,
			advice: fmt.Sprintf("The filter %q finds them. ", late.Where)}
	}
	if c.SystemID == s.conn.System.ID {
		return nil
	}
	// An upgrade starts these counters at zero.
	err = s.pool.QueryRow(ctx, `
		SELECT sum(pg_stat_get_tuples_inserted(relid))::bigint
		FROM (SELECT $1::oid UNION SELECT relid::oid FROM pg_partition_tree($1::oid)) AS tree(relid)`, table.OID).Scan(&count)
	if err == nil && count > 0 {
		return &gap{what: fmt.Sprintf("%s has had inserts since the upgrade (%d), whose rows are gone", table, count), from: c.LSN}
	}
	return err
}
