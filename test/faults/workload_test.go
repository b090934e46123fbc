package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"cdc-relay/internal/relay"
	"cdc-relay/test/rig"
)

// The lock on a key's counter makes its numbers follow commit order. The table commits is the truth, because it
// shares the fate of the events.
const workloadSchema = `
	CREATE TABLE outbox (id text, aggregatetype text, aggregateid text, payload text);
	CREATE TABLE counters (key int PRIMARY KEY, next int);
	CREATE TABLE commits (key int, first int, count int, stamp int);
	CREATE FUNCTION write(k int, topic text, n int, stamp int, form text, padding int) RETURNS void LANGUAGE plpgsql AS $$
	DECLARE first int;
	BEGIN
		INSERT INTO counters VALUES (k, n) ON CONFLICT (key) DO UPDATE SET next = counters.next + n RETURNING next - n INTO first;
		INSERT INTO commits VALUES (k, first, n, stamp);
		IF form = 'rows' THEN
			INSERT INTO outbox SELECT id, topic, k, id || repeat(' ', padding)
			FROM generate_series(first, first + n - 1) number, format('<%s.%s.%s>', k, number, stamp) id;
		ELSE
			PERFORM pg_logical_emit_message(true, 'outbox', format(
				CASE form WHEN 'messages' THEN '{"id":"%1$s","aggregatetype":"%2$s","aggregateid":"%3$s","payload":"%1$s%4$s"}' ELSE '{%s' END,
				id, topic, k, repeat(' ', padding)))
			FROM generate_series(first, first + n - 1) number, format('<%s.%s.%s>', k, number, stamp) id;
		END IF;
	END $$`

// form says how events are written.
type form string

const (
	asRows      form = "rows"
	asMessages  form = "messages"
	asMalformed form = "malformed"
)

// ordinaryKeys are those of the steady load. Higher ones are free for other uses.
const ordinaryKeys = 240

// burst is consecutive events of one key. The zero value is one row of key 0.
type burst struct {
	key, count, padding int
	topic               string // empty means the workload's first
	form                form
}

// workload writes events that the checker can follow.
type workload struct {
	*rig.Env
	t        *testing.T
	systemID string
	topics   []string // all that are checked
	stamps   atomic.Int64
	written  atomic.Int64 // the events whose commit was reported
}

// newWorkload uses a new database. The name of its first topic is that of the relay.
func newWorkload(t *testing.T, pg *rig.Postgres, kafka *rig.Kafka) *workload {
	t.Helper()
	env := rig.NewBareEnv(t, pg.NewDatabase(t), kafka)
	env.DB.Exec(workloadSchema)
	env.Topic = env.Name
	systemID := rig.Value[string](env.DB, "SELECT system_identifier::text FROM pg_control_system()")
	return &workload{Env: env, t: t, systemID: systemID, topics: []string{env.Topic}}
}

func (w *workload) transactionalID() string { return relay.TransactionalID(w.Name, w.systemID, w.Name) }

// statements take the bursts in the order of their keys, so that writers cannot deadlock.
func (w *workload) statements(bursts ...burst) (sql string) {
	for _, b := range bursts {
		if b.topic == "" {
			b.topic = w.Topic
		}
		if b.form == "" {
			b.form = asRows
		}
		sql += fmt.Sprintf("SELECT write(%d, '%s', %d, %d, '%s', %d);", b.key, b.topic, max(b.count, 1), w.stamps.Add(1), b.form, b.padding)
	}
	return sql
}

// commit writes one transaction.
func (w *workload) commit(bursts ...burst) {
	w.t.Helper()
	w.DB.Exec(w.statements(bursts...))
}

// load writes rows and messages at a rate of events a second until stop is called, through any outage. Some
// transactions are rolled back, wholly or to a savepoint.
func (w *workload) load(seed uint64, rate int) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var writers sync.WaitGroup
	topics, started, before := w.topics, time.Now(), w.written.Load()
	for writer := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, writer))
		writers.Go(func() {
			for ctx.Err() == nil {
				if float64(w.written.Load()-before) > time.Since(started).Seconds()*float64(rate) {
					time.Sleep(5 * time.Millisecond)
					continue
				}
				sql, events := w.randomTransaction(random, topics, rate)
				// A cancelled statement could still commit after stop has returned.
				if _, err := w.DB.Pool.Exec(context.WithoutCancel(ctx), sql); err != nil {
					time.Sleep(50 * time.Millisecond)
				} else {
					w.written.Add(int64(events))
				}
			}
		})
	}
	stop = func() { cancel(); writers.Wait() }
	w.t.Cleanup(stop)
	return stop
}

