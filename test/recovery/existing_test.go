package recovery

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

// startWriters commits events without a pause, each writer under a key of its own. The function that it returns
// stops them, and gives each key's ids in commit order.
func startWriters(t *testing.T, env *rig.Env) (stop func() map[string][]string) {
	var stopped atomic.Bool
	var running sync.WaitGroup
	ids := make([][]string, 4)
	for writer := range ids {
		running.Go(func() {
			for ; !stopped.Load(); time.Sleep(5 * time.Millisecond) {
				var id string
				if err := env.DB.Pool.QueryRow(context.Background(), "INSERT INTO outbox (aggregatetype, aggregateid) VALUES ($1, $2) RETURNING id::text",
					env.Name, fmt.Sprint("writer-", writer)).Scan(&id); err != nil {
					t.Error(err)
					return
				}
				ids[writer] = append(ids[writer], id)
			}
		})
	}
	stop = func() map[string][]string {
		stopped.Store(true)
		running.Wait()
		byKey := map[string][]string{}
		for writer, written := range ids {
			byKey[fmt.Sprint("writer-", writer)] = written
		}
		return byKey
	}
	t.Cleanup(func() { stop() })
	rig.Eventually(t, "all have written", func() bool {
		return rig.Value[int](env.DB, "SELECT count(DISTINCT aggregateid) FROM outbox WHERE aggregateid LIKE 'writer-%'") == len(ids)
	})
	return stop
}

func TestExistingRowsMeetTheStreamWithoutGapOrOverlap(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		setUpFirst bool
		flags      []string
	}{
		"first start":  {false, nil},
		"exactly once": {false, []string{"--exactly-once"}},
		"after setup":  {true, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := rig.NewEnv(t)
			existing := insertMany(env, "key", 3000)
			stop := startWriters(t, env)
			if c.setUpFirst {
				succeed(t, env, "setup", "--backfill=all")
			} else {
				c.flags = append(c.flags, "--backfill=all")
			}
			env.StartStreaming(c.flags...)
			want := stop()
			want["key"] = append(existing, env.Insert("key", "{}"))
			for key, ids := range want {
				requireKey(t, env, key, ids...)
			}
		})
	}
}

func TestSetupOnAnEmptyTableLeavesNoBackfill(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.DB.Exec("ALTER TABLE outbox DROP CONSTRAINT outbox_pkey")
	succeed(t, env, "setup")
	between := env.Insert("key", "{}")
	last := relayOne(t, env)
	requireKey(t, env, "key", between, last)
}

func TestACrashDuringTheBackfillLosesAndReordersNothing(t *testing.T) {
	t.Parallel()
	env := rig.NewEnvOn(t, rig.SharedPostgres(t), rig.BorrowKafka(t))
	poison := rig.Value[string](env.DB, "INSERT INTO outbox DEFAULT VALUES RETURNING id::text")
	existing := insertMany(env, "key", 2000)
	env.Kafka.Proxies[0].Delay(10 * time.Millisecond) // with the small buffer, the backfill would take many seconds
	relay := env.Start("--backfill=all", "--buffer-size=1KiB", withMessages)
	waitParked(t, env, 1)
	relay.Eventually("some rows arrive", func() bool { return env.Kafka.Count(t, env.Topic) > 0 })
	relay.Kill()
	env.Kafka.Proxies[0].Cut()
	env.Kafka.Proxies[0].Heal()
	require.Less(t, env.Kafka.Count(t, env.Topic), len(existing))

	// The table alone would give these in the wrong order, or not at all.
	deleted, message, updated, kept := env.Insert("late", "{}"), env.Emit("late", "{}"), env.Insert("late", "{}"), env.Insert("late", "{}")
	env.DB.Exec("DELETE FROM outbox WHERE id = $1", deleted)
	env.DB.Exec("UPDATE outbox SET type = 'Changed' WHERE id = ANY($1)", []string{updated, existing[len(existing)-1]})
	latePoison := rig.Value[string](env.DB, "INSERT INTO outbox DEFAULT VALUES RETURNING id::text")

	env.StartStreaming(withMessages)
	requireKey(t, env, "late", deleted, message, updated, kept, env.Insert("late", "{}"))
	require.Equal(t, existing, firstOccurrences(idsByKey(env.Kafka.Records(t, env.Topic))["key"]))
	env.WaitConfirmed()
	requireLetters(t, env, poison+" invalid-topic", latePoison+" invalid-topic")
}

