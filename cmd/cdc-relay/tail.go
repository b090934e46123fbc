package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"cdc-relay/internal/config"
	"cdc-relay/internal/relay"
	"cdc-relay/internal/tail"
)

func init() {
	register("tail", "Print the records that would be published, or compare them with Debezium's.", &tailVerb{})
}

type tailVerb struct {
	Compare bool          `help:"Read what the running Debezium writes to Kafka, and print only the events that differ."`
	Wait    time.Duration `default:"30s" help:"With --compare, how long to wait for Debezium's record of an event."`
	Limit   uint          `placeholder:"N" help:"Stop after this many events."`
}

func (*tailVerb) Help() string {
	return `Prints one JSON line for each event that commits from now on. It reads a temporary slot and writes nothing to
Kafka, so it can run beside Debezium or the relay. With --compare, the exit code is 1 unless every event matched.

Examples:

    cdc-relay tail --postgres postgres://relay@db/shop
    cdc-relay tail --compare --limit 10000 --debezium connector.json --worker connect.properties`
}

var errEnough = errors.New("the limit is reached")

func (v *tailVerb) Run(ctx context.Context, cfg *config.Config, log *slog.Logger) error {
	routes, err := relay.NewRouting(cfg)
	if err != nil {
		return usageError(err)
	}
	lines := json.NewEncoder(os.Stdout)
	lines.SetEscapeHTML(false)
	if !v.Compare {
		var printed uint
		err := tail.Stream(ctx, cfg, routes, log, func(event *tail.Event) error {
			err := lines.Encode(event)
			if printed++; err == nil && printed == v.Limit {
				return errEnough
			}
			return err
		})
		if errors.Is(err, errEnough) {
			return nil
		}
		return err
	}

	if len(cfg.Kafka) == 0 {
		return usageError(errors.New("--compare reads Kafka, so it needs --kafka or --worker"))
	}
	comparison := tail.Comparison{Wait: v.Wait, Limit: int(v.Limit), Report: func(difference tail.Difference) {
		_ = lines.Encode(difference) // the totals still count it
	}}
	totals, err := comparison.Run(ctx, cfg, routes, log)
	if err != nil {
		return err
	}
	log.Info("compared with Debezium", "same", totals.Same, "different", totals.Different, "undecided", totals.Undecided)
	switch {
	case totals.Different > 0:
		return fmt.Errorf("%d of %d events differ", totals.Different, totals.Same+totals.Different)
	case totals.Same == 0:
		return errors.New("no event was compared")
	}
	return nil
}