func (w *workload) randomTransaction(random *rand.Rand, topics []string, rate int) (sql string, committed int) {
	for key := random.IntN(ordinaryKeys); key < ordinaryKeys; key += 1 + random.IntN(ordinaryKeys) {
		b := burst{key: key, count: 1, topic: topics[key%len(topics)], form: []form{asRows, asMessages}[random.IntN(2)]}
		if random.IntN(2) == 0 {
			b.count += random.IntN(rate/40 + 1)
		}
		if random.IntN(20) == 0 {
			sql += "SAVEPOINT s;" + w.statements(b) + "ROLLBACK TO s;"
		}
		sql, committed = sql+w.statements(b), committed+b.count
	}
	if random.IntN(20) == 0 {
		return "BEGIN;" + sql + "ROLLBACK", 0
	}
	return "BEGIN;" + sql + "COMMIT", committed
}

// eventOf gives an event that no database holds for a record whose key or value does not fit its id.
func eventOf(record *kgo.Record) event {
	id := rig.Header(record, "id")
	e := parseEvent(id)
	if string(record.Key) != strconv.Itoa(e.key) || strings.TrimRight(string(record.Value), " ") != id {
		return event{key: -1}
	}
	return e
}

// check compares the commits with the dead letters and with what a consumer of that mode sees now.
func (w *workload) check(m mode) verdict {
	w.t.Helper()
	c := newChecker()
	var key, count, stamp int
	w.eachRow("SELECT key, count, stamp FROM commits ORDER BY key, first", []any{&key, &count, &stamp}, func() { c.commit(key, count, stamp) })
	w.Kafka.Scan(w.t, m == exactlyOnce, w.topics, func(record *kgo.Record) { c.publish(eventOf(record), record.Partition) })
	var state, text string
	w.eachRow(`SELECT state, coalesce(event_id, encode(source, 'escape')) FROM cdc_relay.dead_letters WHERE state <> 'released'`,
		[]any{&state, &text}, func() {
			if e := parseEvent(eventID.FindString(text)); state == "parked" {
				c.park(e)
			} else {
				c.discard(e)
			}
		})
	return c.judge()
}

func (w *workload) eachRow(sql string, columns []any, visit func()) {
	w.t.Helper()
	rows, _ := w.DB.Pool.Query(context.Background(), sql)
	_, err := pgx.ForEachRow(rows, columns, func() error { visit(); return nil })
	require.NoError(w.t, err)
}

// letters counts the parked events that meet a condition.
func (w *workload) letters(condition string) int {
	w.t.Helper()
	return rig.Value[int](w.DB, "SELECT count(*) FROM cdc_relay.dead_letters WHERE state = 'parked' AND "+condition)
}

// discard drops the dead letters that have a reason.
func (w *workload) discard(reason string) {
	w.t.Helper()
	ids := rig.Values[string](w.DB, "SELECT id::text FROM cdc_relay.dead_letters WHERE state = 'parked' AND reason = $1", reason)
	if len(ids) > 0 {
		result := w.Run(append([]string{"dead-letters", "discard"}, ids...)...)
		require.Zero(w.t, result.Code, result.Output)
	}
}

// require waits until all commits are confirmed, and fails on all that the mode rules out.
func (w *workload) require(m mode) verdict {
	w.t.Helper()
	w.WaitConfirmed()
	w.waitStable()
	v := w.check(m)
	require.True(w.t, v.holds(m), "%s does not hold: %s\n%s", m, v, v.examples)
	return v
}

// waitStable waits for the markers of committed transactions, which Kafka writes after it has answered.
func (w *workload) waitStable() {
	w.t.Helper()
	rig.Eventually(w.t, "no Kafka transaction is open", func() bool {
		ends := w.Kafka.Count(w.t, w.topics...)
		stable, err := w.Kafka.Admin.ListCommittedOffsets(context.Background(), w.topics...)
		for _, partitions := range stable {
			for _, offset := range partitions {
				ends -= int(max(offset.Offset, 0))
			}
		}
		return err == nil && ends <= 0
	})
}