func TestMoreThanAThousandRowsNeedAChoice(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	insertMany(env, "key", 1001)
	for _, verb := range []string{"run", "setup"} {
		requireExit(t, env.Run(verb), 2, "more than 1,000 rows", "--backfill all", "--backfill none", "--backfill-where")
	}
	require.Zero(t, env.DB.ConfirmedLSN(env.Name))
	require.False(t, rig.Value[bool](env.DB, "SELECT EXISTS (SELECT FROM pg_publication) OR to_regnamespace('cdc_relay') IS NOT NULL"))
	topics, err := env.Kafka.Admin.ListTopics(t.Context())
	require.NoError(t, err)
	require.False(t, topics.Has(env.Topic) || topics.Has("cdc-relay.checkpoint."+env.Name))

	first := relayOne(t, env, "--backfill=none")
	second := relayOne(t, env) // the question is asked only once
	requireKey(t, env, "key", first, second)
}

func TestAThousandRowsArePublishedUnasked(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	existing := insertMany(env, "key", 1000)
	last := relayOne(t, env)
	requireKey(t, env, "key", append(existing, last)...)
}

// pollingTable has 1,500 rows that were sent and 3 that were not. It returns the ids of those in the order of seq.
func pollingTable(env *rig.Env) []string {
	env.DB.Exec("ALTER TABLE outbox ADD sent boolean DEFAULT true, ADD published_at timestamptz DEFAULT now(), ADD seq int, ADD notes json")
	insertMany(env, "key", 1500)
	ids := rig.Values[string](env.DB, `
		INSERT INTO outbox (aggregatetype, aggregateid, sent, published_at, seq) SELECT $1, 'key', false, NULL, n FROM generate_series(3, 1, -1) n
		RETURNING id::text`, env.Name)
	slices.Reverse(ids)
	return ids
}

func TestMovingOverFromAPollingRelay(t *testing.T) {
	t.Parallel()
	for _, filter := range []string{"sent = false", "published_at is null -- pending"} {
		t.Run(filter, func(t *testing.T) {
			t.Parallel()
			env := rig.NewEnv(t)
			pending := pollingTable(env)
			last := relayOne(t, env, "--backfill-where", filter, "--backfill-order-by", "seq")
			requireKey(t, env, "key", append(pending, last)...)
		})
	}
}

func TestAMistakenChoiceOfRowsCanBeCorrected(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	pending := pollingTable(env)
	requireExit(t, env.Run("run", "--backfill-where", "snet = false"), 2, "--backfill-where", "snet")
	requireExit(t, env.Run("run", "--backfill-where", "NOT sent", "--backfill-order-by", "notes"), 2, "--backfill-order-by", "json")
	require.Zero(t, env.DB.ConfirmedLSN(env.Name))

	env.DB.Exec("ALTER TABLE outbox ADD pending boolean DEFAULT true")
	succeed(t, env, "setup", "--backfill-where", "pending", "--backfill-order-by", "seq")
	env.DB.Exec("ALTER TABLE outbox DROP pending")
	requireExit(t, env.Run("run"), 2, "--backfill-where", "pending")
	last := relayOne(t, env, "--backfill-where", "NOT sent")
	requireKey(t, env, "key", append(pending, last)...)
}

func TestAFilterThatFailsOnAPayloadDoesNotQuoteIt(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.Insert("key", `{"n": "private"}`)
	result := env.Run("run", "--backfill-where", "(payload->>'n')::int > 0")
	requireExit(t, result, 2, "22P02")
	require.NotContains(t, result.Output, "private")
}
