package relay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cdc-relay/internal/deadletter"
	"cdc-relay/internal/kafka"
	"cdc-relay/slot"
)

// A relay that may not read its checkpoint topic cannot see whether there is a checkpoint. If there is, going on would
// skip any gap that it records, and move the slot past it. This file holds the two other ways of knowing.

// markTable lists the relays of a database that have written a checkpoint.
const markTable = slot.StateSchema + ".checkpointed"

const markTableSQL = `CREATE TABLE IF NOT EXISTS ` + markTable + ` (relay text, slot text, PRIMARY KEY (relay, slot))`

// cannotMark covers a missing table, a missing grant and a read-only role. The mark is no condition for relaying.
func cannotMark(err error) bool {
	return slot.HasCode(err, "42P01", "42501", "25006") || errors.Is(err, deadletter.ErrUnavailable)
}

// onMark runs a statement on this relay's mark, and reports whether it met a row.
func (r *Relay) onMark(ctx context.Context, sql string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, r.cfg.StallTimeout)
	defer cancel()
	tag, err := r.pool.Exec(ctx, sql, r.cfg.Name, r.cfg.Slot)
	if err != nil && !cannotMark(err) {
		return false, fmt.Errorf("%s: %w", markTable, err)
	}
	return tag.RowsAffected() > 0, nil
}

func (r *Relay) isMarked(ctx context.Context) (bool, error) {
	return r.onMark(ctx, `SELECT FROM `+markTable+` WHERE relay = $1 AND slot = $2`)
}

// judgeMissingCheckpoint tells a first start from a lost checkpoint. To have lost the slot as well is a gap.
func (r *Relay) judgeMissingCheckpoint(ctx context.Context, found *slot.Slot) (lost bool, err error) {
	if lost, err = r.isMarked(ctx); lost && found == nil {
		err = &gap{what: fmt.Sprintf("the slot %q and the checkpoint are both gone, but %s shows that this relay has run here", r.cfg.Slot, markTable)}
	}
	return lost, err
}

func (r *Relay) unmark(ctx context.Context) error {
	_, err := r.onMark(ctx, `DELETE FROM `+markTable+` WHERE relay = $1 AND slot = $2`)
	return err
}

func (r *Relay) mark(ctx context.Context) error {
	if marked, err := r.isMarked(ctx); marked || err != nil {
		return err
	}
	err := deadletter.Ensure(ctx, r.pool) // for the schema
	if err == nil {
		_, err = r.pool.Exec(ctx, fmt.Sprintf("SELECT pg_advisory_xact_lock(%d); %s", slot.LockKey("schema"), markTableSQL))
	}
	if err != nil && !cannotMark(err) {
		return fmt.Errorf("create %s: %w", markTable, err)
	}
	// A role that may not create the table may still have been given it.
	_, err = r.onMark(ctx, `INSERT INTO `+markTable+` VALUES ($1, $2) ON CONFLICT DO NOTHING`)
	return err
}

// lookForCheckpoint lets a standby learn that there is one. It gives up soon, so as not to hold up a takeover.
func (s *session) lookForCheckpoint(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, min(time.Second, s.cfg.StallTimeout/2))
	defer cancel()
	checkpoint, err := s.cluster.ReadCheckpoint(ctx, kafka.CheckpointQuery{})
	s.hadCheckpoint = err == nil && checkpoint != nil
}
