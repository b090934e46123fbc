// Command cdc-relay publishes the events of a PostgreSQL outbox to Kafka.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"cdc-relay/internal/config"
	"cdc-relay/internal/debezium"
	"cdc-relay/internal/kafka"
	"cdc-relay/internal/relay"
)

const (
	exitFailure = 1
	exitUsage   = 2
	exitGap     = 3
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal ends the process at once
	if err := execute(ctx, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "cdc-relay:", err)
		os.Exit(exitCode(err))
	}
}

func execute(ctx context.Context, args []string) error {
	line, err := parseCommandLine(args)
	if err != nil {
		return err
	}
	line.verb.BindTo(ctx, (*context.Context)(nil))
	if line.verb.Command() == "version" && len(line.mistakes) == 0 {
		return line.verb.Run()
	}

	var connector *debezium.Connector // nil without --debezium
	cfg, warnings, mistakes := config.Load(config.Sources{
		Flags: line.settings, Environ: os.Environ(), File: line.file,
		Translate: func(cfg *config.Config) (err error) {
			connector, err = debezium.Load(cfg.Debezium, cfg.Worker, cfg)
			return err
		},
	})
	_, ruleMistakes := relay.NewRouting(cfg)
	_, groupMistakes := kafka.NewTopicRules(cfg)
	mistakes.Add(errors.Join(ruleMistakes, groupMistakes))
	if mistakes = append(line.mistakes, mistakes...); len(mistakes) > 0 {
		return mistakes
	}
	log := newLogger(cfg)
	if connector != nil {
		warnings = append(warnings, connector.Warnings...)
	}
	for _, warning := range warnings {
		log.Warn(warning)
	}
	err = line.verb.Run(cfg, log, connector)
	if verb := line.verb.Command(); err != nil && (verb == "run" || verb == "setup") && exitCode(err) == exitFailure {
		return fmt.Errorf("%w\ncdc-relay check, with the same settings, lists every problem with its fix", err)
	}
	return err
}

func newLogger(cfg *config.Config) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(cfg.LogLevel)) // the setting admits only slog's names
	options := &slog.HandlerOptions{Level: level}
	var handler slog.Handler = slog.NewTextHandler(os.Stderr, options)
	if cfg.LogFormat == "json" {
		handler = slog.NewJSONHandler(os.Stderr, options)
	}
	return slog.New(handler).With("relay", cfg.Name)
}

// usageError marks err, which may be nil, as the user's mistake.
func usageError(err error) error {
	if err == nil {
		return nil
	}
	var mistakes config.Mistakes
	mistakes.Add(err)
	return mistakes
}

func exitCode(err error) int {
	if errors.Is(err, relay.ErrGap) {
		return exitGap
	}
	if errors.As(err, new(config.Mistakes)) || errors.Is(err, relay.ErrUsage) {
		return exitUsage
	}
	return exitFailure
}
