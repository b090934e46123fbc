package recovery

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

func TestARedoneBackfillKeepsItsLettersInPlace(t *testing.T) {
	t.Parallel()
	for name, deleted := range map[string][]int{"rows kept": {}, "first letter's row deleted": {0}, "second letter's row deleted": {1}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := limitedEnv(t)
			insertMany(env, "other", 100)
			ids := []string{insertText(env, "key", tooLarge), env.Insert("key", "{}")}
			insertText(env, "other", 400_000) // the first attempt gets no further
			ids = append(ids, insertMany(env, "key", 2)...)
			relay := env.Start("--max-event-size=300KB")
			waitParked(t, env, 2)
			relay.Kill()

			env.DB.Exec("DELETE FROM outbox WHERE aggregateid = 'other'")
			for _, i := range deleted {
				env.DB.Exec("DELETE FROM outbox WHERE id = $1", ids[i])
			}
			relay = env.StartStreaming()
			env.WaitConfirmed()
			requireLetters(t, env, ids[0]+" too-large", ids[1]+" waiting", ids[2]+" waiting", ids[3]+" waiting")
			require.Zero(t, relay.Stop())
			raiseLimit(t, env)
			env.StartStreaming()
			env.Run("dead-letters", "retry", "--all")
			requireKey(t, env, "key", ids...)
		})
	}
}

func TestARedoneBackfillReachesItsLettersInAFullTable(t *testing.T) {
	t.Parallel()
	env := limitedEnv(t)
	ids := []string{env.Insert("key", "{}"), insertText(env, "key", tooLarge)}
	ids = append(ids, insertMany(env, "key", 3)...)
	flags := []string{"--max-dead-letters=2", "--buffer-size=1KiB"} // one row at a time
	relay := env.Start(flags...)
	relay.WaitLog(ids[3], "at their cap")
	waitParked(t, env, 2)
	relay.Kill()

	env.Start(flags...).WaitLog(ids[3], "at their cap")
	raiseLimit(t, env)
	env.Run("dead-letters", "retry", "--all")
	require.Equal(t, slices.Concat(ids[:1], ids), rig.IDs(waitForID(t, env, ids[4])))
}
