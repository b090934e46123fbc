// Package relay joins the slot, the router and the producer, and decides what may be confirmed.
//
// A Relay runs one session after another. A session connects, waits until it leads, judges the slot against the
// checkpoint, and relays until something fails. The next one starts from the checkpoint.
package relay

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgxpool"

	"cdc-relay/heartbeat"
	"cdc-relay/internal/config"
	"cdc-relay/internal/kafka"
	"cdc-relay/slot"
)

// Relay is one copy of the relay.
type Relay struct {
	// OnLatency, if set before Run, is told how long after its commit each event was acknowledged.
	OnLatency func(seconds float64)

	cfg    *config.Config
	log    *slog.Logger
	server slot.Server
	pool   *pgxpool.Pool
	topics kafka.TopicRules
	router *Routing // the stream's; other goroutines use only its Captures and Accepts

	board           board
	heart           heartbeat.Heart
	history         kafka.History
	parked          atomic.Uint64
	ignoredMessages atomic.Uint64
	leading         atomic.Pointer[pipeline]

	// These belong to the goroutine that runs the sessions.
	hasWorked           bool // it has led or stood by
	hadCheckpoint       bool
	hasRepeatedBackfill bool
	timedOutAfter       pglogrepl.LSN // what was confirmed when a Kafka transaction last timed out
}

// NewServer says how the config reaches PostgreSQL.
func NewServer(cfg *config.Config) slot.Server {
	return slot.Server{URL: cfg.Postgres, Password: cfg.ReadPostgresPassword, Application: "cdc-relay " + cfg.Name, Timeout: cfg.StallTimeout}
}

// New connects to nothing. Its errors are mistakes in the config.
func New(cfg *config.Config, log *slog.Logger) (*Relay, error) {
	r := &Relay{cfg: cfg, log: log, server: NewServer(cfg)}
	r.board.init(log)
	var mistakes [4]error
	r.router, mistakes[0] = NewRouting(cfg)
	r.topics, mistakes[1] = kafka.NewTopicRules(cfg)
	r.pool, mistakes[2] = r.server.Pool()
	if len(cfg.Kafka) == 0 {
		mistakes[3] = errors.New("kafka: no brokers are set; give them as --kafka host:9092")
	}
	if err := errors.Join(mistakes[:]...); err != nil {
		return nil, err
	}
	return r, nil
}

// Pool gives ordinary connections to the primary.
func (r *Relay) Pool() *pgxpool.Pool { return r.pool }

// Run relays until ctx ends, then drains and returns nil. It returns an error only when trying again cannot help.
func (r *Relay) Run(ctx context.Context) error {
	pause := &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, RandomizationFactor: 0.3, Multiplier: 2, MaxInterval: 3 * time.Second}
	for {
		started := time.Now()
		err := r.withSession(ctx, true, func(s *session) error {
			if err := s.prepare(ctx, SetupOptions{}); err != nil {
				return err
			}
			if err := s.repeatBackfill(ctx); err != nil {
				return err
			}
			return s.relay(ctx)
		})
		cause, halts := classify(err, r.hasWorked)
		if err == nil || ctx.Err() != nil && cause != CauseGap {
			r.log.Info("stopped")
			return nil
		}
		if halts {
			r.board.halt(cause, err)
			return err
		}
		r.board.disconnected(cause, err)
		if time.Since(started) > 10*time.Second {
			pause.Reset()
		}
		wait := pause.NextBackOff()
		if errors.Is(err, errStalled) || errors.Is(err, kafka.ErrFenced) {
			wait += 5 * standbyInterval // so that another copy gets its turn
		}
		sleep(ctx, wait)
	}
}

// sleep reports whether ctx is still alive.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

// State is safe to call at any time.
func (r *Relay) State() State {
	state := State{
		Published: r.history.Published.Load(), PublishedBytes: r.history.PublishedBytes.Load(),
		Parked: r.parked.Load(), IgnoredMessages: r.ignoredMessages.Load(),
	}
	r.board.fill(&state)
	state.LastHeartbeat, state.HeartbeatRoundTrip = r.heart.Last()
	if p := r.leading.Load(); p != nil {
		state.Leading = p.describe()
	}
	return state
}
