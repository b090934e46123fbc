package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

func TestConcurrentWriters(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.StartStreaming(withMessages)
	load := startWorkload(t, env)
	for range 5 {
		load.waitForMore(400)
		load.note(env.DB.ConfirmedLSN(env.Name))
	}
	require.Zero(t, load.verify(), "duplicates")
}

func TestConcurrentWritersAcrossKillsAndRestarts(t *testing.T) {
	t.Parallel()
	env := ownPostgresEnv(t, rig.StartKafka(t, rig.KafkaOptions{}), nil)
	start := func() *rig.Relay { return env.StartStreaming(withMessages, quickHeartbeats) }
	relay := start()
	load := startWorkload(t, env)
	flowAgain := func() {
		t.Helper()
		load.waitForMore(100)
		env.WaitConfirmed()
		require.True(t, relay.Running())
		load.note(env.DB.ConfirmedLSN(env.Name))
	}

	for range 2 {
		flowAgain()
		relay.Kill()
		load.note(env.DB.ConfirmedLSN(env.Name))
		relay = start()
	}

	for _, mode := range []rig.ShutdownMode{rig.Fast, rig.Immediate} {
		flowAgain()
		env.DB.Server.Restart(mode)
	}

	flowAgain()
	env.Kafka.StopBroker(0)
	load.waitForMore(200)
	env.Kafka.StartBroker(0)

	// With the relay dead before the broker returns, nothing can make up for a position that was confirmed too early.
	flowAgain()
	env.Kafka.KillBroker(0)
	load.waitForMore(500)
	relay.Kill()
	confirmed := env.DB.ConfirmedLSN(env.Name)
	env.Kafka.StartBroker(0)
	load.note(confirmed)
	relay = start()

	flowAgain()
	load.verify()
}
