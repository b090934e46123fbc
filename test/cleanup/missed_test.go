package cleanup_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

func TestRowsOfATableThatIsSwappedInStay(t *testing.T) {
	t.Parallel()
	for _, tables := range []string{"ALL TABLES", "TABLES IN SCHEMA public"} {
		if tables != "ALL TABLES" && rig.PostgresVersion(t) < 15 {
			continue
		}
		t.Run(tables, func(t *testing.T) {
			t.Parallel()
			env := rig.NewEnv(t)
			env.DB.Exec("CREATE TABLE outbox_new (LIKE outbox INCLUDING ALL); CREATE PUBLICATION cdc_relay FOR " + tables)
			relay := env.StartStreaming(eager)
			ignored := rig.Value[string](env.DB, "INSERT INTO outbox_new DEFAULT VALUES RETURNING id::text")
			env.WaitConfirmed()
			env.DB.Exec("ALTER TABLE outbox RENAME TO outbox_old; ALTER TABLE outbox_new RENAME TO outbox")
			require.Equal(t, 3, relay.Wait())
			require.Contains(t, relay.Logs(), "replaced")

			require.Zero(t, env.Run("setup", "--accept-gap").Code)
			relay = env.StartStreaming(eager)
			waitDoubt(relay)
			requireKeeps(t, env, relay, ignored)
		})
	}
}

func TestARowWrittenBeforeItsTableJoinedAndCommittedAfterStays(t *testing.T) {
	t.Parallel()
	env := rig.NewEnvOn(t, rig.StartPostgres(t, rig.PostgresOptions{}), rig.SharedKafka(t))
	env.DB.Exec("CREATE TABLE first (LIKE outbox)")
	env.StartStreaming("--table=first").Stop()
	open := env.DB.Begin()
	var missed string
	require.NoError(t, open.QueryRow(t.Context(),
		"INSERT INTO outbox (aggregatetype, aggregateid) VALUES ($1, 'key') RETURNING id::text", env.Name).Scan(&missed))
	env.DB.Exec("ALTER PUBLICATION cdc_relay ADD TABLE outbox")

	relay := env.StartStreaming("--table=first,outbox", eager)
	relay.WaitLog("cleanup waits for open transactions")
	require.NoError(t, open.Commit(t.Context()))
	waitDoubt(relay)
	requireKeeps(t, env, relay, missed)
	require.NotContains(t, rig.IDs(env.Kafka.Records(t, env.Topic)), missed)
}
