package relay

import (
	"cmp"
	"context"
	"sync"

	"cdc-relay/decoder"
	"cdc-relay/heartbeat"
	"cdc-relay/internal/backfill"
	"cdc-relay/router"
	"cdc-relay/slot"
)

const rowsPerFlush = 256

func (s *Sources) readRows(ctx context.Context, db slot.Querier, rows *backfill.Reader, tables []slot.Relation,
	selection backfill.Selection, visit func(*router.Event) error,
) error {
	for _, relation := range tables {
		table, err := s.Describe(ctx, db, relation)
		if err != nil {
			return err
		}
		if err := rows.Read(ctx, relation, table, selection, visit); err != nil {
			return err
		}
	}
	return nil
}

// readBackfill visits the chosen rows in the slot's snapshot. After setup or a crash that is gone, so the session's
// first call takes a new one.
func (s *session) readBackfill(ctx context.Context, chosen backfill.Selection, visit func(context.Context, *router.Event) error) (err error) {
	if s.rows == nil {
		if s.rows, err = backfill.Open(ctx, s.server, ""); err != nil {
			return err
		}
		s.rowsAreNewer = true
	}
	ctx, finish := context.WithCancelCause(ctx)
	var pinger sync.WaitGroup
	defer pinger.Wait()
	defer finish(nil)
	pinger.Go(func() { // the server ends an idle leader's session
		for sleep(ctx, s.cfg.StallTimeout/4) {
			if err := s.conn.Identify(context.WithoutCancel(ctx)); err != nil {
				finish(err)
			}
		}
	})
	err = s.sources.readRows(ctx, s.pool, s.rows, s.sources.Published(), chosen, func(event *router.Event) error { return visit(ctx, event) })
	if backfill.IsMistake(err) && (chosen.Where != "" || chosen.OrderBy != "") {
		return usagef("--backfill-where or --backfill-order-by: %w", err)
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// publishRows backfills, and leaves out the rows that the stream is going to bring.
func (f *feed) publishRows(ctx context.Context) error {
	var streamed *backfill.RowSet // nil until it is needed
	var read, published int64
	err := f.readBackfill(ctx, f.backfill, func(ctx context.Context, event *router.Event) (err error) {
		event.Position, event.LSN = f.keeper.RowPosition(read), f.from
		read++
		if f.rowsAreNewer && streamed == nil {
			if streamed, err = f.previewStream(ctx); err != nil {
				return err
			}
		}
		if streamed != nil && streamed.Has(event) {
			return nil
		}
		if published++; published%rowsPerFlush == 0 {
			f.producer.Flush()
		}
		return f.publish(ctx, event, len(event.Data))
	})
	if err != nil {
		return err
	}
	f.rows.Close()
	f.producer.Flush()
	f.log.Info("backfilled", "rows", published)
	return nil
}

// previewStream returns the rows that the slot holds so far, and confirms none. If they are too many it returns no
// row at all, since the backfill would otherwise put the rest ahead of those.
func (f *feed) previewStream(ctx context.Context) (*backfill.RowSet, error) {
	conn, err := f.server.Replicate(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := conn.Announce(ctx, f.claim()); err != nil { // so that a successor knows whose it is
		return nil, err
	}
	end, err := heartbeat.Write(ctx, conn)
	if err != nil {
		return nil, err
	}
	stream, err := conn.Stream(ctx, slot.StreamOptions{
		Slot: f.cfg.Slot, Publication: f.cfg.Publication, From: f.from, MaxMessageSize: int(f.cfg.MaxEventSize),
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		_ = stream.Report(ctx) // the read fails too
		stream.Close(stopped)
	})
	defer reporter.Wait()
	defer close(stopped)
	defer cancel()

	rows := &backfill.RowSet{}
	for events := slot.NewEvents(stream, f.pool, f.router, f.text, f.sources.Tables); events.Position <= end; {
		step, err := events.Next(ctx)
		if err != nil {
			return nil, err
		}
		if step == slot.Changed && events.Event.Change.Kind == decoder.Insert && !rows.Add(&events.Event) {
			f.log.Warn("the slot holds too many rows to leave them out of the backfill, so they are published twice")
			return &backfill.RowSet{}, nil
		}
	}
	return rows, nil
}
