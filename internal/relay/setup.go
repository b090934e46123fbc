package relay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pglogrepl"

	"cdc-relay/heartbeat"
	"cdc-relay/internal/backfill"
	"cdc-relay/internal/deadletter"
	"cdc-relay/internal/kafka"
	"cdc-relay/slot"
)

// SetupOptions ask for more than a first set-up. At most one is set.
type SetupOptions struct {
	// AcceptGap goes on past the gap that there is now, without a backfill.
	AcceptGap bool
	// Drain publishes all that has been committed, before an upgrade that loses the slot.
	Drain bool
	// Resume creates the slot after that upgrade, unless rows have been written since the drain.
	Resume bool

	isSetup bool
}

// Setup creates what is missing of the publication, the dead-letter table and the slot. No relay may be running.
// Existing rows are published by the next Run.
func (r *Relay) Setup(ctx context.Context, options SetupOptions) error {
	options.isSetup = true
	return r.withSession(ctx, false, func(s *session) error {
		if err := s.prepare(ctx, options); err != nil {
			return err
		}
		if err := deadletter.Ensure(ctx, s.conn); errors.Is(err, deadletter.ErrUnavailable) {
			s.log.Warn("an event that cannot be published will block the relay", "fix", err)
		} else if err != nil {
			return err
		}
		if options.Drain {
			return s.drain(ctx)
		}
		if s.noCheckpoint != "" && s.checkpoint.Phase == kafka.Backfilling {
			s.log.Warn("without a checkpoint, rows that are in the table already are published only by cdc-relay backfill", "fix", s.noCheckpoint)
		}
		return nil
	})
}

// acceptGap starts anew at the position in a slot that is kept, or else with a new slot.
func (s *session) acceptGap(ctx context.Context, found *slot.Slot, keepsSlot bool, position pglogrepl.LSN) (err error) {
	if err := s.checkSources(ctx); err != nil {
		return err
	}
	if err := s.ensurePublication(ctx); err != nil {
		return err
	}
	if !keepsSlot {
		if found != nil {
			if err := slot.Drop(ctx, s.conn, s.cfg.Slot); err != nil {
				return err
			}
		}
		if position, err = s.createSlot(ctx); err != nil {
			return err
		}
		if err := s.conn.EndSnapshot(ctx); err != nil {
			return err
		}
	}
	s.checkpoint.EndBackfill()
	return s.useSlot(ctx, position)
}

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
	if c == nil || c.Phase != kafka.Drained {
		return usagef("--resume needs a checkpoint that cdc-relay setup --drain has written")
	}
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
	late := backfill.Selection{Where: fmt.Sprintf("age(xmin) BETWEEN 0 AND age('%d'::xid8::xid)", c.DrainedXid)}
	for _, table := range s.sources.Published() {
		count, err := backfill.Count(ctx, s.pool, table, late, math.MaxInt64)
		if err != nil {
			return err
		}
		if count > 0 {
			return &gap{what: fmt.Sprintf("%d rows of %s were written after the drain", count, table), from: c.LSN,
				advice: fmt.Sprintf("The filter %q finds them. ", late.Where)}
		}
	}
	c.LSN, c.Phase, c.DrainedXid = found.Confirmed, kafka.Streaming, 0
	if err := s.beginTerm(ctx); err != nil {
		return err
	}
	s.log.Info("no row was written since the drain; start the relay", "lsn", c.LSN)
	return nil
}
