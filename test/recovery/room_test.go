package recovery

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

func TestARestartWithAFullTableReachesItsLetters(t *testing.T) {
	t.Parallel()
	env := limitTopic(t, rig.NewEnvOn(t, rig.SharedPostgres(t), closedKafka(t)))
	relay := env.StartStreaming("--max-dead-letters=3")
	// While this waits for its topic, nothing after it is confirmed.
	env.DB.Exec("INSERT INTO outbox (aggregatetype, aggregateid) VALUES ($1 || '.late', 'key')", env.Name)
	ids := []string{env.Insert("key", "{}"), insertText(env, "key", tooLarge)}
	waitParked(t, env, 1)
	ids = append(ids, insertMany(env, "key", 4)...)
	relay.WaitLog("at their cap")
	waitParked(t, env, 3)
	relay.Kill()

	env.Kafka.CreateTopic(t, env.Topic+".late", 1, nil)
	env.StartStreaming("--max-dead-letters=3").WaitLog(ids[4], "at their cap")
	raiseLimit(t, env)
	env.Run("dead-letters", "retry", "--all")
	require.Equal(t, slices.Concat(ids[:1], ids), rig.IDs(waitForID(t, env, ids[5])))
	requireLetters(t, env)
}
