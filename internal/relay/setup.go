package relay

import (
	"context"
	"errors"

	"github.com/jackc/pglogrepl"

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
		if err := deadletter.Ensure(ctx, s.pool); errors.Is(err, deadletter.ErrUnavailable) {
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
