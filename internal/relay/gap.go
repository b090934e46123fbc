package relay

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pglogrepl"

	"cdc-relay/slot"
)

// gap is an ErrGap with its range.
type gap struct {
	what     string
	from, to pglogrepl.LSN // to is 0 where positions cannot be compared
	grows    bool          // until it is accepted, so to is only the present end of the WAL
	// keepsSlot means that the publication has left out a table, and the slot can still be read from where it is.
	keepsSlot bool
	advice    string
}

func (g *gap) Is(target error) bool { return target == ErrGap }

func (g *gap) untilNow(system slot.System) *gap {
	g.to, g.grows = system.Flushed, true
	return g
}

func (g *gap) Error() string {
	span := fmt.Sprintf("after %s", g.from)
	switch {
	case g.from == 0:
		span = "since the newest records in your topics"
	case g.grows:
		span = fmt.Sprintf("between %s and now (%s)", g.from, g.to)
	case g.to != 0:
		span = fmt.Sprintf("between %s and %s", g.from, g.to)
	}
	return fmt.Sprintf("%s: %s. Events committed %s may not have reached Kafka. %s"+
		"To go on: 1. run cdc-relay setup --accept-gap with the same settings, which publishes nothing; "+
		"2. publish the rows of that time that are still in the table with cdc-relay backfill --where; 3. start the relay",
		ErrGap, g.what, span, g.advice)
}

// recordGap makes a gap in the publication outlast its cause, so that undoing that cannot pass for accepting it.
func (s *session) recordGap(ctx context.Context, g *gap) error {
	c := s.checkpoint
	if c.Interrupted != "" && (g.keepsSlot || c.Unreadable) {
		return g
	}
	c.Interrupted, c.Unreadable = g.what, !g.keepsSlot
	c.Succeed(s.conn.System.Clock)
	return errors.Join(g, s.claimCheckpoint(ctx))
}

// explainGap returns the gap that has ended the pipeline, if one has, and records it. The workers have stopped.
func (p *pipeline) explainGap(ctx context.Context, reason error) error {
	g, isGap := errors.AsType[*gap](reason)
	if errors.Is(reason, slot.ErrPublicationMissing) {
		g = &gap{what: slot.ErrPublicationMissing.Error(), from: p.confirmed}
	} else if !isGap {
		return nil
	}
	if p.noCheckpoint != "" {
		if !g.keepsSlot {
			g.advice = "Drop the slot first. "
		}
		return g
	}
	// A new producer, since this one may have a transaction open.
	p.producer.Close()
	err := p.newProducer(ctx)
	if err == nil {
		err = p.readCheckpoint(ctx, false)
	}
	if err != nil || p.checkpoint == nil {
		return errors.Join(g, err)
	}
	return p.recordGap(ctx, g)
}
