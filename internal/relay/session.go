package relay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"time"

	"cdc-relay/internal/backfill"
	"cdc-relay/internal/kafka"
	"cdc-relay/slot"
)

const (
	standbyInterval = 200 * time.Millisecond
	// slotReleaseWait covers the moment between the end of a leader's lock and the release of its slot.
	slotReleaseWait = 3 * time.Second
)

// session is one period of leadership.
type session struct {
	*Relay
	cluster  *kafka.Cluster
	conn     *slot.Connection
	producer *kafka.Producer
	sources  *Sources

	checkpoint   *kafka.Checkpoint
	noCheckpoint string           // the grant that is missing, if the checkpoint lives in memory only
	rows         *backfill.Reader // the snapshot to backfill from
	rowsAreNewer bool             // than the slot, so that the stream has some of them too
	drained      bool             // the pipeline has stopped with all confirmed
}

// withSession connects and leads for as long as work runs. Kafka comes first, so that a copy that cannot reach it
// never takes the slot.
func (r *Relay) withSession(ctx context.Context, standBy bool, work func(*session) error) (err error) {
	s := &session{Relay: r}
	if s.cluster, err = kafka.Connect(ctx, r.cfg); err != nil {
		return fromKafka(err)
	}
	defer s.cluster.Close()
	if s.conn, err = r.server.Replicate(ctx); err != nil {
		return err
	}
	defer s.conn.Close()
	if err := s.lead(ctx, standBy); err != nil {
		return err
	}
	if _, err := s.freeSlot(ctx); err != nil { // before fencing anyone
		return err
	}
	if err := s.newProducer(ctx); err != nil {
		return err
	}
	defer func() {
		if s.producer.Close(); s.rows != nil {
			s.rows.Close()
		}
	}()
	return work(s)
}

func (s *session) newProducer(ctx context.Context) error {
	options := kafka.Options{Topics: s.topics, History: &s.history, OnLatency: s.OnLatency}
	if s.cfg.ExactlyOnce {
		options.TransactionalID = s.transactionalID()
	}
	producer, err := kafka.NewProducer(ctx, s.cluster, options)
	if err == nil {
		s.producer = producer
	}
	return fromKafka(err)
}

// TransactionalID differs between services even where their names do not, so that none fences another.
func TransactionalID(name, systemID, slotName string) string {
	return fmt.Sprintf("cdc-relay.%s.%s.%s", name, systemID, slotName)
}

func (s *session) transactionalID() string {
	return TransactionalID(s.cfg.Name, s.conn.System.ID, s.cfg.Slot)
}

// findSources keeps off the replication connection. What that has cached of the present catalog, it would use to
// decode the past: it would skip rows from before the publication without a word, and misread their columns.
func (s *session) findSources(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, s.cfg.StallTimeout)
	defer cancel()
	s.sources, err = FindSources(ctx, s.pool, s.cfg, s.router)
	return err
}

func (s *session) claim() slot.Claim {
	return slot.Claim{Slot: s.cfg.Slot, Name: s.cfg.Name, Sources: s.sources.names()}
}

func (s *session) lead(ctx context.Context, standBy bool) error {
	if err := s.findSources(ctx); err != nil {
		return err
	}
	claim := s.claim()
	if err := s.conn.Announce(ctx, claim); err != nil {
		return err
	}
	for attempt, started := 0, time.Now(); ; attempt++ {
		leads, err := s.conn.TryLead(ctx, claim)
		if err != nil {
			return err
		}
		if leads && attempt > 0 {
			return s.findSources(ctx) // they may have changed meanwhile
		}
		if leads {
			return nil
		}
		if standBy && !s.hadCheckpoint && bits.OnesCount(uint(attempt)) <= 1 { // ever more rarely, as there may never be one
			s.lookForCheckpoint(ctx)
		}
		if attempt == 0 {
			if err := s.conn.CheckLeader(ctx, claim); err != nil {
				return err
			}
			if standBy {
				s.hasWorked = true
				s.board.become(Standby)
				s.log.Info("standing by", "slot", s.cfg.Slot)
			}
		}
		if !standBy && time.Since(started) > slotReleaseWait {
			return setupf("a relay is running on the slot %q. Stop it first", s.cfg.Slot)
		}
		if !sleep(ctx, standbyInterval) {
			return ctx.Err()
		}
	}
}

