package ops

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"cdc-relay/slot"
	"cdc-relay/test/rig"
)

func emptyEnv(t *testing.T) *rig.Env {
	return rig.NewBareEnv(t, rig.SharedPostgres(t).NewDatabase(t), rig.SharedKafka(t))
}

// footprint lists what a relay can leave behind.
func footprint(t *testing.T, env *rig.Env) []string {
	found := rig.Values[string](env.DB, `
		SELECT 'slot' FROM pg_replication_slots WHERE slot_name = $1
		UNION ALL SELECT 'publication' FROM pg_publication
		UNION ALL SELECT 'schema' FROM pg_namespace WHERE nspname = 'cdc_relay'`, env.Name)
	topics, err := env.Kafka.Admin.ListTopics(t.Context())
	require.NoError(t, err)
	if topics.Has("cdc-relay.checkpoint." + env.Name) {
		found = append(found, "checkpoint")
	}
	return found
}

var wholeFootprint = []string{"slot", "publication", "schema", "checkpoint"}

// requireExit runs a verb, and wants the exit code and each text in its output.
func requireExit(t *testing.T, result rig.Result, code int, texts ...string) rig.Result {
	t.Helper()
	require.Equal(t, code, result.Code, result.Output)
	for _, text := range texts {
		require.Contains(t, result.Output, text)
	}
	return result
}

func stop(t *testing.T, env *rig.Env, relay *rig.Relay) {
	t.Helper()
	require.Zero(t, relay.Stop())
	rig.Eventually(t, "the slot is free", func() bool { return env.DB.Walsender(env.Name) == 0 })
}

func TestFromSetupToTeardown(t *testing.T) {
	t.Parallel()
	env := emptyEnv(t)
	withMessages := func(args ...string) rig.Result { return env.Run(append(args, "--message-prefix", "outbox")...) }
	requireExit(t, env.Run("status"), 1, "does not exist")
	requireExit(t, withMessages("setup"), 0, "created the table")
	requireExit(t, withMessages("setup"), 0)
	require.Equal(t, wholeFootprint, footprint(t, env))

	env.Insert("key", "{}")
	rig.Eventually(t, "setup's session has ended", func() bool {
		led, err := slot.IsLed(t.Context(), env.DB.Pool, env.Name)
		return err == nil && !led
	})
	requireExit(t, env.Run("status"), 0, "Nothing reads the slot", "no limit")
	status := requireExit(t, env.Run("status", "--json", "--wal-budget", "100GB"), 0).Stdout
	require.Positive(t, gjson.Get(status, "slot.lag_bytes").Int())
	require.EqualValues(t, 100e9, gjson.Get(status, "slot.retained_wal_bytes").Int()+gjson.Get(status, "wal_left_bytes").Int())
	requireExit(t, withMessages("teardown"), 1, "nothing was removed")

	relay := env.StartStreaming("--message-prefix", "outbox")
	env.WaitConfirmed()
	requireExit(t, env.Run("status"), 0, "in use by", "cdc-relay "+env.Name)
	requireExit(t, withMessages("check"), 0, "in use by a copy of this relay", "agrees with the slot")
	requireExit(t, withMessages("teardown", "--force"), 1, "a relay is running")
	stop(t, env, relay)

	env.Emit("key", "{}")
	requireExit(t, withMessages("teardown"), 1, "unpublished (at least 1)")
	requireExit(t, env.Run("teardown"), 1, "Give teardown the same settings")
	require.Equal(t, wholeFootprint, footprint(t, env))

	relay = env.StartStreaming("--message-prefix", "outbox")
	env.WaitConfirmed()
	stop(t, env, relay)
	requireExit(t, withMessages("teardown"), 0)
	rig.Eventually(t, "all is gone", func() bool { return len(footprint(t, env)) == 0 })
	requireExit(t, withMessages("teardown"), 0)
	require.Equal(t, 1, rig.Value[int](env.DB, "SELECT count(*) FROM outbox"))
	require.Equal(t, 2, env.Kafka.Count(t, env.Topic))

	env.StartStreaming() // a first start, not a lost slot
}

