package ops

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"cdc-relay/internal/preflight"
	"cdc-relay/test/rig"
)

func check(t *testing.T, env *rig.Env, code int, flags ...string) preflight.Report {
	t.Helper()
	result := requireExit(t, env.Run(append([]string{"check", "--json"}, flags...)...), code)
	return decode[struct{ Findings preflight.Report }](t, result.Stdout).Findings
}

// find returns the finding of that level whose message has the text.
func find(t *testing.T, report preflight.Report, level preflight.Level, text string) preflight.Finding {
	t.Helper()
	for _, finding := range report {
		if finding.Level == level && strings.Contains(finding.Message, text) {
			return finding
		}
	}
	require.Failf(t, "no such finding", "%s %q in %+v", level, text, report)
	return preflight.Finding{}
}

// envWithBroker gives the in-process broker these properties, which it otherwise leaves out of its answers.
func envWithBroker(t *testing.T, properties map[string]string) *rig.Env {
	return rig.NewEnvOn(t, rig.SharedPostgres(t), rig.StartKafka(t, rig.KafkaOptions{Kind: rig.FakeKafka, Properties: properties}))
}

func useNewRole(env *rig.Env, options string) (role string) {
	role = rig.UniqueName("role")
	env.DB.Exec("CREATE ROLE " + role + " LOGIN " + options)
	env.PostgresURL = rig.PostgresURL(role, env.DB.Server.Addr, env.DB.Name)
	return role
}

func TestCheckChangesNothing(t *testing.T) {
	t.Parallel()
	env := envWithBroker(t, map[string]string{"auto.create.topics.enable": "true"})
	env.Insert("key", "{}")
	env.DB.Exec("ALTER TABLE outbox ADD sent bool; INSERT INTO outbox (aggregatetype) VALUES ('no topic')")
	report := check(t, env, 0, "--message-prefix", "outbox", "--exactly-once", "--cleanup-after", "1ms")
	find(t, report, preflight.OK, env.Topic+" will be created")
	find(t, report, preflight.OK, "may use transactions")
	for _, risk := range []string{"outbox.sent", "would become a dead letter", "can fill the disk", "failover", "any role"} {
		require.NotEmpty(t, find(t, report, preflight.Warning, risk).Fix)
	}
	require.Empty(t, footprint(t, env))
	require.Equal(t, 2, rig.Value[int](env.DB, "SELECT count(*) FROM outbox"))
	topics, err := env.Kafka.Admin.ListTopics(t.Context())
	require.NoError(t, err)
	require.False(t, topics.Has(env.Topic))
	requireExit(t, env.Run("check"), 0, "ok       wal_level: logical\n", "WARNING  wal cap: ", "The relay can run")
}

func TestCheckPrintsFixesThatWork(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	role := useNewRole(env, "")
	report := check(t, env, 1, "--message-prefix", "outbox")

	own, managed, _ := strings.Cut(find(t, report, preflight.Error, "failed to connect").Fix, "\n")
	require.Contains(t, managed, "GRANT rds_replication TO "+role)
	env.DB.Exec(own)
	env.DB.Exec(find(t, report, preflight.Error, "the relay cannot create it").Fix)
	env.DB.Exec(find(t, report, preflight.Warning, "dead_letters").Fix)
	revoke, _, _ := strings.Cut(find(t, report, preflight.Warning, "any role").Fix, "\n")
	env.DB.Exec(revoke)
	require.Contains(t, find(t, report, preflight.Error, "permission denied for table").Fix, "GRANT SELECT")
	env.DB.Exec("GRANT SELECT ON outbox TO " + role)

	// The role owns nothing and may emit no message, yet heartbeats work.
	find(t, check(t, env, 0, "--message-prefix", "outbox"), preflight.OK, "only these roles")
	relay := env.StartStreaming("--message-prefix", "outbox", "--heartbeat-interval", "100ms")
	env.Insert("key", "{}")
	env.Kafka.WaitRecords(t, 1, env.Topic)
	relay.WaitMetric("cdc_relay_heartbeat_round_trip_seconds", atLeast(0))
}

// A managed service's role may stream although the catalog says that it may not, and so may this one.
func TestCheckJudgesReplicationByTrying(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	useNewRole(env, "SUPERUSER NOREPLICATION")
	find(t, check(t, env, 0), preflight.OK, "the role may stream")
}

