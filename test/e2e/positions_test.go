package e2e

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

func TestNothingIsConfirmedBeforeKafkaHasIt(t *testing.T) {
	t.Parallel()
	env := rig.NewEnvOn(t, rig.SharedPostgres(t), rig.BorrowKafka(t))
	relay := env.StartStreaming(quickHeartbeats)
	network := env.Kafka.Proxies[0]
	network.Blackhole()
	first, requireUnconfirmed := holdBack(t, env, "key")
	ids := []string{first}
	for range 99 {
		ids = append(ids, env.Insert("key", "{}"))
	}
	relay.WaitMetric("cdc_relay_in_flight_bytes", atLeast(1))
	requireUnconfirmed()

	relay.Kill()
	network.Cut()
	network.Heal()
	require.Empty(t, env.Kafka.Records(t, env.Topic))
	env.StartStreaming()
	requireIDs(t, env, ids...)
}

func TestALostAcknowledgementCausesNoDuplicate(t *testing.T) {
	t.Parallel()
	env := ownPostgresEnv(t, rig.BorrowKafka(t), nil)
	env.StartStreaming("--heartbeat-interval=0")
	first := env.Insert("key", "1")
	env.WaitConfirmed()

	network := env.Kafka.Proxies[0]
	network.BlackholeReplies()
	unacknowledged, requireUnconfirmed := holdBack(t, env, "key")
	requireUnconfirmed()
	network.Cut()
	network.Heal()
	requireIDs(t, env, first, unacknowledged, env.Insert("key", "3"))
}

func TestTopicsOnABrokerThatCreatesNone(t *testing.T) {
	t.Parallel()
	kafka := rig.StartKafka(t, rig.KafkaOptions{NoAutoCreate: true})

	t.Run("a later acknowledgement does not cover an event whose topic is missing", func(t *testing.T) {
		env := rig.NewEnvOn(t, rig.SharedPostgres(t), kafka)
		kafka.CreateTopic(t, "outbox.event.other", 1, nil)
		relay := env.StartStreaming(quickHeartbeats)
		waiting, requireUnconfirmed := holdBack(t, env, "key")
		env.DB.Exec("INSERT INTO outbox (aggregatetype, aggregateid) VALUES ('other', 'key')")
		kafka.WaitRecords(t, 1, "outbox.event.other")
		relay.WaitLog(env.Topic)
		requireUnconfirmed()

		relay.Kill()
		env.StartStreaming(quickHeartbeats)
		behind := env.Insert("key", "{}")
		kafka.CreateTopic(t, env.Topic, 1, nil)
		requireIDs(t, env, waiting, behind)
		env.WaitConfirmed()
	})

	t.Run("the relay creates them when told how", func(t *testing.T) {
		env := rig.NewEnvOn(t, rig.SharedPostgres(t), kafka)
		env.StartStreaming("--topic-partitions=5", "--topic-replication=1")
		requireIDs(t, env, env.Insert("key", "{}"))
		topics, err := kafka.Admin.ListTopics(context.Background(), env.Topic)
		require.NoError(t, err)
		require.Len(t, topics[env.Topic].Partitions, 5)
	})
}

func TestOrderIsThatOfCommitsAcrossARestart(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	relay := env.StartStreaming(quickHeartbeats)
	slow := env.DB.Begin()
	writtenFirst := insertIn(t, slow, env, "key")
	committedFirst := env.Insert("key", "{}")
	env.WaitConfirmed()
	require.Zero(t, relay.Stop())

	env.StartStreaming()
	require.NoError(t, slow.Commit(context.Background()))
	requireIDs(t, env, committedFirst, writtenFirst)
}

func TestCleanRestartsRepeatNothingAndACrashLosesNothing(t *testing.T) {
	t.Parallel()
	env := ownPostgresEnv(t, rig.SharedKafka(t), nil)
	var ids []string
	for range 5 {
		relay := env.StartStreaming()
		ids = append(ids, env.Insert("key", `"while running"`))
		requireIDs(t, env, ids...)
		require.Zero(t, relay.Stop())
		ids = append(ids, env.Insert("key", `"while stopped"`))
	}
	// The crash takes the slot back to where it was last saved. The relay's checkpoint spares the replay.
	env.DB.Server.Restart(rig.Immediate)
	env.StartStreaming()
	requireIDs(t, env, append(ids, env.Insert("key", "{}"))...)
}