// freeSlot returns the slot, or nil if there is none, once it is clear that the relay can use it.
func (s *session) freeSlot(ctx context.Context) (*slot.Slot, error) {
	ctx, cancel := context.WithTimeout(ctx, s.cfg.StallTimeout+slotReleaseWait)
	defer cancel()
	for started := time.Now(); ; sleep(ctx, 20*time.Millisecond) {
		found, err := slot.Find(ctx, s.conn, s.cfg.Slot)
		switch {
		case err != nil || found == nil:
			return nil, err
		case found.Plugin == "":
			return nil, setupf("the slot %q is a physical one. Choose another name with --slot", s.cfg.Slot)
		case found.Database != s.conn.System.Database:
			return nil, setupf("the slot %q belongs to the database %q, and slot names are shared by the whole server. "+
				"Choose another with --slot", s.cfg.Slot, found.Database)
		case found.Plugin != "pgoutput":
			return nil, setupf("the slot %q uses the plugin %s, and the relay reads only pgoutput. Create a publication for the outbox, "+
				"then a second slot with the plugin pgoutput. Let the old slot's reader catch up and stop it, start the relay "+
				"with --slot set to the new slot, and drop the old one", s.cfg.Slot, found.Plugin)
		case found.HolderPID == 0:
			return found, nil
		}
		switch evicted, err := s.conn.Evict(ctx, s.claim(), found.HolderPID); {
		case err != nil:
			return nil, err
		case evicted:
			started = time.Now()
		case time.Since(started) > slotReleaseWait:
			return nil, setupf("the slot %q is held by %s, which is no cdc-relay. Stop that first",
				s.cfg.Slot, slot.DescribeBackend(ctx, s.conn, found.HolderPID))
		}
	}
}

// readCheckpoint leaves the checkpoint nil if there is none.
func (s *session) readCheckpoint(ctx context.Context, createTopic bool) (err error) {
	query := kafka.CheckpointQuery{CreateTopic: createTopic, Certain: true}
	s.checkpoint, err = s.cluster.ReadCheckpoint(ctx, query)
	if !s.cfg.ExactlyOnce && (errors.Is(err, kafka.ErrTransactionOpen) || err == nil && s.checkpoint != nil && s.checkpoint.ExactlyOnce) {
		// The predecessor used transactions. Without the right to end its last one, the broker's timeout does.
		if err := s.cluster.Fence(ctx, s.transactionalID()); err != nil && !errors.Is(err, kafka.ErrNotPermitted) {
			return fromKafka(err)
		}
		s.checkpoint, err = s.cluster.ReadCheckpoint(ctx, query)
	}
	s.hadCheckpoint = s.hadCheckpoint || s.checkpoint != nil
	if errors.Is(err, kafka.ErrNoCheckpointTopic) {
		return s.doWithoutCheckpoint(ctx, err)
	}
	return fromKafka(err)
}

// doWithoutCheckpoint refuses once there is a checkpoint, which a slot that moved on would contradict.
func (s *session) doWithoutCheckpoint(ctx context.Context, why error) error {
	if s.cfg.ExactlyOnce || s.hadCheckpoint {
		return fromKafka(fmt.Errorf("%w: %w", kafka.ErrNotPermitted, why))
	}
	if marked, err := s.isMarked(ctx); err != nil {
		return err
	} else if marked {
		return fromKafka(fmt.Errorf("%w: %w. This relay has had a checkpoint. If that is gone for good, delete the relay's row from %s",
			kafka.ErrNotPermitted, why, markTable))
	}
	s.noCheckpoint = why.Error()
	return nil
}

// claimCheckpoint writes the checkpoint outside the pipeline, while no event is in flight.
func (s *session) claimCheckpoint(ctx context.Context) error {
	if s.noCheckpoint != "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.cfg.StallTimeout)
	defer cancel()
	if s.cfg.ExactlyOnce {
		s.producer.Seal(math.MaxUint64)
	}
	err := s.producer.WriteCheckpoint(ctx, s.checkpoint)
	if refusal, ok := errors.AsType[*kafka.Refusal](err); ok && refusal.Reason == kafka.TopicForbidden {
		return s.doWithoutCheckpoint(ctx, fmt.Errorf("%w: %s", kafka.ErrNoCheckpointTopic, kafka.CheckpointGrant(s.cfg.Name)))
	}
	if err != nil {
		return fromKafka(fmt.Errorf("write the checkpoint: %w", err))
	}
	s.hadCheckpoint = true
	return s.mark(ctx)
}
