package main

import (
	"context"
	"log/slog"

	"cdc-relay/internal/config"
	"cdc-relay/internal/debezium"
	"cdc-relay/internal/ops"
	"cdc-relay/internal/relay"
)

func init() { register("run", "Relay events until a signal arrives.", &runVerb{}) }

type runVerb struct{}

func (*runVerb) Help() string {
	return `Creates the publication and the slot at the first start. Further copies with the same settings stand by.

Examples:

    cdc-relay run --postgres postgres://relay@db/shop --kafka broker:9092 --message-prefix outbox
    cdc-relay run --config relay.yaml
    cdc-relay run --debezium connector.json --worker connect.properties`
}

func (*runVerb) Run(ctx context.Context, cfg *config.Config, log *slog.Logger, connector *debezium.Connector) error {
	r, err := relay.New(cfg, log)
	if err != nil {
		return usageError(err)
	}
	limitThreads(cfg.Compression != "none")
	paceCollector()
	build := currentBuild()
	log.Info("starting", "version", build.Version)
	if cfg.Listen != "" {
		// The endpoints outlive ctx, so that they answer while the relay drains.
		serving, stop := context.WithCancel(context.WithoutCancel(ctx))
		defer stop()
		monitor := ops.NewMonitor(cfg, build, ops.Sources{
			State:    r.State,
			Database: func(ctx context.Context) (ops.SlotReport, error) { return ops.ReadSlotReport(ctx, r.Pool(), cfg) },
		})
		r.OnLatency = monitor.ObserveLatency
		routes := monitor.Routes()
		if connector != nil {
			routes.Handle("/connectors", connector.Handler(r.State))
			routes.Handle("/connectors/", connector.Handler(r.State))
		}
		if err := ops.Serve(serving, cfg.Listen, routes, log); err != nil {
			return err
		}
		go monitor.Run(ctx)
	}

	err = r.Run(ctx)
	if err != nil && cfg.StayOnHalt {
		log.Error("halted; publishing nothing until a restart", "error", err)
		<-ctx.Done()
	}
	return err
}
