package e2e

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

func requireSmall(t *testing.T, relay *rig.Relay) {
	t.Helper()
	if runtime.GOOS == "linux" { // the rig cannot read the peak elsewhere
		peak := relay.PeakRSS()
		t.Logf("peak RSS %.1f MB, CPU %v", float64(peak)/megabyte, relay.CPUTime())
		require.LessOrEqual(t, peak, int64(64*megabyte))
	}
}

func TestALargeTransactionWaitsOutAFrozenBrokerInBoundedMemory(t *testing.T) {
	t.Parallel()
	const events, senderTimeout = 100_000, 4 * time.Second
	env := ownPostgresEnv(t, rig.BorrowKafka(t), map[string]string{"wal_sender_timeout": senderTimeout.String()})
	env.Release = true
	relay := env.StartStreaming()
	walsender := env.DB.Walsender(env.Name)

	network := env.Kafka.Proxies[0]
	network.Blackhole()
	insertKilobytes(env, events)
	relay.WaitMetric("cdc_relay_in_flight_bytes", atLeast(megabyte))
	rig.Consistently(t, senderTimeout*3/2, "the stream stays open", func() bool { return env.DB.Walsender(env.Name) == walsender })
	network.Heal()

	waitForCount(t, env, relay, events)
	env.WaitConfirmed()
	require.Equal(t, events, env.Kafka.Count(t, env.Topic))
	require.Equal(t, walsender, env.DB.Walsender(env.Name))
	requireSmall(t, relay)
}

func TestTheRelayWaitsForBothServersAtStart(t *testing.T) {
	t.Parallel()
	env := rig.NewEnvOn(t, rig.SharedPostgres(t), rig.BorrowKafka(t))
	toPostgres, toKafka := rig.StartProxy(t, env.DB.Server.Addr), env.Kafka.Proxies[0]
	env.PostgresURL = rig.PostgresURL("postgres", toPostgres.Addr, env.DB.Name)
	toPostgres.Refuse()
	toKafka.Refuse()
	relay := env.Start()
	relay.WaitMetric("cdc_relay_errors_total", atLeast(2))
	toPostgres.Heal()
	relay.WaitMetric("cdc_relay_errors_total", atLeast(1), `cause="kafka"`)
	toKafka.Heal()
	relay.Eventually("the relay streams", func() bool { return env.DB.Walsender(env.Name) != 0 })
	requireIDs(t, env, env.Insert("key", "{}"))
}

func TestAnOutageLongerThanTheStallTimeoutLosesNothing(t *testing.T) {
	t.Parallel()
	env := rig.NewEnvOn(t, rig.SharedPostgres(t), rig.BorrowKafka(t))
	relay := env.StartStreaming(quickHeartbeats, "--stall-timeout=3s")
	ids := []string{env.Insert("key", "1")}
	env.WaitConfirmed()

	env.Kafka.Proxies[0].Refuse()
	waiting, requireUnconfirmed := holdBack(t, env, "key")
	relay.Eventually("the relay lets go of the slot", func() bool { return env.DB.Walsender(env.Name) == 0 })
	ids = append(ids, waiting, env.Insert("key", "3"))
	requireUnconfirmed()
	env.Kafka.Proxies[0].Heal()
	requireIDs(t, env, ids...)
}
