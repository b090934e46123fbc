package relay

import (
	"cmp"
	"context"

	"cdc-relay/internal/kafka"
	"cdc-relay/slot"
)

// prepare leaves a usable slot, and a checkpoint of this leader's term that says where to start.
func (s *session) prepare(ctx context.Context, options SetupOptions) error {
	if err := s.readCheckpoint(ctx, false); err != nil {
		return err
	}
	found, err := s.freeSlot(ctx)
	if err != nil {
		return err
	}
	if err := s.extendPublication(ctx); err != nil {
		return err
	}
	c := s.checkpoint
	isSameCluster := c != nil && c.SystemID == s.conn.System.ID
	switch {
	case options.Resume && (c == nil || c.Phase != kafka.Drained):
		return usagef("--resume needs a checkpoint that cdc-relay setup --drain has written, and no relay may run in between")
	case options.Resume && (!isSameCluster || found == nil): // else nothing was upgraded, and the slot has it all
		return s.resume(ctx, found)
	case c == nil || c.Phase == kafka.Creating && isSameCluster:
		return s.start(ctx, found, options)
	}
	return s.succeed(ctx, found, options)
}

// succeed goes on from an earlier leader's checkpoint, unless there is a gap.
func (s *session) succeed(ctx context.Context, found *slot.Slot, options SetupOptions) (err error) {
	// This also shows that we still led after reading the checkpoint, so that any later leader's term is higher.
	if err := s.conn.Identify(ctx); err != nil {
		return err
	}
	c := s.checkpoint
	e := evidence{system: s.conn.System, slotName: s.cfg.Slot, slot: found, sources: s.sources.names()}
	if c.Timeline != e.system.Timeline {
		if e.switchPoints, err = s.conn.SwitchPoints(ctx); err != nil {
			return err
		}
	}
	position, slotGap := judge(c, e)
	publicationGap := s.sources.compare(c)
	if publicationGap != nil {
		publicationGap = publicationGap.untilNow(e.system)
	}
	g := cmp.Or(slotGap, publicationGap)
	if g != nil && c.Phase == kafka.Backfilling {
		g.advice += "The rows from before the slot may be missing too, as their backfill had not finished. "
	}
	switch {
	case g != nil && options.AcceptGap:
		s.log.Warn("accepting a gap", "gap", g.what, "from", g.from)
		// What the checkpoint says of a publication holds only for the slot that it was read through.
		isOtherSlot := c.SystemID != e.system.ID || c.Database != e.system.Database || c.Slot != s.cfg.Slot
		isReadable := publicationGap == nil || publicationGap.keepsSlot || isOtherSlot && s.sources.Publication != nil
		keepsSlot := found != nil && found.Invalidated == "" && isReadable
		if keepsSlot && slotGap != nil {
			position = found.Confirmed
		}
		return s.acceptGap(ctx, found, keepsSlot, position)
	case g != nil && g.keepsSlot: // the others leave their own trace, or may be a mistake in the config
		return s.recordGap(ctx, g)
	case g != nil:
		return g
	}
	if options.AcceptGap {
		s.log.Info("there is no gap to accept")
	}
	if err := s.checkSources(ctx); err != nil {
		return err
	}
	if position < c.LSN {
		s.log.Warn("the promoted server lacks WAL that the relay had read, so Kafka may hold events that the database does not",
			"from", position, "to", c.LSN, "fix", "name the standbys in synchronized_standby_slots")
	}
	switch c.LSN = position; {
	case c.Phase == kafka.Drained:
		c.Phase, c.DrainedXid = kafka.Streaming, 0
	case c.Phase == kafka.Backfilling && s.reviseBackfill():
		return s.useSlot(ctx, position)
	}
	return s.beginTerm(ctx)
}

// reviseBackfill lets the config correct the choice of an unfinished backfill, and reports whether it has.
func (s *session) reviseBackfill() bool {
	c, before := s.checkpoint, selection(s.checkpoint)
	if s.cfg.Backfill == "none" {
		c.EndBackfill()
		return true
	}
	c.BackfillWhere, c.BackfillOrderBy = cmp.Or(s.cfg.BackfillWhere, c.BackfillWhere), cmp.Or(s.cfg.BackfillOrderBy, c.BackfillOrderBy)
	return selection(c) != before
}

func (s *session) checkSources(ctx context.Context) error {
	if err := s.sources.Check(); err != nil || s.hasWorked {
		return err // once it runs, rows that no longer fit become dead letters
	}
	return s.sources.CheckColumns(ctx, s.pool)
}

// beginTerm stamps the checkpoint with this leader and what it has verified, and writes it.
func (s *session) beginTerm(ctx context.Context) error {
	if err := s.conn.Identify(ctx); err != nil {
		return err
	}
	c, system := s.checkpoint, s.conn.System
	c.Succeed(system.Clock)
	c.SystemID, c.Timeline, c.Database, c.Slot = system.ID, system.Timeline, system.Database, s.cfg.Slot
	c.ExactlyOnce, c.VerifiedLSN, c.Interrupted, c.Unreadable = s.cfg.ExactlyOnce, c.LSN, "", false
	s.sources.remember(c)
	return s.claimCheckpoint(ctx)
}
