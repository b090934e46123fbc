package relay

import (
	"context"
	"fmt"
	"time"

	"cdc-relay/router"
	"cdc-relay/slot"
)

// beat commits heartbeats. One that fails is a problem, but no reason to stop relaying.
func (p *pipeline) beat(ctx context.Context) error {
	if p.cfg.HeartbeatInterval == 0 {
		return nil
	}
	routing, err := NewRouting(p.cfg) // a router serves one goroutine
	if err != nil {
		return err
	}
	var record router.Record
	for alive := true; alive; alive = sleep(ctx, p.cfg.HeartbeatInterval) {
		if err := p.writeBeat(ctx); ctx.Err() == nil {
			p.board.report(byHeartbeat, CausePostgres, err)
		}
		event := router.Event{Source: router.Source{CommitTime: time.Now()}}
		if publish, refusal := routing.Record(&event, &record); publish && refusal == nil {
			p.producer.Offer(&record)
		}
	}
	return nil
}

func (p *pipeline) writeBeat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, p.cfg.StallTimeout)
	defer cancel()
	if err := p.heart.Beat(ctx, p.pool); err != nil || p.cfg.HeartbeatQuery == "" {
		return err
	}
	if _, err := p.pool.Exec(ctx, p.cfg.HeartbeatQuery); err != nil {
		return fmt.Errorf("run the heartbeat query: %w", slot.WithoutValue(err))
	}
	return nil
}
