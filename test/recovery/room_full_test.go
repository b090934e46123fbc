//go:build full

package recovery

import (
	"fmt"
	"testing"

	"cdc-relay/internal/deadletter"
	"cdc-relay/test/rig"
)

// Letters for a missing topic fill the table. More events of their transaction, which have no topic, need their room.
func TestFullExactlyOnceReleasesLettersWithinATransactionUpToItsLimit(t *testing.T) {
	t.Parallel()
	const count = deadletter.MaxUnrecorded + 100
	env := rig.NewEnvOn(t, rig.SharedPostgres(t), closedKafka(t))
	env.Release = true
	start := func(limit int) *rig.Relay {
		return env.StartStreaming("--exactly-once", "--topic-wait=0s", fmt.Sprint("--max-dead-letters=", limit))
	}
	relay := start(count)
	ids := rig.Values[string](env.DB, `
		INSERT INTO outbox (aggregatetype, aggregateid) SELECT CASE WHEN n <= $2 THEN $1 END, 'key' FROM generate_series(1, 2 * $2::int) n
		RETURNING id::text`, env.Name, count)
	relay.WaitLog("at their cap", "invalid-topic")
	env.Kafka.CreateTopic(t, env.Topic, 1, nil)
	requireExit(t, relay.Result(), 2, "Raise --max-dead-letters")

	start(count + 100)
	env.WaitConfirmed()
	waitParked(t, env, count)
	requireKey(t, env, "key", ids[:count]...)
}
