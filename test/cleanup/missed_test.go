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
