package relay

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"

	"cdc-relay/internal/deadletter"
	"cdc-relay/internal/kafka"
	"cdc-relay/router"
	"cdc-relay/slot"
)

// failureGrace is how long a pipeline drains after PostgreSQL has gone or begun to shut down, which waits for it.
const failureGrace = 5 * time.Second

// pipeline is a session at work. Its goroutines share what is below; the checkpoint belongs to the committer.
type pipeline struct {
	*session
	producer *kafka.Producer // the session's, which describe may still use after the session has replaced it
	keeper   *deadletter.Keeper
	text     *slot.Transcoder
	since    time.Time
	from     pglogrepl.LSN
	pid      uint32 // of the replication connection

	workers sync.WaitGroup
	ended   chan error    // the first reason to end
	fed     chan struct{} // closed when the feed has returned
	broken  chan struct{} // closed when the committer has returned
	hurry   chan struct{} // closed when the pipeline drains
	moved   chan struct{} // the ledger has something new
	stream  atomic.Pointer[slot.Stream]

	mu           sync.Mutex
	ledger       ledger
	confirmed    pglogrepl.LSN
	committed    uint64 // the events that Kafka transactions have committed
	backfilling  bool   // until the last row has been appended
	backfilled   bool   // and once a checkpoint says that all rows are settled
	stopping     bool   // the feed must not begin another transaction
	stuck        bool   // the feed will not finish its transaction
	readLag      time.Duration
	waitingSince time.Time // the commit time of the open transaction
	cutWanted    bool      // the committer waits for the end of the database transaction
	cuts         chan mark
	verified     verification
}

// relay runs until ctx ends or something fails, and then confirms what it can.
func (s *session) relay(ctx context.Context) error {
	p, err := s.newPipeline(ctx)
	if err != nil {
		return err
	}
	defer p.keeper.Close()
	s.hasWorked = true
	s.heart.Forget()
	s.leading.Store(p)
	s.board.become(Leader)

	work, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	guard, watch := p.newGuard(), &watch{pipeline: p, ticked: time.Now()}
	feed := &feed{pipeline: p, backfill: selection(s.checkpoint)}
	p.start(work, p.cleaner())
	p.start(work, func(ctx context.Context) error { defer close(p.fed); return feed.run(ctx) })
	p.start(work, func(ctx context.Context) error { defer close(p.broken); return p.commit(ctx) })
	p.start(work, p.keeper.Run)
	p.start(work, guard.run)
	p.start(work, watch.run)
	p.start(work, p.beat)

	var reason error
	select {
	case <-ctx.Done():
		s.log.Info("draining")
		if s.drained = p.drain(s.cfg.ShutdownTimeout); !s.drained && p.describe().Backfilling {
			s.log.Warn("the backfill did not finish within --shutdown-timeout; the next leader starts it over, and repeats its rows")
		} else if !s.drained {
			s.log.Warn("not all was acknowledged in time; the next leader publishes the rest", "events", s.producer.Load().Events)
		}
	case reason = <-p.ended:
		if cause, _ := classify(reason, true); cause == CausePostgres && !errors.Is(reason, slot.ErrPublicationMissing) {
			p.drain(failureGrace)
		}
	}
	abort()
	p.closeStream()
	p.workers.Wait()
	s.leading.Store(nil)
	if err := p.explainGap(ctx, reason); err != nil {
		return err
	}
	return watch.explain(reason)
}

