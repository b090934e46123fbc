package recovery

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"

	"cdc-relay/internal/kafka"
	"cdc-relay/test/rig"
)

func ownFakeKafkaEnv(t *testing.T) *rig.Env {
	t.Helper()
	return rig.NewEnvOn(t, rig.SharedPostgres(t), rig.StartKafka(t, rig.KafkaOptions{Kind: rig.FakeKafka}))
}

// denyCheckpoint makes the broker refuse every use of the checkpoint topic, until allow is called.
func denyCheckpoint(env *rig.Env) (allow func()) {
	return env.Kafka.Fake.Fault(kfake.Fault{Topic: kafka.CheckpointTopic(env.Name), Err: kerr.TopicAuthorizationFailed, Count: -1}).Remove
}

// asDebezium gives the relay a slot, a publication, and a role that may only replicate.
func asDebezium(env *rig.Env) {
	env.DB.Exec(createPublication + "; CREATE ROLE " + env.Name + " LOGIN REPLICATION")
	createSlot(env)
	env.PostgresURL = rig.PostgresURL(env.Name, env.DB.Server.Addr, env.DB.Name)
}

func TestARestartRefusesToGoOnWithoutItsCheckpoint(t *testing.T) {
	t.Parallel()
	env := ownFakeKafkaEnv(t)
	first := relayOne(t, env)
	allow := denyCheckpoint(env)
	waiting := env.Insert("key", "{}")
	for _, verb := range []string{"run", "check"} {
		requireExit(t, env.Run(verb), 1, "has had a checkpoint")
	}
	allow()
	requireKey(t, env, "key", first, waiting, relayOne(t, env))

	denyCheckpoint(env)
	env.DB.Exec("DELETE FROM cdc_relay.checkpointed")
	env.StartStreaming().WaitLog("running without a checkpoint")
}

func TestAStandbyWaitsForTheCheckpointThatItHasSeen(t *testing.T) {
	t.Parallel()
	env := ownFakeKafkaEnv(t)
	asDebezium(env)
	leader := env.StartStreaming(quickHeartbeats)
	standby := env.Start(quickHeartbeats)
	standby.WaitLog("standing by")
	allow := denyCheckpoint(env)
	leader.Kill()
	id, _, after := insertBetween(t, env)
	standby.WaitLog("grant Create, Describe, Read and Write")
	requireUnconfirmed(t, env, after)

	allow()
	waitForID(t, env, id)
	require.Zero(t, standby.Stop())
	relayOne(t, env)
}

func TestATakeoverNeedsNeitherTheCheckpointNorTheSchema(t *testing.T) {
	t.Parallel()
	env := ownFakeKafkaEnv(t)
	asDebezium(env)
	denyCheckpoint(env)
	requireKey(t, env, "key", relayOne(t, env), relayOne(t, env))
}
