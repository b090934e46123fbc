package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

// emit is a statement that writes a message event of the key "key".
func emit(env *rig.Env, transactional bool, prefix, id, payload string) string {
	return fmt.Sprintf(
		`SELECT pg_logical_emit_message(%t, '%s', '{"id": "%s", "aggregatetype": "%s", "aggregateid": "key", "type": "Sent", "payload": %s}');`,
		transactional, prefix, id, env.Name, payload)
}

func TestMessagesNeedNoTable(t *testing.T) {
	t.Parallel()
	env := emptyEnv(t)
	env.StartStreaming(withMessages)
	env.DB.Exec(emit(env, true, "outbox2", "foreign", "0"))
	for i, payload := range []string{`{"b":1,  "a":[1.10]}`, `"line\n\u00e9"`, "12.50", "null"} {
		env.DB.Exec(emit(env, true, "outbox", fmt.Sprint(i), payload))
	}

	records := env.Kafka.WaitRecords(t, 4, env.Topic)
	require.Equal(t, []string{`{"b":1,  "a":[1.10]}`, "line\né", "12.50", ""}, valuesOf(records))
	require.Nil(t, records[3].Value)
	require.Equal(t, "key", string(records[0].Key))
	require.Equal(t, []string{"id=0", "type=Sent"}, headersOf(records[0]))
}

func TestMessagesAreOptIn(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	relay := env.StartStreaming()
	env.Emit("key", "{}")
	env.DB.Exec("SELECT pg_logical_emit_message(true, 'outbox', 'not JSON')")

	requireIDs(t, env, env.Insert("key", "{}"))
	relay.WaitLog("--message-prefix")
	require.EqualValues(t, 2, relay.WaitMetric("cdc_relay_ignored_messages_total", atLeast(2)))
}

// A message reports its end as its position, which is also where the next change starts.
func TestRestartsAroundMessagesLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	relay := env.StartStreaming(withMessages)
	restart := func() {
		require.Zero(t, relay.Stop())
		relay = env.StartStreaming(withMessages)
	}
	write := func(sql string) pgx.Tx {
		tx := env.DB.Begin()
		_, err := tx.Exec(context.Background(), sql)
		require.NoError(t, err)
		return tx
	}

	tx := write(emit(env, true, "outbox", "before-row", "1"))
	row := insertIn(t, tx, env, "key")
	restart()
	require.NoError(t, tx.Commit(context.Background()))
	waitForID(t, env, row)
	restart()

	tx = write(emit(env, false, "outbox", "survives-rollback", "2") + emit(env, true, "outbox", "rolled-back", "3"))
	require.NoError(t, tx.Rollback(context.Background()))
	env.DB.Exec(emit(env, false, "outbox", "not-transactional", "4"))
	restart()
	alone := env.Emit("key", "5")
	waitForID(t, env, alone)
	restart()

	requireIDs(t, env, "before-row", row, alone, env.Insert("key", "6"))
}
