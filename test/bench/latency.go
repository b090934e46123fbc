package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"cdc-relay/test/rig"
)

const insertEvent = "INSERT INTO outbox (id, aggregatetype, aggregateid, type, payload) VALUES ($1, 't0', $2, 'Created', $3)"

func (l *lab) measureLatency(t rig.T) {
	contenders := l.choose([]string{relay, debeziumDefault, debeziumLatency, direct}, relayKind, debeziumKind, directKind)
	// A backlog brings a JVM to its compiled code far sooner than this rate would.
	cold := slices.DeleteFunc(slices.Clone(contenders), func(c contender) bool {
		return c.kind != debeziumKind || l.worker(c).handled >= l.WarmUp
	})
	if len(cold) > 0 {
		l.try("latency: warming up", func(t rig.T) {
			s := shape{name: "latency", load: load{events: l.WarmUp / 2}.withDefaults()}
			b := l.buildBacklog(t, s.load)
			for _, c := range cold {
				l.warmUp(c, s, b)
			}
		})
	}
	db := l.newOutbox(t, "jsonb")
	got := l.inTurn("latency", contenders, func(t rig.T, c contender, round int) figures {
		unmeasured := l.LatencyTime / 4
		if round == 0 { // small batches take other paths through the JVMs
			unmeasured = l.LatencyTime
		}
		delays := l.delays(t, c, l.liveJob(t, db), unmeasured)
		return figures{medianLatency: median(delays), p99Latency: quantile(delays, 0.99)}
	})
	l.report(fmt.Sprintf("From commit to consumer at %s events a second", number(float64(l.Rate))), contenders, got, medianLatency, p99Latency)
}

// delays returns the milliseconds from sending each INSERT, which commits by itself, until a consumer has its record.
func (l *lab) delays(t rig.T, c contender, j job, unmeasured time.Duration) (delays []float64) {
	t.Cleanup(func() { dropSlot(t, j.db, j.slot) })
	topic := j.target.names[0]
	var producer *kgo.Client
	if c.kind == directKind {
		producer = l.kafka.Client(t, kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()))
	} else {
		defer l.startStreaming(t, c, j).stop()
	}
	consumer := l.kafka.Client(t, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	ctx, cancel := context.WithTimeout(context.Background(), unmeasured+l.LatencyTime+stallLimit)
	defer cancel()

	skipped := int(unmeasured.Seconds() * float64(l.Rate))
	events := skipped + max(int(l.LatencyTime.Seconds()*float64(l.Rate)), 1)
	written := make(chan error, 1)
	go func() {
		err := l.write(ctx, j.db, producer, events)
		if written <- err; err != nil {
			cancel()
		}
	}()
	for len(delays) < events && ctx.Err() == nil {
		fetches := consumer.PollFetches(ctx)
		now := time.Since(l.started)
		for record := range fetches.RecordsAll() {
			id := rig.Header(record, "id")
			sent, err := strconv.ParseInt(id[len(id)-12:], 16, 64)
			require.NoError(t, err)
			delays = append(delays, microseconds(now-time.Duration(sent))/1000)
		}
	}
	require.NoError(t, <-written)
	require.Equal(t, events, len(delays), "events that reached the consumer")
	return delays[skipped:]
}

// write commits events at an even pace, and produces each if there is a producer. An id ends in the time of sending.
func (l *lab) write(ctx context.Context, db *rig.Database, producer *kgo.Client, events int) error {
	conn, err := pgx.Connect(ctx, db.URL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	pool := payloads(1000, events)
	started := time.Now()
	for i := range events {
		if wait := time.Duration(i)*time.Second/time.Duration(l.Rate) - time.Since(started); wait > 0 {
			// Go's own timers would round up to a millisecond, and so send events in bunches.
			timeout := unix.NsecToTimeval(wait.Nanoseconds())
			_, _ = unix.Select(0, nil, nil, nil, &timeout)
		}
		key, payload := "order-"+strconv.Itoa(i%keys), pool[i%len(pool)]
		id := fmt.Sprintf("%08x-0000-4000-8000-%012x", rand.Uint32(), time.Since(l.started).Nanoseconds())
		if _, err := conn.Exec(ctx, insertEvent, id, key, payload); err != nil {
			return err
		}
		if producer != nil {
			headers := []kgo.RecordHeader{{Key: "id", Value: []byte(id)}, {Key: "type", Value: []byte("Created")}}
			producer.Produce(ctx, &kgo.Record{Key: []byte(key), Value: []byte(payload), Headers: headers}, nil)
		}
	}
	if elapsed, planned := time.Since(started).Seconds(), float64(events)/float64(l.Rate); elapsed > 1.05*planned {
		l.progress("the writer reached only %.0f events a second", float64(events)/elapsed)
	}
	return nil
}
