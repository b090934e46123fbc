package ops

import (
	"fmt"
	"net"
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"cdc-relay/test/rig"
)

func TestMetricsMatchTheirReference(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.PostgresURL = rig.PostgresURL("postgres:hunter2", env.DB.Server.Addr, env.DB.Name)
	relay := env.StartStreaming("--heartbeat-interval", "100ms", "--wal-budget", "10GB")
	for range 3 {
		env.Insert("key", `{"card": "confidential"}`)
	}
	require.InDelta(t, 3, relay.WaitMetric("cdc_relay_events_published_total", atLeast(3), `relay="`+env.Name+`"`), 0)
	require.InDelta(t, 3, relay.WaitMetric("cdc_relay_publish_latency_seconds_count", atLeast(3)), 0)
	relay.WaitMetric("cdc_relay_heartbeat_round_trip_seconds", atLeast(1e-6))
	relay.WaitMetric("cdc_relay_pending_events", isZero)
	relay.WaitMetric("cdc_relay_protection_missing", atLeast(1), `protection="failover_slot"`)
	relay.WaitMetric("cdc_relay_protection_missing", isZero, `protection="checkpoint"`)

	names := func(pattern, text string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found = append(found, match[1])
		}
		return found
	}
	documented := names("(?m)^\\| `(cdc_relay_\\w+)` \\|", readRepoFile(t, "docs/operations.md"))
	require.ElementsMatch(t, documented, names(`# TYPE (cdc_relay_\w+)`, waitStatus(relay, "/metrics", http.StatusOK)))

	for _, path := range []string{"/", "/metrics", "/healthz", "/readyz", "/status?history"} {
		require.NotRegexp(t, "hunter2|confidential", waitStatus(relay, path, http.StatusOK))
	}
	require.NotRegexp(t, "hunter2|confidential", relay.Logs())
}

func TestLagRisesOnEveryCopyWhileKafkaIsDown(t *testing.T) {
	t.Parallel()
	env := rig.NewEnvOn(t, rig.SharedPostgres(t), rig.StartKafka(t, rig.KafkaOptions{Kind: rig.FakeKafka}))
	leader := env.StartStreaming("--stall-timeout", "3s")
	standby := env.Start("--stall-timeout", "3s")
	standby.WaitMetric("cdc_relay_role", atLeast(1), `role="standby"`)
	waitStatus(standby, "/readyz", http.StatusOK)
	copies := []*rig.Relay{leader, standby}
	for _, relay := range copies {
		relay.WaitMetric("cdc_relay_pending_events", isZero)
	}

	env.Kafka.KillBroker(0)
	env.DB.Exec("INSERT INTO outbox (aggregatetype, aggregateid, payload) SELECT $1, n, '{}' FROM generate_series(1, 1000) n", env.Name)
	env.DB.Pool.Reset() // a session that ends reports its inserts at once
	for _, relay := range copies {
		relay.WaitMetric("cdc_relay_slot_lag_bytes", atLeast(100_000))
		relay.WaitMetric("cdc_relay_pending_events", func(events float64) bool { return events > 900 && events < 1100 })
	}
	rig.Eventually(t, "the leader lets go", func() bool { return env.DB.Walsender(env.Name) == 0 })
	for _, relay := range copies {
		relay.WaitMetric("cdc_relay_oldest_unpublished_age_seconds", atLeast(3))
		status, _ := relay.Get("/healthz")
		require.Equal(t, http.StatusOK, status, "a restart would not bring Kafka back")
	}
	waitStatus(leader, "/readyz", http.StatusServiceUnavailable)
	leader.WaitMetric("cdc_relay_errors_total", atLeast(1), `cause="kafka"`)

	env.Kafka.StartBroker(0)
	for _, relay := range copies {
		relay.WaitMetric("cdc_relay_oldest_unpublished_age_seconds", isZero)
		relay.WaitMetric("cdc_relay_pending_events", isZero)
		waitStatus(relay, "/readyz", http.StatusOK)
	}
}

func TestMetricsStayTrueWhileBlocked(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	relay := env.StartStreaming("--max-dead-letters", "0")
	relay.WaitMetric("cdc_relay_pending_events", isZero)
	env.DB.Exec("INSERT INTO outbox (aggregatetype, aggregateid) VALUES ('no topic', 'key')")
	relay.WaitMetric("cdc_relay_problem", atLeast(1), `cause="blocked"`)
	env.DB.Exec("INSERT INTO outbox (aggregatetype, aggregateid, payload) SELECT $1, n, '{}' FROM generate_series(1, 1000) n", env.Name)
	env.DB.Pool.Reset()

	relay.WaitMetric("cdc_relay_slot_lag_bytes", atLeast(100_000))
	relay.WaitMetric("cdc_relay_pending_events", func(events float64) bool { return events > 900 && events < 1100 })
	relay.WaitMetric("cdc_relay_oldest_unpublished_age_seconds", atLeast(1))
	waitStatus(relay, "/readyz", http.StatusServiceUnavailable)
	waitStatus(relay, "/healthz", http.StatusOK)
}

