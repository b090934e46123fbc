package e2e

import (
	"debug/buildinfo"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

func TestMetricsCountEventsAndShowLag(t *testing.T) {
	t.Parallel()
	env := ownPostgresEnv(t, rig.BorrowKafka(t), nil)
	relay := env.StartStreaming(quickHeartbeats)
	env.Kafka.Proxies[0].Blackhole()
	insertKilobytes(env, 1000)
	relay.WaitMetric("cdc_relay_slot_lag_bytes", atLeast(megabyte))
	relay.WaitMetric("cdc_relay_slot_retained_wal_bytes", atLeast(megabyte))
	require.Zero(t, relay.WaitMetric("cdc_relay_events_published_total", atLeast(0)))

	env.Kafka.Proxies[0].Heal()
	relay.WaitMetric("cdc_relay_slot_lag_bytes", func(lag float64) bool { return lag < megabyte/10 })
	require.EqualValues(t, 1000, relay.WaitMetric("cdc_relay_events_published_total", atLeast(1000)))
}

func TestOutputHoldsNoPayloadOrPassword(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	toPostgres := rig.StartProxy(t, env.DB.Server.Addr)
	env.PostgresURL = rig.PostgresURL("postgres:private-password", toPostgres.Addr, env.DB.Name)
	relay := env.StartStreaming(withMessages, "--log-level=debug")
	env.DB.Exec(`INSERT INTO outbox (aggregatetype, aggregateid, payload) VALUES ('illegal topic', 'key', '"private"')`)
	env.DB.Exec(`SELECT pg_logical_emit_message(true, 'outbox', '{"payload": private}')`)
	env.Emit("key", `"private"`)
	waitForID(t, env, env.Insert("key", `"private"`))
	toPostgres.Refuse()
	relay.WaitMetric("cdc_relay_errors_total", atLeast(2), `cause="postgres"`)

	_, metrics := relay.Get("/metrics")
	_, status := relay.Get("/status")
	require.Zero(t, relay.Stop())
	config := env.Run("config")
	require.Zero(t, config.Code)
	require.Contains(t, config.Stdout, toPostgres.Addr)
	require.NotContains(t, relay.Logs()+metrics+status+config.Output, "private")
}

func TestConfigMistakesAreReportedTogether(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.Variables = []string{"CDC_RELAY_BUFFER_SIZE=plenty"}
	result := env.Run("run", "--config", rig.WriteFile(t, "relay.yaml", "heartbeat-intervall: 5s\ncompression: zstdd\n"), "--slot", "a b")
	require.Equal(t, 2, result.Code)
	for _, part := range []string{"heartbeat-intervall", "nearest is heartbeat-interval", "compression", "nearest is zstd", "plenty", `"a b"`} {
		require.Contains(t, result.Output, part)
	}
}

func TestFlagsWinOverVariablesWhichWinOverTheFile(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.Variables = []string{"CDC_RELAY_TOPIC=from-variable", "CDC_RELAY_KEY_COLUMN=type"}
	file := rig.WriteFile(t, "relay.yaml", "topic: from-file\nkey-column: id\nheader: [from=file]\n")
	env.StartStreaming("--config", file, "--topic", env.Name)
	env.Insert("key", "{}")

	record := env.Kafka.WaitRecords(t, 1, env.Name)[0]
	require.Equal(t, "Created", string(record.Key))
	require.Equal(t, "file", rig.Header(record, "from"))
}

func TestVersion(t *testing.T) {
	t.Parallel()
	result := rig.RunRelay(t, "version")
	require.Zero(t, result.Code)
	require.Regexp(t, `^cdc-relay \S+ `, result.Stdout)
}

func TestTheBinaryHoldsNoTestLibrary(t *testing.T) {
	t.Parallel()
	info, err := buildinfo.ReadFile(rig.RelayBinary(t))
	require.NoError(t, err)
	require.Contains(t, info.String(), "sarama")
	require.NotRegexp(t, "franz-go|testify", info.String())
}
