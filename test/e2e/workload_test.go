package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

const (
	writers = 16
	hotKeys = 40 // few enough that open transactions often share one
)

// workload writes rows and messages from many connections. It knows what was committed from a table that the same
// transactions fill, and in which order from a second slot, so it trusts neither the relay nor its own connections.
type workload struct {
	t       *testing.T
	env     *rig.Env
	witness string
	written atomic.Int64
	stop    func()
	moments []moment
}

// moment is a confirmed position, and the events that Kafka held no earlier than that.
type moment struct {
	confirmed pglogrepl.LSN
	delivered map[string]bool
}

type committedEvent struct {
	ID, Key   string
	Serial    int64
	CommitEnd pglogrepl.LSN
}

// startWorkload needs the relay's publication to exist.
func startWorkload(t *testing.T, env *rig.Env) *workload {
	t.Helper()
	w := &workload{t: t, env: env, witness: rig.UniqueName("witness")}
	env.Kafka.CreateTopic(t, env.Topic, javaPartitionCount, nil)
	env.DB.Exec("CREATE TABLE committed (serial bigserial, xid text DEFAULT pg_current_xact_id()::xid, id uuid, key text)")
	env.DB.Exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", w.witness)

	var stopped atomic.Bool
	var running sync.WaitGroup
	for writer := range uint64(writers) {
		running.Go(func() {
			for random := rand.New(rand.NewPCG(1, writer)); !stopped.Load(); time.Sleep(10 * time.Millisecond) {
				// Errors are expected: rollbacks, and a server that is down. The table says what became of them.
				_ = pgx.BeginFunc(context.Background(), env.DB.Pool, func(tx pgx.Tx) error { return w.write(tx, random) })
			}
		})
	}
	w.stop = func() {
		stopped.Store(true)
		running.Wait()
	}
	t.Cleanup(w.stop)
	return w
}

func (w *workload) write(tx pgx.Tx, random *rand.Rand) error {
	const noted = `WITH event AS (INSERT INTO committed (id, key) VALUES (gen_random_uuid(), $2) RETURNING *) `
	ways := []string{
		noted + `INSERT INTO outbox SELECT id, $1, key, 'Row', to_jsonb(serial) FROM event`,
		noted + `SELECT pg_logical_emit_message(true, 'outbox', json_build_object(
			'id', id, 'aggregatetype', $1::text, 'aggregateid', key, 'type', 'Message', 'payload', serial)::text) FROM event`,
	}
	for range 1 + random.IntN(3) {
		if _, err := tx.Exec(context.Background(), ways[random.IntN(2)], w.env.Name, javaKey(random.IntN(hotKeys))); err != nil {
			return err
		}
		w.written.Add(1)
	}
	time.Sleep(time.Duration(random.IntN(30)) * time.Millisecond) // lets later transactions commit first
	if random.IntN(5) == 0 {
		return errors.New("roll back")
	}
	return nil
}

func (w *workload) waitForMore(events int64) {
	w.t.Helper()
	goal := w.written.Load() + events
	rig.Eventually(w.t, "the writers make progress", func() bool { return w.written.Load() >= goal })
}

// note remembers what Kafka holds now, for verify to compare with a position that was confirmed before.
func (w *workload) note(confirmed pglogrepl.LSN) {
	w.t.Helper()
	w.moments = append(w.moments, moment{confirmed, w.delivered()})
}

func (w *workload) delivered() map[string]bool {
	ids := map[string]bool{}
	for _, id := range rig.IDs(w.env.Kafka.Records(w.t, w.env.Topic)) {
		ids[id] = true
	}
	return ids
}

func (w *workload) committedInOrder() []committedEvent {
	rows, err := w.env.DB.Pool.Query(context.Background(),
		"SELECT id::text, key, serial, lsn::text AS commit_end FROM committed JOIN ("+commitsOf(w.witness)+") commits USING (xid) ORDER BY lsn, serial")
	require.NoError(w.t, err)
	events, err := pgx.CollectRows(rows, pgx.RowToStructByPos[committedEvent])
	require.NoError(w.t, err)
	require.Len(w.t, events, rig.Value[int](w.env.DB, "SELECT count(*) FROM committed"))
	return events
}

// verify stops the writers, and requires every committed event and no other, in commit order per key and on the
// partition that the Java client picks. It returns the number of duplicates.
func (w *workload) verify() (duplicates int) {
	t := w.t
	t.Helper()
	w.stop()
	events := w.committedInOrder()
	require.Less(t, int64(len(events)), w.written.Load(), "the workload had no rollback")
	rig.Eventually(t, "the slot passes the last commit", func() bool {
		return w.env.DB.ConfirmedLSN(w.env.Name) >= events[len(events)-1].CommitEnd
	})

	want, lastSerial, overtaken := map[string][]string{}, map[string]int64{}, 0
	for _, event := range events {
		want[event.Key] = append(want[event.Key], fmt.Sprint(event.ID, " ", event.Serial))
		if event.Serial < lastSerial[event.Key] {
			overtaken++
		}
		lastSerial[event.Key] = event.Serial
		for _, m := range w.moments {
			require.True(t, event.CommitEnd > m.confirmed || m.delivered[event.ID],
				"the slot was at %s before Kafka had %+v", m.confirmed, event)
		}
	}
	require.Positive(t, overtaken, "no key's commit order differed from the order of writing")

	got, seen, partitions := map[string][]string{}, map[string]bool{}, javaPartitions(t)
	for _, record := range w.env.Kafka.Records(t, w.env.Topic) {
		id, key := rig.Header(record, "id"), string(record.Key)
		require.Equal(t, partitions[key], record.Partition, "partition of %q", key)
		if seen[id] {
			duplicates++
			continue
		}
		seen[id], got[key] = true, append(got[key], id+" "+string(record.Value))
	}
	require.Equal(t, want, got)
	t.Logf("%d events, %d of them committed after a later one of their key, %d duplicates", len(events), overtaken, duplicates)
	return duplicates
}
