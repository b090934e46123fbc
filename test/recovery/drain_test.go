package recovery

import (
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

// The real pg_upgrade is in TestFullUpgradeFrom14To18. Here dropping the slot stands in for it.
func TestDrainAndResume(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"--no-exactly-once", "--exactly-once"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			env := rig.NewEnv(t)
			ids := []string{relayOne(t, env, mode), env.Insert("key", "{}")}
			succeed(t, env, "setup", "--drain", mode)
			require.Equal(t, ids, rig.IDs(env.Kafka.CommittedRecords(t, env.Topic)))
			dropSlot(env)
			succeed(t, env, "setup", "--resume", mode)

			// An upgrade that is called off keeps the slot, and so all that was written meanwhile.
			succeed(t, env, "setup", "--drain", mode)
			ids = append(ids, env.Insert("key", "{}"))
			succeed(t, env, "setup", "--resume", mode)
			ids = append(ids, relayOne(t, env, mode))
			requireKey(t, env, "key", ids...)

			succeed(t, env, "setup", "--drain", mode)
			env.Insert("key", `"too late"`)
			dropSlot(env)
			requireGap(t, env.Run("setup", "--resume", mode), "written after the drain (1)")
			requireExit(t, env.Run("setup", "--resume", mode), 3)
			requireExit(t, env.Run("run", mode), 3)
		})
	}
}

func TestADrainRefusesWhileAnyoneWritesOrRelays(t *testing.T) {
	t.Parallel()
	env := ownPostgresEnv(t, rig.PostgresOptions{})
	relay := env.StartStreaming()
	requireExit(t, env.Run("setup", "--drain"), 1, "a relay is running")
	require.Zero(t, relay.Stop())
	_, err := env.DB.Begin().Exec(t.Context(), "INSERT INTO outbox DEFAULT VALUES")
	require.NoError(t, err)
	requireExit(t, env.Run("setup", "--drain"), 1, "still writing")
}
