package main

import (
	"context"
	"log/slog"

	"cdc-relay/internal/config"
	"cdc-relay/internal/relay"
)

func init() {
	register("teardown", "Remove the slot and all else that the relay made.", &teardownVerb{})
}

type teardownVerb struct {
	Force bool `help:"Go on although events are unpublished or parked, or Kafka cannot be reached. Those events are discarded."`
}

func (*teardownVerb) Help() string {
	return `Stop every copy first, and give the settings that they ran with. Outbox tables and event topics are kept.

Examples:

    cdc-relay teardown --config relay.yaml
    cdc-relay teardown --postgres postgres://relay@db/shop --kafka broker:9092 --force`
}

func (v *teardownVerb) Run(ctx context.Context, cfg *config.Config, log *slog.Logger) error {
	r, err := relay.New(cfg, log)
	if err != nil {
		return usageError(err)
	}
	return r.Teardown(ctx, v.Force)
}
