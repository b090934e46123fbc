package tail

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"cdc-relay/internal/config"
	"cdc-relay/internal/relay"
	"cdc-relay/router"
	"cdc-relay/slot"
)

// Stream visits the events that commit from now on, until ctx ends or visit fails. It reads a temporary slot, and
// leaves the configured one alone.
func Stream(ctx context.Context, cfg *config.Config, routes *relay.Routing, log *slog.Logger, visit func(*Event) error) error {
	server := relay.NewServer(cfg)
	server.Application = "cdc-relay tail"
	pool, err := server.Pool()
	if err != nil {
		return err
	}
	defer pool.Close()
	if publication, err := slot.FindPublication(ctx, pool, cfg.Publication); err != nil {
		return err
	} else if publication == nil {
		return fmt.Errorf("publication %q does not exist, and tail creates nothing. Name one with --publication, or run cdc-relay setup", cfg.Publication)
	}
	connection, err := server.Replicate(ctx)
	if err != nil {
		return err
	}
	defer connection.Close()
	text, err := slot.NewTranscoder(connection.System.Encoding)
	if err != nil && cfg.MessagePrefix != "" {
		return err
	}
	options := slot.StreamOptions{Slot: "cdc_relay_tail_" + strings.ToLower(rand.Text()), Publication: cfg.Publication, MaxMessageSize: int(cfg.MaxEventSize)}
	if options.From, err = connection.Create(ctx, options.Slot, slot.CreateOptions{Temporary: true}); err != nil {
		return err
	}
	if err := connection.EndSnapshot(ctx); err != nil {
		return err
	}
	stream, err := connection.Stream(ctx, options)
	if err != nil {
		return err
	}
	log.Info("reading from a temporary slot", "slot", options.Slot, "from", options.From.String())

	group, running := errgroup.WithContext(ctx)
	stopped := make(chan struct{})
	group.Go(func() error {
		defer stream.Close(stopped)
		return stream.Report(running)
	})
	group.Go(func() error {
		defer close(stopped)
		events, confirmed := slot.NewEvents(stream, pool, routes, text, nil), options.From
		for running.Err() == nil {
			step, err := events.Next(running)
			switch {
			case err != nil:
			case step == slot.Committed || step == slot.Reached:
				if events.Position > confirmed {
					confirmed = events.Position
					stream.Confirm(confirmed)
				}
			case step == slot.Oversized:
				err = visit(&Event{Position: events.Event.String(), Error: fmt.Sprintf("its %d bytes are past max-event-size", events.Size)})
			case step == slot.Changed:
				if event := route(routes, &events.Event); event != nil {
					err = visit(event)
				}
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// route returns an event that owns its memory, or nil if nothing would be published.
func route(routes *relay.Routing, source *router.Event) *Event {
	var record router.Record
	before := time.Now()
	publish, refusal := routes.Record(source, &record)
	event := &Event{ID: string(record.ID), Position: source.String()}
	if refusal != nil {
		event.Error = refusal.Detail
		return event
	} else if !publish {
		return nil
	}
	event.ownTimestamp = record.Timestamp.Before(before) || record.Timestamp.After(time.Now())
	event.Record = &Record{
		Topic: string(record.Topic), Key: bytes.Clone(record.Key), Value: bytes.Clone(record.Value), Headers: []Header{}, Timestamp: record.Timestamp.UTC(),
	}
	if record.Partition != router.AnyPartition {
		event.Partition = &record.Partition
	}
	for _, header := range record.Headers {
		event.Headers = append(event.Headers, Header{bytes.Clone(header.Key), bytes.Clone(header.Value)})
	}
	return event
}
