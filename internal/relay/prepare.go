package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"

	"cdc-relay/internal/backfill"
	"cdc-relay/internal/kafka"
	"cdc-relay/slot"
)

// maxUnaskedBackfill is the most rows that are taken for pending events rather than history.
const maxUnaskedBackfill = 1000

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
		publicationGap.untilNow(e.system)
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

// start handles a relay that has no position yet. It adopts an existing slot as it is, or else creates one.
func (s *session) start(ctx context.Context, found *slot.Slot, options SetupOptions) (err error) {
	if err := s.checkSources(ctx); err != nil {
		return err
	}
	planned := cmp.Or(s.checkpoint, &kafka.Checkpoint{})
	if found != nil && (found.Invalidated != "" || s.sources.Publication == nil) && !options.AcceptGap {
		g := &gap{what: fmt.Sprintf("the slot %q exists without the publication %q", s.cfg.Slot, s.cfg.Publication), from: found.Confirmed}
		if g.advice = "If the publication has another name, set --publication. "; found.Invalidated != "" {
			g.what, g.advice = fmt.Sprintf("the server has invalidated the slot %q (%s)", s.cfg.Slot, found.Invalidated), ""
		}
		return g.untilNow(s.conn.System)
	}
	if found == nil && !options.AcceptGap && (s.checkpoint == nil || s.cfg.Backfill != "auto") {
		if err := s.planBackfill(ctx, planned); err != nil {
			return err
		}
	}
	if s.checkpoint == nil && s.noCheckpoint == "" {
		if err := s.readCheckpoint(ctx, true); err != nil {
			return err
		}
		if s.checkpoint != nil {
			return fromKafka(errors.New("a broker did not know of the checkpoint topic at first"))
		}
	}
	s.checkpoint = planned
	switch {
	case found == nil:
		return s.createFirstSlot(ctx, options.isSetup)
	case found.Invalidated != "" || s.sources.Publication == nil:
		return s.acceptGap(ctx, found, false, 0)
	}
	return s.useSlot(ctx, found.Confirmed)
}

func (s *session) planBackfill(ctx context.Context, c *kafka.Checkpoint) error {
	c.Backfill, c.BackfillWhere, c.BackfillOrderBy = s.cfg.Backfill != "none", s.cfg.BackfillWhere, s.cfg.BackfillOrderBy
	if !c.Backfill {
		return nil
	}
	for _, table := range s.sources.Published() {
		count, err := backfill.Count(ctx, s.pool, table, selection(c), maxUnaskedBackfill+1)
		switch {
		case slot.HasCode(err, "42501"):
			return setupf("%w. Run GRANT SELECT ON %s TO the relay's role, or leave existing rows out with --backfill none", err, table.Quoted())
		case backfill.IsMistake(err):
			return usagef("--backfill-where or --backfill-order-by: %w", err)
		case err != nil:
			return err
		case count > maxUnaskedBackfill && s.cfg.Backfill == "auto" && c.BackfillWhere == "":
			return usagef("%s has more than 1,000 rows, which may be history, so nothing was changed. Choose what to publish: "+
				"--backfill all, --backfill none, or a filter such as --backfill-where 'sent = false'", table)
		}
	}
	return nil
}

func selection(c *kafka.Checkpoint) backfill.Selection {
	return backfill.Selection{Where: c.BackfillWhere, OrderBy: c.BackfillOrderBy}
}

// createFirstSlot records the phase first, so that a crash can neither skip the backfill nor look like a lost slot.
func (s *session) createFirstSlot(ctx context.Context, isSetup bool) error {
	refusal := func() error {
		if s.noCheckpoint == "" || isSetup {
			return nil
		}
		return setupf("the slot %q does not exist, and without a checkpoint a first start cannot be told from a lost slot (%s). "+
			"Fix that, or create the slot with cdc-relay setup", s.cfg.Slot, s.noCheckpoint)
	}
	if err := refusal(); err != nil {
		return err
	}
	if err := s.ensurePublication(ctx); err != nil {
		return err
	}
	s.checkpoint.Phase = kafka.Creating
	if err := s.beginTerm(ctx); err != nil {
		return err
	}
	if err := refusal(); err != nil {
		return err
	}
	position, err := s.createSlot(ctx)
	if err != nil {
		return err
	}
	if s.checkpoint.Backfill {
		if err := s.openSnapshot(ctx); err != nil {
			return err
		}
	}
	if err := s.conn.EndSnapshot(ctx); err != nil {
		return err
	}
	return s.useSlot(ctx, position)
}

func (s *session) openSnapshot(ctx context.Context) error {
	snapshot, err := s.conn.ExportSnapshot(ctx)
	if err == nil {
		s.rows, err = backfill.Open(ctx, s.server, snapshot)
	}
	return err
}

// useSlot starts a term at the slot's position. Rows from before it count as relayed only after a full backfill.
func (s *session) useSlot(ctx context.Context, position pglogrepl.LSN) (err error) {
	c := s.checkpoint
	if c.LSN, c.Phase, c.CoveredFromXid = position, kafka.Streaming, 0; c.Backfill {
		c.Phase = kafka.Backfilling
	}
	if !c.Backfill || c.BackfillWhere != "" {
		if c.CoveredFromXid, err = slot.NextXid(ctx, s.conn); err != nil {
			return err
		}
	}
	return s.beginTerm(ctx)
}

func (s *session) ensurePublication(ctx context.Context) error {
	if s.sources.Publication != nil {
		return nil
	}
	sql, err := s.sources.PublicationSQL(ctx, s.pool)
	if err != nil {
		return err
	}
	if !s.cfg.CreatePublication {
		return setupf("the publication %q does not exist. Run %s", s.cfg.Publication, sql)
	}
	if _, err := s.pool.Exec(ctx, sql); slot.HasCode(err, "42501") {
		return setupf("create the publication: %w. Have the table's owner run %s", err, sql)
	} else if err != nil {
		return fmt.Errorf("create the publication: %w", err)
	}
	s.log.Info("created the publication", "publication", s.cfg.Publication)
	return s.findSources(ctx)
}

// createSlot leaves the connection in the slot's snapshot. It names the transactions that keep it waiting.
func (s *session) createSlot(ctx context.Context) (pglogrepl.LSN, error) {
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	go func(pid uint32) {
		for pause := time.Second; sleep(waiting, pause); pause *= 2 {
			if blockers, _ := slot.Blockers(waiting, s.pool, pid); len(blockers) > 0 {
				s.log.Warn("creating the slot waits for open transactions", "blockers", blockers)
			}
		}
	}(s.conn.PgConn().PID())
	position, err := s.conn.Create(ctx, s.cfg.Slot, slot.CreateOptions{Failover: s.cfg.FailoverSlot})
	if err == nil {
		s.log.Info("created the slot", "slot", s.cfg.Slot, "lsn", position)
	}
	return position, err
}
