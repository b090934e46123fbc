package relay

import (
	"context"
	"fmt"

	"github.com/jackc/pglogrepl"

	"cdc-relay/internal/cleanup"
	"cdc-relay/internal/config"
	"cdc-relay/internal/kafka"
	"cdc-relay/slot"
)

// ToClean returns the outboxes that the config wants cleaned up, or an error if one of them is not relayed.
func (s *Sources) ToClean() ([]slot.Relation, error) {
	tables, err := s.choose(s.cfg.CleanupTable)
	if err != nil {
		return nil, fmt.Errorf("cleanup-table: %w", err)
	}
	return tables, nil
}

// joinedLate says where each member joined a relay that already had a checkpoint. No backfill has covered its rows.
func joinedLate(c *kafka.Checkpoint, members map[string]string) map[string]pglogrepl.LSN {
	joined := map[string]pglogrepl.LSN{}
	for name := range members {
		if lsn, wasLate := c.Joined[name]; wasLate {
			joined[name] = lsn
		} else if _, wasMember := c.Members[name]; !wasMember && c.Publication != 0 {
			joined[name] = c.LSN
		}
	}
	return joined
}

// cleaner returns the worker that cleans up. It must be called before the committer starts to change the checkpoint.
func (p *pipeline) cleaner() func(context.Context) error {
	atStart := *p.checkpoint
	cleaner := &cleanup.Cleaner{
		Cleanup: p.cfg.Cleanup, DB: p.pool, Log: p.log, Relay: p.cfg.Name, HasConfirmed: p.hasConfirmed,
		Tables: func(ctx context.Context) ([]cleanup.Table, error) {
			return cleanupTables(ctx, p.pool, p.cfg, p.router, &atStart)
		},
	}
	return func(ctx context.Context) error {
		if p.cfg.CleanupAfter > 0 {
			cleaner.Run(ctx)
		}
		return nil
	}
}

// cleanupTables looks at the publication itself, since the guard may not have noticed a change yet.
func cleanupTables(ctx context.Context, db slot.Querier, cfg *config.Config, routing *Routing, c *kafka.Checkpoint) ([]cleanup.Table, error) {
	sources, err := FindSources(ctx, db, cfg, routing)
	if err != nil {
		return nil, err
	}
	if lost := sources.compare(c); lost != nil {
		return nil, lost
	}
	relations, err := sources.ToClean()
	if err != nil {
		return nil, err
	}
	var tables []cleanup.Table
	for _, relation := range relations {
		if err := sources.Publication.Delivers(relation); err != nil {
			return nil, err
		}
		if _, wasMember := c.Members[relation.String()]; !wasMember {
			return nil, fmt.Errorf("%s was not in the publication when this relay began to lead; restart it", relation)
		}
		table := cleanup.Table{Relation: relation}
		if joined, wasLate := c.Joined[relation.String()]; wasLate || c.CoveredFromXid != 0 {
			table.Gap = fmt.Sprintf("%s %d %s", c.SystemID, c.CoveredFromXid, joined)
		}
		tables = append(tables, table)
	}
	return tables, nil
}

// hasConfirmed also makes sure that the pool reaches the server that streams: after a failover, positions of the old
// primary say nothing of the new one's rows.
func (p *pipeline) hasConfirmed(ctx context.Context, lsn pglogrepl.LSN) bool {
	if leading := p.describe(); leading.Backfilling || leading.Confirmed < lsn {
		return false
	}
	found, err := slot.Find(ctx, p.pool, p.cfg.Slot)
	return err == nil && found != nil && uint32(found.HolderPID) == p.pid
}
