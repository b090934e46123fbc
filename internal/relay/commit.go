package relay

import (
	"context"
	"fmt"
	"math"
	"time"

	"cdc-relay/internal/kafka"
)

const (
	// checkpointInterval is the least time between checkpoints, and so about what a crash repeats.
	checkpointInterval = 250 * time.Millisecond
	// transactionInterval replaces it while read_committed consumers are waiting for events.
	transactionInterval = 10 * time.Millisecond
	// restlessLag is how far behind the stream must be for fewer, larger transactions to help more than quick ones.
	restlessLag = 250 * time.Millisecond
)

// commit writes a checkpoint whenever there is progress, and only then confirms it to the slot.
func (p *pipeline) commit(ctx context.Context) error {
	for {
		next, due, err := p.nextCheckpoint(ctx)
		if err != nil {
			return fromKafka(err)
		}
		if !due {
			select {
			case <-ctx.Done():
				return nil
			case <-p.producer.Failed():
				return fromKafka(p.producer.Err())
			case <-p.moved:
			case <-p.producer.Progressed():
			}
			continue
		}
		started := time.Now()
		if err := p.confirm(ctx, next); err != nil {
			return err
		}
		p.rest(ctx, started)
	}
}

func (p *pipeline) rest(ctx context.Context, since time.Time) {
	for interval := checkpointInterval; time.Since(since) < interval; {
		var progressed <-chan struct{}
		if p.cfg.ExactlyOnce && interval == checkpointInterval {
			progressed = p.moved
			p.mu.Lock()
			isUrgent := p.producer.Taken() > p.committed && p.readLag < restlessLag && !p.backfilling
			p.mu.Unlock()
			if isUrgent {
				interval = transactionInterval
				continue
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-p.hurry:
			return
		case <-progressed:
		case <-time.After(interval - time.Since(since)):
		}
	}
}

// nextCheckpoint returns a position all of whose events are settled, and whether anything calls for writing it.
// The position is 0 until the backfill is complete.
func (p *pipeline) nextCheckpoint(ctx context.Context) (next mark, due bool, err error) {
	settled, released := p.producer.Settled(), len(p.producer.Delivered()) > 0
	p.mu.Lock()
	next.lsn = p.ledger.acknowledge(settled)
	if p.cfg.ExactlyOnce {
		next.lsn = p.ledger.head.lsn
	}
	c := p.checkpoint
	due = next.lsn > c.LSN || next.lsn > 0 && c.Phase == kafka.Backfilling || released || c.HasDeadLetters != p.keeper.HasLetters()
	if !p.cfg.ExactlyOnce || !due && p.producer.Taken() == p.committed {
		p.mu.Unlock()
		return next, due, nil
	}
	p.cutWanted = true
	p.tryCut()
	p.mu.Unlock()
	select {
	case next = <-p.cuts:
		return next, true, p.producer.WaitSettled(ctx, next.events)
	case <-p.producer.Failed():
		return next, false, p.producer.Err()
	case <-ctx.Done():
		return next, false, ctx.Err()
	}
}

// tryCut ends the open Kafka transaction, unless a database transaction is half in it. The caller holds the lock.
func (p *pipeline) tryCut() {
	boundary := p.ledger.head.events
	if p.backfilling {
		boundary = math.MaxUint64 // rows belong to no transaction
	}
	if events, sealed := p.producer.Seal(boundary); sealed {
		p.cutWanted = false
		p.cuts <- mark{events, p.ledger.head.lsn}
	}
}

func (p *pipeline) confirm(ctx context.Context, next mark) error {
	c := p.checkpoint
	if next.lsn > 0 {
		c.LSN = next.lsn
		c.EndBackfill()
	}
	c.Released, c.HasDeadLetters = p.producer.Delivered(), p.keeper.HasLetters()
	p.mu.Lock()
	if p.verified.sources != nil {
		c.VerifiedLSN = p.verified.lsn
		p.verified.sources.remember(c)
	}
	p.mu.Unlock()
	if p.noCheckpoint == "" {
		if err := p.producer.WriteCheckpoint(ctx, c); err != nil {
			return fromKafka(fmt.Errorf("write the checkpoint: %w", err))
		}
	}
	if stream := p.stream.Load(); stream != nil {
		stream.Confirm(c.LSN)
	}
	if len(c.Released) > 0 {
		if err := p.keeper.RecordReleased(ctx, c.Released); err != nil {
			return err
		}
		p.producer.ForgetDelivered(len(c.Released))
	}
	p.heart.Confirmed(c.LSN)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.confirmed, p.committed, p.backfilled = c.LSN, next.events, c.Phase == kafka.Streaming
	return nil
}
