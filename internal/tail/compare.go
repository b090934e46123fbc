package tail

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"cdc-relay/internal/config"
	"cdc-relay/internal/kafka"
	"cdc-relay/internal/relay"
	"cdc-relay/router/connect"
)

// Comparison checks the relay's records against those that a running Debezium writes.
type Comparison struct {
	Wait   time.Duration // for the other side's record
	Limit  int           // ends the comparison after so many events, unless it is 0
	Report func(Difference)
}

// Totals counts the events of a comparison.
type Totals struct {
	Same, Different int
	Undecided       int // still waiting for Debezium at the end
}

const pollInterval = 100 * time.Millisecond

// Run compares until ctx ends or the limit is reached.
func (c Comparison) Run(ctx context.Context, cfg *config.Config, routes *relay.Routing, log *slog.Logger) (Totals, error) {
	cluster, err := kafka.Connect(ctx, cfg)
	if err != nil {
		return Totals{}, err
	}
	defer cluster.Close()
	follower, err := cluster.Follow(ctx) // before the slot exists, so that no counterpart is missed
	if err != nil {
		return Totals{}, err
	}
	m := &matcher{report: c.Report, partitionOf: follower.PartitionOf, anyMemberOrder: reordersMembers(cfg.Connect)}

	wanted, finish := context.WithCancel(ctx)
	defer finish()
	group, running := errgroup.WithContext(wanted)
	events := make(chan *Event, 64)
	group.Go(func() error {
		return Stream(running, cfg, routes, log, func(event *Event) error {
			select {
			case events <- event:
			case <-running.Done():
			}
			return nil
		})
	})
	group.Go(func() error {
		defer finish()
		return c.match(running, m, follower, events)
	})
	if err = group.Wait(); ctx.Err() != nil {
		err = nil
	}
	return Totals{m.same, m.different, m.ours.byAge.Len()}, err
}

func reordersMembers(p *connect.Pipeline) bool {
	return p != nil && slices.ContainsFunc(p.Steps, func(step connect.Step) bool {
		return step.DecodeMessage != nil || step.Outbox != nil && step.Outbox.Expand != nil
	})
}

func (c Comparison) match(ctx context.Context, m *matcher, follower *kafka.Follower, events <-chan *Event) error {
	topics, taken := map[string]bool{}, 0
	poll := time.NewTimer(0)
	defer poll.Stop()
	for {
		atLimit, source := c.Limit > 0 && taken >= c.Limit, events
		if atLimit && m.ours.size == 0 {
			return nil
		} else if atLimit || m.ours.size > mostWaiting {
			source = nil
		}
		select {
		case <-ctx.Done():
			return nil
		case event := <-source:
			if taken++; event.Record != nil {
				topics[event.Topic] = true
			}
			m.addOurs(event, time.Now())
		case <-poll.C:
			pause := pollInterval
			if m.theirs.size <= mostWaiting {
				err := follower.Poll(ctx, slices.Collect(maps.Keys(topics)), func(fetched kafka.Fetched) {
					m.addTheirs(fromKafka(fetched), time.Now())
					pause = time.Millisecond
				})
				if err != nil {
					return err
				}
			}
			m.giveUp(time.Now().Add(-c.Wait))
			poll.Reset(pause)
		}
	}
}

func fromKafka(fetched kafka.Fetched) *written {
	record := Record{Topic: fetched.Topic, Partition: &fetched.Partition, Key: fetched.Key, Value: fetched.Value, Timestamp: fetched.Timestamp.UTC()}
	for _, header := range fetched.Headers {
		record.Headers = append(record.Headers, Header{header.Key, header.Value})
	}
	return &written{record, fetched.Offset}
}
