package relay

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5/pgxpool"

	"cdc-relay/internal/kafka"
	"cdc-relay/slot"
)

// Inspector makes the judgements of a new leader without leading, so it changes nothing.
type Inspector struct{ s *session }

// NewInspector needs a replication connection for CheckSlot and CheckGap only.
func NewInspector(sources *Sources, pool *pgxpool.Pool, conn *slot.Connection) Inspector {
	return Inspector{&session{Relay: &Relay{cfg: sources.cfg, pool: pool}, sources: sources, conn: conn}}
}

// CheckSlot reports whether a copy of this relay leads, or returns why the relay could not use its slot.
func (i Inspector) CheckSlot(ctx context.Context) (led bool, err error) {
	s := i.s
	led, err = slot.IsLed(ctx, s.pool, s.cfg.Slot)
	switch {
	case err != nil:
	case led:
		err = s.conn.CheckLeader(ctx, slot.Claim{Slot: s.cfg.Slot, Name: s.cfg.Name, Sources: s.sources.names()})
	default:
		_, err = s.freeSlot(ctx)
	}
	return led, err
}

// CheckBackfill returns why a first start would refuse the rows that are already there.
func (i Inspector) CheckBackfill(ctx context.Context) error {
	return i.s.planBackfill(ctx, &kafka.Checkpoint{})
}

// CheckMissingCheckpoint reports whether the relay has had a checkpoint, and returns an ErrGap if the slot is gone too.
func (i Inspector) CheckMissingCheckpoint(ctx context.Context, found *slot.Slot) (lost bool, err error) {
	return i.s.judgeMissingCheckpoint(ctx, found)
}

// CheckGap returns an ErrGap if the relay would halt. Beside a running relay, found must be older than the
// checkpoint, or the slot could seem to be ahead of it.
func (i Inspector) CheckGap(ctx context.Context, found *slot.Slot, checkpoint *kafka.Checkpoint) (err error) {
	s := i.s
	if err := s.conn.Identify(ctx); err != nil {
		return err
	}
	e := evidence{system: s.conn.System, slotName: s.cfg.Slot, slot: found, sources: s.sources.names()}
	if checkpoint.Phase == kafka.Creating && checkpoint.SystemID == e.system.ID {
		return nil
	}
	if e.switchPoints, err = s.conn.SwitchPoints(ctx); err != nil {
		return err
	}
	_, slotGap := judge(checkpoint, e)
	if g := cmp.Or(slotGap, s.sources.compare(checkpoint)); g != nil {
		return g
	}
	return nil
}