func TestSilentDatabaseFailsReadinessAndLeavesNoStaleValue(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	proxy := rig.StartProxy(t, env.DB.Server.Addr)
	env.PostgresURL = rig.PostgresURL("postgres", proxy.Addr, env.DB.Name)
	relay := env.StartStreaming("--heartbeat-interval", "100ms")
	waitStatus(relay, "/readyz", http.StatusOK)
	relay.WaitMetric("cdc_relay_slot_lag_bytes", atLeast(0))

	proxy.Blackhole()
	relay.WaitMetric("cdc_relay_postgres_up", isZero)
	waitStatus(relay, "/readyz", http.StatusServiceUnavailable)
	status, _ := relay.Get("/healthz")
	require.Equal(t, http.StatusOK, status)
	proxy.Refuse()
	requireAbsent(t, relay, "cdc_relay_slot_lag_bytes", "cdc_relay_slot_retained_wal_bytes", "cdc_relay_dead_letters",
		"cdc_relay_pending_events", "cdc_relay_oldest_unpublished_age_seconds")

	proxy.Heal()
	waitStatus(relay, "/readyz", http.StatusOK)
	relay.WaitMetric("cdc_relay_slot_lag_bytes", atLeast(0))
}

func TestOpenTransactionHoldsRetentionButNotLag(t *testing.T) {
	t.Parallel()
	const written = 32 << 20
	env := rig.NewEnvOn(t, rig.StartPostgres(t, rig.PostgresOptions{}), rig.SharedKafka(t))
	env.DB.Exec("CREATE TABLE other (n int); CREATE PUBLICATION cdc_relay FOR TABLE outbox")
	useNewRole(env, "REPLICATION") // which may not see when another role's transaction began
	relay := env.StartStreaming("--heartbeat-interval", "100ms", "--backfill", "none")
	open := env.DB.Begin()
	_, err := open.Exec(t.Context(), "INSERT INTO other VALUES (1)")
	require.NoError(t, err)
	for range 3 {
		env.DB.Exec("INSERT INTO other VALUES (2); SELECT pg_switch_wal()")
	}
	env.DB.Exec("CHECKPOINT")

	relay.WaitMetric("cdc_relay_slot_retained_wal_bytes", atLeast(written))
	relay.WaitMetric("cdc_relay_slot_lag_bytes", func(lag float64) bool { return lag < 1<<20 })
	relay.WaitMetric("cdc_relay_slot_retained_wal_bytes", atLeast(written))
	relay.WaitMetric("cdc_relay_oldest_transaction_age_seconds", atLeast(0.1))
	culprit := fmt.Sprintf("pid %d ", open.Conn().PgConn().PID())
	require.Contains(t, gjson.Get(waitStatus(relay, "/status", http.StatusOK), "oldest_transaction.description").Str, culprit)
	require.Contains(t, env.Run("status").Stdout, culprit)

	require.NoError(t, open.Commit(t.Context()))
	relay.WaitMetric("cdc_relay_slot_retained_wal_bytes", func(retained float64) bool {
		env.DB.Exec("CHECKPOINT") // writes the record at which a slot can move on
		return retained < 1<<20
	})
}

func TestStayOnHalt(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	first := env.StartStreaming()
	env.Insert("key", "{}")
	env.WaitConfirmed()
	require.Zero(t, first.Stop())
	rig.Eventually(t, "the slot is free", func() bool { return env.DB.Walsender(env.Name) == 0 })
	env.DB.Exec("SELECT pg_drop_replication_slot($1)", env.Name)
	require.Equal(t, 3, env.Run("run").Code)

	relay := env.Start("--stay-on-halt")
	relay.WaitMetric("cdc_relay_role", atLeast(1), `role="halted"`)
	relay.WaitMetric("cdc_relay_problem", atLeast(1), `cause="gap"`)
	relay.WaitMetric("cdc_relay_postgres_up", atLeast(1))
	requireAbsent(t, relay, "cdc_relay_slot_lag_bytes")
	waitStatus(relay, "/healthz", http.StatusOK)
	require.Contains(t, waitStatus(relay, "/readyz", http.StatusServiceUnavailable), "--accept-gap")
	require.Equal(t, "halted", gjson.Get(waitStatus(relay, "/status", http.StatusOK), "condition").Str)
	require.Equal(t, 3, relay.Stop())
	require.Equal(t, 1, env.Kafka.Count(t, env.Topic))
}

func TestEventsDoNotWaitForATakenPort(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	occupant, err := net.Listen("tcp", rig.FreeAddr(t))
	require.NoError(t, err)
	relay := env.StartStreaming("--listen", occupant.Addr().String())
	relay.WaitLog("the address is taken")
	require.NoError(t, occupant.Close())
	waitStatus(relay, "/readyz", http.StatusOK)
}
