package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cdc-relay/internal/backfill"
	"cdc-relay/internal/cleanup"
	"cdc-relay/internal/deadletter"
	"cdc-relay/internal/kafka"
	"cdc-relay/slot"
)

// Teardown removes the checkpoint, the slot, the relay's rows in the state schema, and what no other relay can be using.
// It refuses while a relay runs. Unless forced, it also refuses wherever it could discard an event.
func (r *Relay) Teardown(ctx context.Context, force bool) (err error) {
	s := &session{Relay: r}
	if s.conn, err = r.server.Replicate(ctx); err != nil {
		return err
	}
	defer s.conn.Close()
	if err := s.lead(ctx, false); err != nil {
		return err
	}
	found, err := s.freeSlot(ctx)
	if err != nil {
		return err
	}
	// A slot that fills the disk must be removable even when Kafka has gone for good.
	var kafkaErr error
	if s.cluster, kafkaErr = kafka.Connect(ctx, r.cfg); kafkaErr == nil {
		defer s.cluster.Close()
		s.checkpoint, kafkaErr = s.cluster.ReadCheckpoint(ctx, kafka.CheckpointQuery{})
	}
	if errors.Is(kafkaErr, kafka.ErrNoCheckpointTopic) {
		s.noCheckpoint, kafkaErr = kafkaErr.Error(), nil
	}
	// Even force leaves another service's checkpoint alone: a shared name is a mistake that is easily made.
	if c, system := s.checkpoint, s.conn.System; c != nil && (c.SystemID != system.ID || c.Database != system.Database || c.Slot != s.cfg.Slot) {
		s.checkpoint = nil
		kafkaErr = fmt.Errorf("the checkpoint of the name %q is for the slot %q of the database %q on the server %s, which another relay may be using",
			s.cfg.Name, c.Slot, c.Database, c.SystemID)
	}
	if !force {
		if err := errors.Join(kafkaErr, s.objectToTeardown(ctx, found), s.objectToDeletingLetters(ctx)); err != nil {
			return fmt.Errorf("nothing was removed: %w\nWith --force, teardown goes on and discards any such events", err)
		}
	}

	if kafkaErr == nil && s.noCheckpoint == "" {
		var deleted bool
		if deleted, kafkaErr = s.cluster.DeleteCheckpointTopic(ctx); deleted {
			s.log.Info("deleted the checkpoint", "topic", kafka.CheckpointTopic(s.cfg.Name))
		}
	}
	if found != nil {
		if err := slot.Drop(ctx, s.pool, s.cfg.Slot); err != nil {
			return err
		}
		s.log.Info("dropped the slot", "slot", s.cfg.Slot)
	} else {
		s.log.Warn("there is no slot of that name", "slot", s.cfg.Slot)
	}
	if err := s.dropObjects(ctx); err != nil {
		return err
	}
	if kafkaErr != nil {
		return fmt.Errorf("PostgreSQL is done, but the topic %s was kept. Once no relay needs it, delete it yourself: %w", kafka.CheckpointTopic(s.cfg.Name), kafkaErr)
	}
	s.log.Info("torn down; outbox tables and event topics are kept")
	return nil
}

// objectToTeardown returns an error unless all events are known to be published.
func (s *session) objectToTeardown(ctx context.Context, found *slot.Slot) error {
	if c := s.checkpoint; c != nil {
		if err := (Inspector{s}).CheckGap(ctx, found, c); err != nil {
			return err
		}
		// Events of a source that this command line leaves out would not be counted.
		if slices.ContainsFunc(c.Sources, func(source string) bool { return !slices.Contains(s.sources.names(), source) }) {
			return fmt.Errorf("the relay has been publishing %q. Give teardown the same settings", c.Sources)
		}
		for _, table := range s.sources.Published() {
			if !c.Backfill {
				break
			}
			if rows, err := backfill.Count(ctx, s.pool, table, selection(c), 1); err != nil || rows > 0 {
				return errors.Join(err, fmt.Errorf("the rows of %s have not all been published. Run the relay first", table))
			}
		}
	}
	if found == nil {
		return nil
	}
	if found.Invalidated != "" || s.sources.Publication == nil {
		return fmt.Errorf("%w: the slot %q is invalidated, or has no publication %q", ErrGap, s.cfg.Slot, s.cfg.Publication)
	}
	waiting, err := slot.CountWaiting(ctx, s.pool, s.cfg.Slot, s.cfg.Publication, s.router)
	if waiting > 0 {
		return fmt.Errorf("events in the slot are unpublished (at least %d). Run the relay until it has caught up", waiting)
	}
	return err
}

func (s *session) objectToDeletingLetters(ctx context.Context) error {
	parked, _, err := deadletter.Totals(ctx, s.pool, s.cfg.Name)
	if parked > 0 {
		return fmt.Errorf("events are parked (%d). See cdc-relay dead-letters list", parked)
	}
	if slot.HasCode(err, "42P01") { // there is no table
		return nil
	}
	return err
}

// dropObjects takes any other logical slot for a sign that the publication and the schema are shared.
func (s *session) dropObjects(ctx context.Context) error {
	var shared, isOurKind bool
	err := s.pool.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database()),
		       EXISTS (SELECT FROM pg_publication WHERE pubname = $1 AND pubviaroot AND NOT (puballtables OR pubupdate OR pubdelete OR pubtruncate))`,
		s.cfg.Publication).Scan(&shared, &isOurKind)
	if err != nil {
		return err
	}
	access, err := deadletter.CheckAccess(ctx, s.pool)
	if err != nil {
		return err
	}
	if access.Usable {
		if _, err := s.pool.Exec(ctx, `DELETE FROM `+deadletter.Table+` WHERE relay = $1`, s.cfg.Name); err != nil {
			return err
		}
	}
	if err := errors.Join(cleanup.Forget(ctx, s.pool, s.cfg.Name), s.unmark(ctx)); err != nil {
		return err
	}

	var errs []error
	drop := func(what, sql, reasonToKeep string) {
		if shared {
			reasonToKeep = "another slot of this database may need it"
		}
		if reasonToKeep == "" {
			_, err := s.pool.Exec(ctx, sql)
			if !slot.HasCode(err, "42501", "2BP01") { // it has another owner, or holds something else
				if errs = append(errs, err); err == nil {
					s.log.Info("dropped the " + what)
				}
				return
			}
			reasonToKeep = err.Error()
		}
		s.log.Info("kept the "+what, "reason", reasonToKeep, "to_remove", sql)
	}
	if s.sources.Publication != nil {
		reason := ""
		if !isOurKind || !s.cfg.CreatePublication {
			reason = "someone else may have made it"
		}
		drop("publication", "DROP PUBLICATION "+slot.Identifier(s.cfg.Publication), reason)
	}
	if access.SchemaExists {
		reason, inUse := "", true
		if access.Exists && (s.pool.QueryRow(ctx, `SELECT EXISTS (SELECT FROM `+deadletter.Table+`)`).Scan(&inUse) != nil || inUse) {
			reason = "it may hold another relay's dead letters"
		}
		drop("state schema", fmt.Sprintf("DROP TABLE IF EXISTS %s, %s, %s; DROP SCHEMA %s", deadletter.Table, markTable, cleanup.StateTables, slot.StateSchema), reason)
	}
	return errors.Join(errs...)
}
