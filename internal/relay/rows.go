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

// publishRows backfills from the slot's snapshot. After setup or a crash that is gone, so it reads a new one, and
// leaves out the rows that the stream is going to bring.
func (f *feed) publishRows(ctx context.Context) (err error) {
	var streamed *backfill.RowSet // nil until it is needed
	if f.rows != nil {
		streamed = &backfill.RowSet{}
	} else if f.rows, err = backfill.Open(ctx, f.server, ""); err != nil {
		return err
	}
	defer f.rows.Close()
	ctx, finish := context.WithCancelCause(ctx)
	var pinger sync.WaitGroup
	defer pinger.Wait()
	defer finish(nil)
	pinger.Go(func() { // the server ends an idle leader's session
		for sleep(ctx, f.cfg.StallTimeout/4) {
			if err := f.conn.Identify(context.WithoutCancel(ctx)); err != nil {
				finish(err)
			}
		}
	})

	position := router.Position{CommitLSN: f.from - 1}
	err = f.sources.readRows(ctx, f.pool, f.rows, f.sources.Published(), f.backfill, func(event *router.Event) (err error) {
		if streamed == nil {
			if streamed, err = f.previewStream(ctx); err != nil {
				return err
			}
		}
		if streamed.Has(event) {
			return nil
		}
		event.Position, event.LSN = position, f.from
		if position.Ordinal++; position.Ordinal%rowsPerFlush == 0 {
			f.producer.Flush()
		}
		return f.publish(ctx, event, len(event.Data))
	})
	if backfill.IsMistake(err) && (f.backfill.Where != "" || f.backfill.OrderBy != "") {
		return usagef("--backfill-where or --backfill-order-by: %w", err)
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	f.producer.Flush()
	f.log.Info("backfilled", "rows", position.Ordinal)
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
