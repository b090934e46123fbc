package recovery

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"cdc-relay/internal/kafka"
	"cdc-relay/test/rig"
)

func deleteCheckpoint(t *testing.T, env *rig.Env) {
	t.Helper()
	_, err := env.Kafka.Admin.DeleteTopic(t.Context(), kafka.CheckpointTopic(env.Name))
	require.NoError(t, err)
}

func TestALeaderRestoresItsDeletedCheckpoint(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"--no-exactly-once", "--exactly-once"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			env := rig.NewEnv(t)
			relay := env.StartStreaming(mode)
			before := env.Insert("key", "{}")
			env.WaitConfirmed()
			deleteCheckpoint(t, env)
			after := env.Insert("key", "{}")
			env.WaitConfirmed()
			requireKey(t, env, "key", before, after)
			require.Zero(t, relay.Stop())
			require.Equal(t, 1, strings.Count(relay.Logs(), "msg=streaming"), "a new session would not know the checkpoint")

			rig.Eventually(t, "the slot is free", func() bool { return env.DB.Walsender(env.Name) == 0 })
			env.DB.Exec("SELECT pg_drop_replication_slot($1)", env.Name)
			requireExit(t, env.Run("run", mode), 3, "is gone")
		})
	}
}

func TestLosingBothSlotAndCheckpointIsNoFirstStart(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	before := relayOne(t, env)
	rig.Eventually(t, "the slot is free", func() bool { return env.DB.Walsender(env.Name) == 0 })
	env.DB.Exec("SELECT pg_drop_replication_slot($1)", env.Name)
	deleteCheckpoint(t, env)

	require.Contains(t, env.Run("check").Output, "both gone")
	requireExit(t, env.Run("run"), 3, "both gone")
	require.Zero(t, env.Run("setup", "--accept-gap").Code)
	requireKey(t, env, "key", before, relayOne(t, env))
}

func TestALeaderThatMayNotRestoreItsCheckpointSaysSo(t *testing.T) {
	t.Parallel()
	env := rig.NewEnvOn(t, rig.SharedPostgres(t), rig.StartKafka(t, rig.KafkaOptions{Kind: rig.FakeKafka}))
	relay := env.StartStreaming("--stall-timeout=2s")
	allow := env.Kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.TopicAuthorizationFailed, Count: -1}).Remove
	deleteCheckpoint(t, env)
	id := env.Insert("key", "{}")
	relay.WaitLog("is gone, so nothing can be confirmed", "cleanup.policy=compact")
	allow()
	waitForID(t, env, id)
	env.WaitConfirmed()
}