func TestCheckPrintsFixesForCleanup(t *testing.T) {
	t.Parallel()
	env := emptyEnv(t)
	role := useNewRole(env, "REPLICATION")
	env.DB.Exec(`
		CREATE TABLE outbox (id text, aggregatetype text, aggregateid text, payload jsonb, day date) PARTITION BY RANGE (day);
		CREATE TABLE "Past" PARTITION OF outbox FOR VALUES FROM ('2000-01-01') TO ('2000-01-02');
		CREATE TABLE "Rest" PARTITION OF outbox DEFAULT;
		CREATE PUBLICATION cdc_relay FOR TABLE outbox WITH (publish_via_partition_root = true);
		GRANT SELECT ON outbox TO ` + role)
	flags := []string{"--cleanup-after", "1ms", "--cleanup-partitions", "--cleanup-age-column", "day"}
	for _, problem := range []string{"keep its state", "only its owner", "permission denied", "replica identity"} {
		env.DB.Exec(find(t, check(t, env, 0, flags...), preflight.Warning, problem).Fix)
	}
	find(t, check(t, env, 0, flags...), preflight.OK, "published rows will be deleted")
	for _, column := range []string{"absent", "payload"} {
		report := check(t, env, 0, "--cleanup-after", "1h", "--cleanup-age-column", column)
		require.Contains(t, find(t, report, preflight.Warning, `"Rest" cannot be deleted`).Fix, "--cleanup-age-column")
	}

	relay := env.StartStreaming(flags...)
	env.DB.Exec("INSERT INTO outbox VALUES ('1', $1, 'key', '{}', '2001-01-01')", env.Name)
	relay.WaitLog("dropped a partition")
	waitCleanedUp(env, relay)
}

func TestVerbsTakeADebeziumConfig(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.Insert("key", "{}")
	properties := rig.OutboxConnector(env.DB, env.Name)
	for _, converter := range []string{"key.converter", "value.converter"} {
		properties[converter] = "org.apache.kafka.connect.storage.StringConverter"
	}
	connector := rig.WriteConnector(t, properties)
	find(t, check(t, env, 0, "--debezium", connector), preflight.OK, "dbz_publication will be created")
	relay := env.StartStreaming("--debezium", connector)
	env.Kafka.WaitRecords(t, 1, env.Topic)
	find(t, check(t, env, 0, "--debezium", connector), preflight.OK, env.Topic+" can be written")
	env.WaitConfirmed()
	stop(t, env, relay)
	requireExit(t, env.Run("status", "--debezium", connector), 0)
	requireExit(t, env.Run("teardown", "--debezium", connector), 0, "dropped the slot")
}

func TestCheckTriesTheBrokersSettingsForTransactions(t *testing.T) {
	t.Parallel()
	env := envWithBroker(t, map[string]string{"transaction.max.timeout.ms": "60000"})
	check(t, env, 0)
	require.Contains(t, find(t, check(t, env, 1, "--exactly-once"), preflight.Error, "at most 1m0s").Fix, "transaction.max.timeout.ms=300000")
	check(t, env, 0, "--exactly-once", "--transaction-timeout", "1m")

	// Kafka's defaults, on one broker.
	env = envWithBroker(t, map[string]string{"transaction.state.log.replication.factor": "3", "transaction.state.log.min.isr": "2"})
	report := check(t, env, 1, "--exactly-once")
	for _, setting := range []string{"transaction.state.log.replication.factor", "transaction.state.log.min.isr"} {
		require.Contains(t, find(t, report, preflight.Error, setting).Fix, setting+"=1")
	}
}

func TestCheckBlamesWALLevelFirst(t *testing.T) {
	t.Parallel()
	settings := map[string]string{"wal_level": "replica", "max_replication_slots": "0"}
	env := rig.NewEnvOn(t, rig.StartPostgres(t, rig.PostgresOptions{Settings: settings}), rig.SharedKafka(t))
	report := check(t, env, 1)
	first := find(t, report, preflight.Error, "")
	require.Equal(t, "wal_level", first.Check)
	for _, fix := range []string{"ALTER SYSTEM SET wal_level", "rds.logical_replication", "cloudsql.logical_decoding", "Azure"} {
		require.Contains(t, first.Fix, fix)
	}
	require.Contains(t, find(t, report, preflight.Error, "max_replication_slots").Fix, "max_replication_slots = 10")
	requireExit(t, env.Run("run"), 1, "wal_level is replica")
}

func TestCheckCountsSenders(t *testing.T) {
	t.Parallel()
	env := rig.NewEnvOn(t, rig.StartPostgres(t, rig.PostgresOptions{Settings: map[string]string{"max_wal_senders": "1"}}), rig.SharedKafka(t))
	require.Contains(t, find(t, check(t, env, 0), preflight.Warning, "no room for a second copy").Fix, "max_wal_senders = 11")
	env.StartStreaming()
	require.Contains(t, find(t, check(t, env, 1), preflight.Error, "max_wal_senders").Fix, "max_wal_senders = 11")
}