func TestTeardownDiscardsOnlyWhenForced(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.Insert("key", "{}")
	requireExit(t, env.Run("setup"), 0)
	requireExit(t, env.Run("teardown"), 1, "have not all been published")

	relay := env.StartStreaming()
	env.DB.Exec("INSERT INTO outbox (aggregatetype, aggregateid) VALUES ('no topic', 'key')")
	relay.WaitMetric("cdc_relay_dead_letters", atLeast(1))
	env.WaitConfirmed()
	stop(t, env, relay)
	require.EqualValues(t, 1, gjson.Get(env.Run("status", "--json").Stdout, "dead_letters").Int())
	requireExit(t, env.Run("teardown"), 1, "events are parked (1)")
	require.Equal(t, wholeFootprint, footprint(t, env))

	requireExit(t, env.Run("teardown", "--force", "--kafka", rig.FreeAddr(t)), 1, "delete it yourself")
	require.Equal(t, []string{"checkpoint"}, footprint(t, env))
	requireExit(t, env.Run("teardown"), 3, "is gone")
	requireExit(t, env.Run("teardown", "--force"), 0)
}

func TestTeardownKeepsWhatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	neighbour := rig.NewBareEnv(t, env.DB, env.Kafka)
	requireExit(t, env.Run("setup"), 0)
	requireExit(t, neighbour.Run("setup"), 0)
	requireExit(t, env.Run("teardown"), 0, "kept the publication")
	require.Equal(t, wholeFootprint, footprint(t, neighbour))

	requireExit(t, env.Run("teardown", "--name", neighbour.Name), 1, "nothing was removed", "another relay may be using")
	requireExit(t, env.Run("teardown", "--name", neighbour.Name, "--force"), 1, "was kept")
	require.Equal(t, wholeFootprint, footprint(t, neighbour))
	requireExit(t, env.Run("status"), 1, "This database has: "+neighbour.Name)

	env.DB.Exec("ALTER PUBLICATION cdc_relay SET (publish = 'insert, update'); CREATE TABLE cdc_relay.notes ()")
	requireExit(t, neighbour.Run("teardown"), 0, "someone else may have made it", "kept the state schema")
	require.Subset(t, footprint(t, neighbour), []string{"publication", "schema"})
	require.NotContains(t, footprint(t, neighbour), "slot")
}

func TestPrintedSQLIsAllThatARoleNeeds(t *testing.T) {
	t.Parallel()
	env := emptyEnv(t)
	useNewRole(env, "")
	env.DB.Exec("REVOKE CREATE ON SCHEMA public FROM PUBLIC") // as it is from PostgreSQL 15 on
	requireExit(t, env.Run("setup"), 1, "--print-sql", "cdc-relay check, with the same settings")
	sql := requireExit(t, rig.RunRelay(t, "setup", "--print-sql", "--postgres", env.PostgresURL, "--cleanup-after", "1ms"), 0).Stdout
	require.Empty(t, footprint(t, env))
	env.DB.Exec(sql)

	id := env.Insert("key", "{}")
	relay := env.StartStreaming("--cleanup-after", "1ms")
	require.Equal(t, []string{id}, rig.IDs(env.Kafka.WaitRecords(t, 1, env.Topic)))
	relay.WaitMetric("cdc_relay_protection_missing", isZero, `protection="dead_letters"`)
	relay.WaitMetric("cdc_relay_slot_lag_bytes", atLeast(0))
	waitCleanedUp(env, relay)
}

func waitCleanedUp(env *rig.Env, relay *rig.Relay) {
	relay.Eventually("the outbox is empty", func() bool { return rig.Value[int](env.DB, "SELECT count(*) FROM outbox") == 0 })
}

func TestTeardownRemovesCleanupsState(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	neighbour := rig.NewBareEnv(t, env.DB, env.Kafka)
	relay := env.StartStreaming("--cleanup-after", "1ms")
	env.Insert("key", "{}")
	waitCleanedUp(env, relay)
	stop(t, env, relay)

	requireExit(t, neighbour.Run("setup"), 0)
	requireExit(t, env.Run("teardown"), 0, "kept the state schema")
	require.Zero(t, rig.Value[int](env.DB, "SELECT (SELECT count(*) FROM cdc_relay.cleanup_marks) + count(*) FROM cdc_relay.cleanup_doubts"))
	requireExit(t, neighbour.Run("teardown"), 0, "dropped the state schema")
}
