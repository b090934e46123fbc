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
	if s.checkpoint == nil && !options.AcceptGap {
		if lost, err := s.judgeMissingCheckpoint(ctx, found); err != nil {
			return err
		} else if lost {
			s.log.Warn("the checkpoint is gone, so the slot is taken as it is; if the first backfill had not finished, run cdc-relay backfill")
		}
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

// repeatBackfill starts a backfill in the first term of a process that is to have one at every start.
func (s *session) repeatBackfill(ctx context.Context) error {
	if s.cfg.Backfill != "always" || s.hasRepeatedBackfill {
		return nil
	}
	if s.checkpoint.Phase != kafka.Backfilling {
		if err := s.planBackfill(ctx, s.checkpoint); err != nil {
			return err
		}
		s.checkpoint.Phase = kafka.Backfilling
		if err := s.beginTerm(ctx); err != nil {
			return err
		}
	}
	s.hasRepeatedBackfill = true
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
	if err := s.useSlot(ctx, position); err != nil || !isSetup || s.rows == nil {
		return err
	}
	return s.endEmptyBackfill(ctx)
}

// endEmptyBackfill spares the next start a backfill without the slot's snapshot.
func (s *session) endEmptyBackfill(ctx context.Context) error {
	for _, table := range s.sources.Published() {
		if has, err := s.rows.HasRows(ctx, table, selection(s.checkpoint)); has || err != nil {
			return err
		}
	}
	s.checkpoint.EndBackfill()
	return s.claimCheckpoint(ctx)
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