func (s *session) newPipeline(ctx context.Context) (*pipeline, error) {
	c := s.checkpoint
	p := &pipeline{
		session: s, producer: s.producer, since: time.Now(), from: c.LSN, pid: s.conn.PgConn().PID(), confirmed: c.LSN, backfilling: c.Phase == kafka.Backfilling, backfilled: c.Phase == kafka.Streaming,
		ended: make(chan error, 1), fed: make(chan struct{}), broken: make(chan struct{}), hurry: make(chan struct{}),
		moved: make(chan struct{}, 1), cuts: make(chan mark, 1),
	}
	var err error
	if p.text, err = slot.NewTranscoder(s.conn.System.Encoding); err != nil && s.cfg.MessagePrefix != "" {
		return nil, setupf("%w", err)
	}
	retries, err := NewRouting(s.cfg) // a router serves one goroutine
	if err != nil {
		return nil, err
	}
	options := deadletter.Options{
		Config: s.cfg, Server: s.server, SystemID: c.SystemID, Producer: s.producer, Log: s.log, From: c.LSN, Parked: &s.parked,
		Route: func(source *router.Source, record *router.Record) (bool, *kafka.Refusal) {
			return retries.RecordStored(source, p.text, record)
		},
	}
	if p.backfilling {
		options.ReadBackfill = func(ctx context.Context, visit func(context.Context, *router.Event) error) error {
			return s.readBackfill(ctx, selection(c), visit)
		}
	}
	if p.keeper, err = deadletter.Open(ctx, options, c.Released); err != nil {
		return nil, err
	}
	if fix := p.keeper.Unavailable(); fix != "" && c.HasDeadLetters {
		return nil, setupf("there are dead letters that later events must wait for, but %s", fix)
	} else if fix != "" {
		s.log.Warn("running without dead letters: an event that cannot be published will block the relay", "fix", fix)
	}
	if s.noCheckpoint != "" {
		s.log.Warn("running without a checkpoint: a slot that someone else moves or replaces will go unnoticed", "fix", s.noCheckpoint)
	}
	return p, nil
}

// start runs a worker. Its error ends the pipeline.
func (p *pipeline) start(ctx context.Context, worker func(context.Context) error) {
	p.workers.Go(func() {
		if err := worker(ctx); err != nil && ctx.Err() == nil {
			select {
			case p.ended <- err:
			default:
			}
		}
	})
}

// drain lets the feed finish its transaction, and reports whether all that was read got confirmed in time.
func (p *pipeline) drain(grace time.Duration) bool {
	p.mu.Lock()
	p.stopping = true
	p.mu.Unlock()
	close(p.hurry)
	for deadline := time.After(grace); ; {
		settled, hopeless := p.drainState()
		if settled || hopeless {
			return settled
		}
		select {
		case <-deadline:
			return false
		case <-p.broken:
			return false
		case <-time.After(2 * time.Millisecond):
		}
	}
}

func (p *pipeline) drainState() (settled, hopeless bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ledger.open && p.stuck {
		// Only the transactions before this one can still be confirmed, and none of them if they share its Kafka transaction.
		return false, p.confirmed >= p.ledger.head.lsn || p.cutWanted
	}
	if p.backfilling {
		return false, p.stuck // an unfinished backfill starts over, so it is worth the wait
	}
	pending := p.producer.Load().Events > 0 || len(p.producer.Delivered()) > 0 || p.cfg.ExactlyOnce && p.committed < p.producer.Taken()
	return p.backfilled && !p.ledger.open && p.confirmed >= p.ledger.head.lsn && !pending, false
}

// closeStream also ends the feed's read. The workers' context has ended, so no stream starts later.
func (p *pipeline) closeStream() {
	for {
		if stream := p.stream.Load(); stream != nil {
			stream.Close(p.fed)
			return
		}
		select {
		case <-p.fed:
			if p.stream.Load() == nil {
				return
			}
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (p *pipeline) describe() *Leading {
	load := p.producer.Load()
	p.mu.Lock()
	defer p.mu.Unlock()
	return &Leading{
		Since: p.since, Backfilling: !p.backfilled, Received: max(p.from, p.ledger.head.lsn), Confirmed: p.confirmed, ReadLag: p.readLag,
		EventsInFlight: load.Events, BytesInFlight: load.Bytes, OldestUnpublished: cmp.Or(load.Oldest, p.waitingSince),
		NoCheckpoint: p.noCheckpoint, NoDeadLetters: p.keeper.Unavailable(),
	}
}
