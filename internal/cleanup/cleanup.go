// Package cleanup deletes outbox rows, and drops partitions, that are published and older than a retention.
//
// Neither a row's age nor its id shows that it is published. Each round takes a snapshot and then the WAL position,
// and waits until the relay has confirmed that position. Every transaction below the snapshot's xmin has been relayed
// by then, so its rows may go, unless they never passed through the stream: see doubts.
package cleanup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgxpool"

	"cdc-relay/internal/config"
	"cdc-relay/slot"
)

const (
	shortestInterval = 200 * time.Millisecond
	longestInterval  = time.Hour
	retryInterval    = time.Minute
	progressInterval = 100 * time.Millisecond
)

// Table is an outbox.
type Table struct {
	slot.Relation
	// Gap identifies the latest time when the relay may have missed rows of it. It is empty if there was none.
	Gap string
}

// Cleaner cleans up for one term of a leader.
type Cleaner struct {
	config.Cleanup
	DB    *pgxpool.Pool
	Log   *slog.Logger
	Relay string
	// Tables lists what to clean up. It must fail unless the stream has had every insert into them so far.
	Tables func(context.Context) ([]Table, error)
	// HasConfirmed reports whether every event up to a position is in Kafka or in the dead-letter table.
	HasConfirmed func(context.Context, pglogrepl.LSN) bool

	warned map[uint32]bool // the leaves whose doubts have been logged
}

// Run cleans up until ctx ends. A failure is logged and tried again, and never disturbs the relay.
func (c *Cleaner) Run(ctx context.Context) {
	c.warned = map[uint32]bool{}
	for ctx.Err() == nil {
		// Each round reads the whole table, so rows may stay a tenth longer than asked.
		interval := min(max(c.CleanupAfter/10, shortestInterval), longestInterval)
		if err := c.round(ctx); err != nil && ctx.Err() == nil {
			c.Log.Warn("cleanup failed", "error", err)
			interval = min(10*interval, retryInterval)
		}
		pause(ctx, interval)
	}
}

func (c *Cleaner) round(ctx context.Context) error {
	if err := createState(ctx, c.DB); err != nil {
		return err
	}
	h, err := c.takeHorizon(ctx)
	if err != nil {
		return err
	}
	// Tables and doubts are examined after the snapshot, so that they show whatever its transactions did.
	tables, err := c.Tables(ctx)
	if err != nil {
		return err
	}
	var leaves []leaf
	var failures []error
	for _, table := range tables {
		found, err := c.survey(ctx, table)
		if err != nil {
			failures = append(failures, explain(err, table.Quoted()))
		}
		leaves = append(leaves, found...)
	}
	for !c.HasConfirmed(ctx, h.lsn) {
		if pause(ctx, progressInterval); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	for _, l := range leaves {
		if c.CleanupPartitions && l.endsAt != nil {
			err = c.dropPartition(ctx, l, h)
		} else {
			err = c.deleteRows(ctx, l, h)
		}
		if err != nil {
			failures = append(failures, explain(err, l.name))
		}
	}
	return errors.Join(failures...)
}

func explain(err error, table string) error {
	if slot.HasCode(err, insufficientPrivilege) {
		return fmt.Errorf("%s: %w. Cleanup needs SELECT and DELETE on a table and on each of its partitions, and must own what it drops", table, err)
	}
	return fmt.Errorf("%s: %w", table, err)
}

func pause(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
