package relay

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pglogrepl"

	"cdc-relay/decoder"
	"cdc-relay/internal/backfill"
	"cdc-relay/router"
	"cdc-relay/slot"
)

// feed moves events from the table and then the stream into the producer. It is the per-event path, and owns the
// replication connection and the relay's router.
type feed struct {
	*pipeline
	backfill backfill.Selection
	record   router.Record
	appended uint64 // the producer's count after our last event
	warned   time.Time
}

func (f *feed) run(ctx context.Context) error {
	defer f.giveUp()
	defer f.producer.Flush()
	if f.backfilling {
		if err := f.publishRows(ctx); err != nil {
			return err
		}
	}
	f.keeper.Pass(router.Position{CommitLSN: f.from - 1, Ordinal: math.MaxInt64})
	f.mu.Lock()
	f.backfilling = false
	f.mu.Unlock()
	f.advance(f.from, true)
	signal(f.moved)
	// Until a checkpoint ends the backfill, a restart redoes it, and would repeat what the stream had published.
	for !f.isBackfilled() {
		if !sleep(ctx, 5*time.Millisecond) {
			return ctx.Err()
		}
	}

	stream, err := f.conn.Stream(ctx, slot.StreamOptions{
		Slot: f.cfg.Slot, Publication: f.cfg.Publication, From: f.from, MaxMessageSize: int(f.cfg.MaxEventSize),
	})
	if err != nil {
		return err
	}
	f.stream.Store(stream)
	// Now that nobody else can move the slot, see that nobody has since it was judged.
	if found, err := slot.Find(ctx, f.pool, f.cfg.Slot); err != nil {
		return err
	} else if found == nil || found.Confirmed > f.from {
		return fmt.Errorf("the slot %q changed while the stream was starting", f.cfg.Slot)
	}
	f.start(ctx, stream.Report)
	f.log.Info("streaming", "slot", f.cfg.Slot, "lsn", f.from, "exactly_once", f.cfg.ExactlyOnce)
	stream.BeforeRead(func() error {
		f.producer.Flush()
		signal(f.moved)
		return ctx.Err()
	})
	return f.publishStream(ctx, slot.NewEvents(stream, f.pool, f.router, f.text, f.sources.Tables))
}

func (f *feed) isBackfilled() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.backfilled
}

func (f *feed) giveUp() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stuck = true
	signal(f.moved)
}

func (f *feed) publishStream(ctx context.Context, events *slot.Events) error {
	event := &events.Event
	for {
		step, err := events.Next(ctx)
		if err != nil {
			return err
		}
		switch step {
		case slot.Began:
			if !f.begin(event.Change.CommitTime, events.Lag) {
				return nil
			}
		case slot.Committed, slot.Reached:
			f.advance(events.Position, step == slot.Committed)
		case slot.Ignored:
			f.ignore(event.Change.Prefix)
		case slot.Changed, slot.Oversized:
			if event.Change.Kind != decoder.Logical || event.Change.Transactional {
				err = f.publish(ctx, event, events.Size)
			} else {
				err = f.publishLoose(ctx, event, events.Size)
			}
			if err != nil {
				return err
			}
		}
	}
}

// publishLoose handles a non-transactional message, which only Connect's formats turn into a record.
func (f *feed) publishLoose(ctx context.Context, event *router.Event, size int) error {
	if f.cfg.Connect == nil {
		return nil
	}
	if err := f.publish(ctx, event, size); err != nil {
		return err
	}
	f.advance(event.Change.EndLSN, false)
	return nil
}

func (f *feed) publish(ctx context.Context, event *router.Event, size int) (err error) {
	if f.keeper.Has(&event.Source) {
		f.producer.Pass(event.Position)
		return nil
	}
	if size > int(f.cfg.MaxEventSize) {
		f.board.report(byFeed, CauseBlocked, fmt.Errorf("the event at %s, of transaction %d, has %d bytes, more than --max-event-size (%d). "+
			"Raise that to have it published or parked", event.Position, event.Xid, size, f.cfg.MaxEventSize))
		f.producer.Flush()
		f.giveUp()
		<-ctx.Done()
		return ctx.Err()
	}
	if publish, refusal := f.router.Record(event, &f.record); publish {
		var count uint64
		if count, err = f.producer.Append(ctx, &f.record, &event.Source, refusal); err != nil {
			return fromKafka(err)
		}
		f.appended = count
	}
	return nil
}

func (f *feed) begin(commitTime time.Time, lag time.Duration) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stopping {
		return false
	}
	f.ledger.begin()
	f.waitingSince, f.readLag = commitTime, lag
	return true
}

// advance enters the end of a transaction, or a position between two, in the ledger.
func (f *feed) advance(lsn pglogrepl.LSN, isCommit bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case isCommit:
		f.ledger.commit(f.appended, lsn)
		f.waitingSince = time.Time{}
	case !f.stopping: // else a busy server would keep the drain going
		f.ledger.reach(f.appended, lsn)
		if !f.ledger.open {
			f.readLag = 0
		}
	}
	if f.cutWanted {
		f.tryCut()
	}
}

func (f *feed) ignore(prefix []byte) {
	if string(prefix) != "outbox" || f.cfg.MessagePrefix != "" || f.cfg.Connect != nil {
		return
	}
	if f.ignoredMessages.Add(1); time.Since(f.warned) > 10*time.Minute {
		f.warned = time.Now()
		f.log.Warn("a message with the prefix outbox was not relayed; set --message-prefix outbox to relay such messages")
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