func TestCheckFindsWhatDoesNotFit(t *testing.T) {
	t.Parallel()
	env := envWithBroker(t, map[string]string{"auto.create.topics.enable": "false"})
	require.Contains(t, find(t, check(t, env, 1, "--table", "outbx"), preflight.Error, "outbx").Fix, `nearest is "public"."outbox"`)
	find(t, check(t, env, 1, "--key-column", "order_id"), preflight.Error, `no column "order_id"`)
	find(t, check(t, env, 1, "--kafka", rig.FreeAddr(t)), preflight.Error, "reach Kafka")
	find(t, check(t, env, 1, "--postgres", rig.PostgresURL("postgres", rig.FreeAddr(t), "shop")), preflight.Error, "refused")

	env.DB.Exec("INSERT INTO outbox (aggregatetype) SELECT 'order' FROM generate_series(1, 1001)")
	report := check(t, env, 1)
	require.Contains(t, find(t, report, preflight.Error, "more than 1,000 rows").Fix, "--backfill none")
	require.Contains(t, find(t, report, preflight.Error, "outbox.event.order does not exist").Fix, "--topic-partitions")
	check(t, env, 0, "--backfill", "all", "--topic-partitions", "3")

	env.DB.Exec("CREATE PUBLICATION cdc_relay")
	require.Contains(t, find(t, check(t, env, 1), preflight.Error, "lacks the table").Fix, "ADD TABLE")
	env.DB.Exec("ALTER PUBLICATION cdc_relay ADD TABLE outbox; ALTER TABLE outbox DROP CONSTRAINT outbox_pkey")
	find(t, check(t, env, 1), preflight.Warning, "for lack of a primary key")

	rig.SharedPostgres(t).NewDatabase(t).Exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", env.Name)
	find(t, check(t, env, 1), preflight.Error, "belongs to the database")
}

func TestCheckAndStatusSeeALostSlot(t *testing.T) {
	t.Parallel()
	server := rig.StartPostgres(t, rig.PostgresOptions{Settings: map[string]string{"max_slot_wal_keep_size": "1MB"}})
	env := rig.NewEnvOn(t, server, rig.SharedKafka(t))
	requireExit(t, env.Run("setup"), 0)
	for range 3 {
		env.DB.Exec("SELECT pg_current_xact_id(), pg_switch_wal()")
	}
	env.DB.Exec("CHECKPOINT")
	requireExit(t, env.Run("status"), 3, "invalidated")
	require.Contains(t, find(t, check(t, env, 3), preflight.Gap, "invalidated").Fix, "--accept-gap")
	env.DB.Exec("SELECT pg_drop_replication_slot($1)", env.Name)
	require.Contains(t, find(t, check(t, env, 3), preflight.Gap, "is gone").Fix, "--accept-gap")
	requireExit(t, env.Run("setup"), 3)
	requireExit(t, env.Run("setup", "--accept-gap"), 0)
	check(t, env, 0)
}

// startPooler stands in for a pooler that drops the startup parameter replication, or refuses it.
func startPooler(t *testing.T, target string, refuses bool) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	serve := func(client net.Conn) {
		defer client.Close()
		backend := pgproto3.NewBackend(client, client)
		message, _ := backend.ReceiveStartupMessage()
		startup, ok := message.(*pgproto3.StartupMessage)
		if !ok {
			return
		}
		if refuses && startup.Parameters["replication"] != "" {
			backend.Send(&pgproto3.ErrorResponse{Severity: "FATAL", Code: "08P01", Message: "unsupported startup parameter: replication"})
			_ = backend.Flush()
			return
		}
		delete(startup.Parameters, "replication")
		server, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		defer server.Close()
		packet, _ := startup.Encode(nil)
		_, _ = server.Write(packet)
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go serve(client)
		}
	}()
	return listener.Addr().String()
}

func TestAPoolerIsNamedAsTheCause(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	for _, refuses := range []bool{false, true} {
		env.PostgresURL = rig.PostgresURL("postgres", startPooler(t, env.DB.Server.Addr, refuses), env.DB.Name)
		require.Contains(t, find(t, check(t, env, 1), preflight.Error, "pooler").Fix, "direct address")
		requireExit(t, env.Run("run"), 1, "direct address")
	}
}
