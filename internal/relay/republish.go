package relay

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"cdc-relay/internal/backfill"
	"cdc-relay/internal/deadletter"
	"cdc-relay/internal/kafka"
	"cdc-relay/router"
	"cdc-relay/slot"
)

// maxUnpublishable ends a republishing that has gone wrong as a whole. It also bounds the log, and the keys held back.
const maxUnpublishable = 1000

// Republishing publishes rows on demand. It does not lead, so it parks nothing: a row that cannot be published is
// logged and left in its table, with the later rows of its key.
type Republishing struct {
	Rows      int64  `json:"rows"`
	Published uint64 `json:"published"`
	Refused   int64  `json:"refused"`

	relay         *Relay
	sources       *Sources
	tables        []slot.Relation
	selection     backfill.Selection
	producer      *kafka.Producer
	unpublishable int // the refused rows that do not merely follow another
}

// PlanRepublishing counts the chosen rows of the named tables, or of all that the relay publishes.
func (r *Relay) PlanRepublishing(ctx context.Context, tables []string, selection backfill.Selection) (*Republishing, error) {
	sources, err := FindSources(ctx, r.pool, r.cfg, r.router)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(sources.Check(), sources.CheckColumns(ctx, r.pool)); err != nil {
		return nil, err
	}
	job := &Republishing{relay: r, sources: sources, selection: selection}
	if job.tables, err = sources.choose(tables); err != nil {
		return nil, usagef("--from: %w", err)
	}
	if len(job.tables) == 0 {
		return nil, usagef("the relay has no outbox table, and messages cannot be published again")
	}
	for _, table := range job.tables {
		count, err := backfill.Count(ctx, r.pool, table, selection, math.MaxInt64)
		if backfill.IsMistake(err) {
			return nil, usagef("--where or --order-by: %w", err)
		} else if err != nil {
			return nil, err
		}
		job.Rows += count
	}
	return job, nil
}

// Run returns once Kafka has acknowledged the rows. It tells progress how many it has read.
func (j *Republishing) Run(ctx context.Context, progress func(read int64)) error {
	r := j.relay
	cluster, err := kafka.Connect(ctx, r.cfg)
	if err != nil {
		return err
	}
	defer cluster.Close()
	// No transactional id, which would fence the running relay.
	if j.producer, err = kafka.NewProducer(ctx, cluster, kafka.Options{Topics: r.topics, History: &r.history}); err != nil {
		return err
	}
	defer func() {
		j.producer.Close()
		j.Published = r.history.Published.Load()
	}()
	if err := j.holdParkedKeys(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	watching, stop := context.WithCancel(ctx)
	group.Go(func() error { return j.watch(watching) })
	group.Go(func() error {
		defer stop()
		return j.publish(ctx, progress)
	})
	return group.Wait()
}

// holdParkedKeys keeps rows from overtaking a dead letter.
func (j *Republishing) holdParkedKeys(ctx context.Context) error {
	keys, err := deadletter.Desk{DB: j.relay.pool, Relay: j.relay.cfg.Name}.HeldKeys(ctx)
	if err != nil && !slot.HasCode(err, "42P01", "3F000", "42501") { // a role without that table has parked nothing
		return err
	}
	for _, key := range keys {
		j.producer.Hold(key, 1, 0, 0)
	}
	j.producer.Hold(kafka.NoKey, 0, math.MaxInt64, math.MaxInt64)
	return nil
}

func (j *Republishing) publish(ctx context.Context, progress func(read int64)) error {
	r := j.relay
	rows, err := backfill.Open(ctx, r.server, "")
	if err != nil {
		return err
	}
	defer rows.Close()
	var record router.Record
	var read int64
	err = j.sources.readRows(ctx, r.pool, rows, j.tables, j.selection, func(event *router.Event) (err error) {
		if read++; read%rowsPerFlush == 0 {
			j.producer.Flush()
			progress(read)
		}
		if publish, refusal := r.router.Record(event, &record); publish {
			_, err = j.producer.Append(ctx, &record, &event.Source, refusal)
		}
		return err
	})
	if err != nil {
		return err
	}
	return j.producer.WaitSettled(ctx, j.producer.Taken())
}

// watch gives up where a relay would wait, since a person is waiting for this.
func (j *Republishing) watch(ctx context.Context) error {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-j.producer.ParkingChanged():
			if j.skipRefused(); j.unpublishable >= maxUnpublishable {
				return fmt.Errorf("gave up after %d rows that cannot be published", j.unpublishable)
			}
		case <-ticker.C:
			troubles, _ := j.producer.Troubles()
			for _, trouble := range troubles {
				if limit := j.relay.cfg.StallTimeout; time.Since(trouble.Since) > limit {
					return fmt.Errorf("gave up after %s: %w", limit, trouble.Err)
				}
			}
		}
	}
}

func (j *Republishing) skipRefused() {
	refused, _, _ := j.producer.Collect()
	for _, row := range refused {
		if row.Reason != kafka.Waiting {
			j.unpublishable++
		}
		if j.Refused++; j.unpublishable <= maxUnpublishable && (row.Reason != kafka.Waiting || j.Refused <= 10) {
			j.relay.log.Warn("row not published", "event_id", fmt.Sprintf("%.100s", row.ID), "topic", string(row.Topic),
				"reason", row.Reason, "detail", row.Detail)
		}
	}
	j.producer.Settle(refused)
}