func TestTheStreamStartsOnlyOnceTheBackfillIsOnRecord(t *testing.T) {
	t.Parallel()
	env := rig.NewEnvOn(t, rig.SharedPostgres(t), rig.BorrowKafka(t))
	existing := env.Insert("key", "{}")
	env.Kafka.Proxies[0].Delay(50 * time.Millisecond) // leaves time to kill the relay before a late checkpoint
	env.StartStreaming(withMessages).Kill()
	env.Kafka.Proxies[0].Cut()
	env.Kafka.Proxies[0].Heal()

	// A second backfill would put the row before the message.
	message, row := env.Emit("key", "{}"), env.Insert("key", "{}")
	env.StartStreaming(withMessages)
	requireIDs(t, env, existing, message, row)
}

func TestSIGTERMWaitsForAcknowledgements(t *testing.T) {
	t.Parallel()
	env := rig.NewEnvOn(t, rig.SharedPostgres(t), rig.BorrowKafka(t))
	relay := env.StartStreaming("--shutdown-timeout=60s")
	network := env.Kafka.Proxies[0]
	network.BlackholeReplies()
	inFlight := env.Insert("key", "{}")
	relay.WaitMetric("cdc_relay_in_flight_bytes", atLeast(1))

	relay.Signal(syscall.SIGTERM)
	rig.Consistently(t, severalBeats/3, "the relay drains", relay.Running)
	network.Heal()
	require.Zero(t, relay.Wait())
	require.Equal(t, []string{inFlight}, rig.IDs(env.Kafka.Records(t, env.Topic)))
	env.StartStreaming()
	requireIDs(t, env, inFlight, env.Insert("key", "{}"))
}

func TestSIGTERMGivesUpAtItsDeadline(t *testing.T) {
	t.Parallel()
	env := rig.NewEnvOn(t, rig.SharedPostgres(t), rig.BorrowKafka(t))
	relay := env.StartStreaming("--shutdown-timeout=500ms")
	network := env.Kafka.Proxies[0]
	network.Blackhole()
	id, requireUnconfirmed := holdBack(t, env, "key")
	relay.WaitMetric("cdc_relay_in_flight_bytes", atLeast(1))

	relay.Signal(syscall.SIGTERM)
	// Well below any network timeout.
	rig.EventuallyWithin(t, 15*time.Second, "the relay exits", func() bool { return !relay.Running() })
	requireUnconfirmed()
	network.Cut()
	network.Heal()
	env.StartStreaming()
	requireIDs(t, env, id)
}

func TestSIGTERMUnderLoadRepeatsNothing(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	relay := env.StartStreaming(withMessages)
	load := startWorkload(t, env)
	for range 3 {
		load.waitForMore(200)
		require.Zero(t, relay.Stop())
		relay = env.StartStreaming(withMessages)
	}
	require.Zero(t, load.verify(), "duplicates")
}

func TestAnEventThatCanBeNeitherPublishedNorParkedBlocks(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ values, cause string }{
		"illegal topic": {`$1 || ' line', 'key', '"private"'`, "topic"},
		"oversized":     {`$1, 'key', to_jsonb('private' || repeat('x', 2000000))`, "large"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := rig.NewEnv(t)
			useRole(env, env.Name, "unused")
			env.Kafka.CreateTopic(t, env.Topic, 1, map[string]string{"max.message.bytes": "1000000"})
			relay := env.StartStreaming(quickHeartbeats)
			before := env.Insert("key", "1")
			var poison string
			tx := env.DB.Begin()
			require.NoError(t, tx.QueryRow(context.Background(),
				"INSERT INTO outbox (aggregatetype, aggregateid, payload) VALUES ("+c.values+") RETURNING id::text", env.Name).Scan(&poison))
			requireUnconfirmed := commitHeldBack(t, env, tx)
			after := env.Insert("key", "3")

			relay.WaitLog(poison, c.cause)
			requireIDs(t, env, before)
			requireUnconfirmed()
			require.True(t, relay.Running())
			require.NotContains(t, relay.Logs(), "private")
			if name == "oversized" {
				require.NotContains(t, rig.IDs(env.Kafka.Records(t, env.Topic)), after, "it overtook an event of its key")
			}

			relay.Kill()
			env.Start(quickHeartbeats).WaitLog(poison, c.cause)
			requireUnconfirmed()
		})
	}
}
