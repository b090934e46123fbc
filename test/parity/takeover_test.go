package parity

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"cdc-relay/test/rig"
)

// connectorFlags returns --debezium for a connector of the env's outbox, which writes plain strings.
func connectorFlags(t *testing.T, env *rig.Env, changes map[string]string) []string {
	connector := rig.OutboxConnector(env.DB, env.Name)
	connector["key.converter"], connector["value.converter"] = "StringConverter", "StringConverter"
	maps.Copy(connector, changes)
	return []string{"--debezium", rig.WriteConnector(t, connector), "--kafka", env.Brokers}
}

func startRun(t *testing.T, flags []string) *rig.Relay {
	return rig.StartRelay(t, rig.RelayOptions{Args: append([]string{"run"}, flags...)})
}

func TestTakingOverASlotNeedsNoGrantsAndRepublishesNothing(t *testing.T) {
	t.Parallel()
	env, role := rig.NewEnv(t), rig.UniqueName("debezium")
	env.DB.Exec(fmt.Sprintf("CREATE ROLE %s LOGIN REPLICATION; CREATE PUBLICATION dbz_publication FOR ALL TABLES", role))
	env.Insert("published by Debezium", "{}")
	env.DB.Exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", env.Name)
	waiting := env.Insert("waiting in the slot", "{}")

	relay := startRun(t, connectorFlags(t, env, map[string]string{"database.user": role}))
	relay.WaitLog("without dead letters", "CREATE SCHEMA cdc_relay", role)
	later := env.Insert("waiting in the slot", "{}")
	env.WaitConfirmed()
	require.Equal(t, []string{waiting, later}, rig.IDs(env.Kafka.Records(t, env.Topic)))

	_, names := relay.Get("/connectors")
	require.JSONEq(t, `["`+env.Name+`"]`, names)
	_, info := relay.Get("/connectors/" + env.Name)
	require.Equal(t, "********", gjson.Get(info, `config.database\.password`).Str)
	require.NotContains(t, relay.Logs(), "unchecked-password")
}

func TestASlotOfAnotherPluginIsRefusedWithSteps(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	result := startRun(t, connectorFlags(t, env, map[string]string{"plugin.name": "decoderbufs"})).Result()
	require.Equal(t, 2, result.Code)
	require.Contains(t, result.Output, "pg_create_logical_replication_slot")

	env.DB.Exec("SELECT pg_create_logical_replication_slot($1, 'test_decoding')", env.Name)
	result = startRun(t, connectorFlags(t, env, nil)).Result()
	require.Equal(t, 1, result.Code)
	require.Contains(t, result.Output, "a second slot with the plugin pgoutput")
}

func TestSnapshotModesAtARestart(t *testing.T) {
	t.Parallel()
	for mode, want := range map[string]int{"initial": 2, "when_needed": 2, "always": 4, "no_data": 1, "initial_only": 1} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			env := rig.NewEnv(t)
			env.Insert("old", "{}")
			flags := connectorFlags(t, env, map[string]string{"snapshot.mode": mode})
			for start := range 2 {
				relay := startRun(t, flags)
				relay.WaitLog("msg=streaming")
				if start == 0 {
					env.Insert("new", "{}")
				}
				env.WaitConfirmed()
				require.Zero(t, relay.Stop())
			}
			require.Len(t, env.Kafka.Records(t, env.Topic), want)
		})
	}
}

func TestWhatWouldBeIgnoredIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	result := startRun(t, append(connectorFlags(t, env, nil), "--topic", "other")).Result()
	require.Equal(t, 2, result.Code)
	require.Contains(t, result.Output, "no effect with a Debezium config")

	env.DB.Exec("CREATE TABLE beats (at timestamp)")
	result = startRun(t, connectorFlags(t, env, map[string]string{
		"table.include.list": "public.outbox,public.beats", "transforms.outbox.predicate": "outbox",
		"predicates": "outbox", "predicates.outbox.type": "TopicNameMatches", "predicates.outbox.pattern": ".*outbox",
	})).Result()
	require.Equal(t, 2, result.Code)
	require.Contains(t, result.Output, "public.beats, and plain change events are not supported")
}

func TestExactlyOnceFollowsTheWorker(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	flags := connectorFlags(t, env, map[string]string{"heartbeat.interval.ms": "10", "topic.heartbeat.name": env.Name + ".beats"})
	var ids []string
	var transactional []bool
	for _, support := range []string{"enabled", "disabled", "enabled"} {
		worker := rig.WriteFile(t, "worker.properties", "exactly.once.source.support="+support)
		beats := len(env.Kafka.CommittedRecords(t, env.Name+".beats"))
		relay := startRun(t, append(flags, "--worker", worker))
		relay.WaitLog("msg=streaming")
		ids = append(ids, env.Insert("key", "{}"))
		env.DB.Exec("SELECT pg_logical_emit_message(false, 'loose', 'x'), pg_current_xact_id()")
		env.WaitConfirmed()
		env.Kafka.WaitRecords(t, beats+1, env.Name+".beats")
		require.Zero(t, relay.Stop())
	}
	records := env.Kafka.CommittedRecords(t, env.Topic)
	for _, record := range records {
		transactional = append(transactional, record.Attrs.IsTransactional())
	}
	require.Equal(t, ids, rig.IDs(records))
	require.Equal(t, []bool{true, false, true}, transactional)
	require.Len(t, env.Kafka.CommittedRecords(t, env.Name+".message"), len(ids))
}

// A relay that uses transactions stands in for Debezium.
func TestTailComparesWithCommittedRecords(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	startRun(t, connectorFlags(t, env, map[string]string{"exactly.once.support": "required"})).WaitLog("msg=streaming", "exactly_once=true")
	compare := func(changes map[string]string) *rig.Relay {
		relay := rig.StartRelay(t, rig.RelayOptions{Args: append([]string{"tail", "--compare", "--limit", "3"}, connectorFlags(t, env, changes)...)})
		relay.WaitLog("temporary slot")
		return relay
	}
	alike, unlike := compare(nil), compare(map[string]string{"value.converter": "JsonConverter"})
	for _, key := range []string{"a", "b", "c"} {
		env.Insert(key, "{}")
	}
	result := alike.Result()
	require.Zero(t, result.Code, result.Output)
	require.Contains(t, result.Output, "same=3 different=0")
	result = unlike.Result()
	require.Equal(t, 1, result.Code, result.Output)
	require.Equal(t, 3, strings.Count(result.Stdout, `"differs":["value"]`))
}

func TestTailPrintsRecordsAndChangesNothing(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	missing := env.Run("tail")
	require.Equal(t, 1, missing.Code)
	require.Contains(t, missing.Output, `publication "cdc_relay" does not exist`)

	env.DB.Exec("CREATE PUBLICATION cdc_relay FOR TABLE outbox; ALTER TABLE outbox ALTER payload TYPE bytea USING ''")
	env.Insert("too early", "")
	limited, endless := env.StartVerb("tail", "--limit", "3"), env.StartVerb("tail")
	limited.WaitLog("temporary slot")
	endless.WaitLog("temporary slot")
	id := env.Insert("<1>", "text")
	env.DB.Exec(`INSERT INTO outbox (aggregatetype, payload) VALUES ('Binary', '\xff00'), ('no topic', '')`)

	result := limited.Result()
	require.Zero(t, result.Code, result.Output)
	lines := strings.Split(strings.TrimSpace(result.Stdout), "\n")
	require.Len(t, lines, 3)
	require.Contains(t, lines[0], fmt.Sprintf(`"topic":"%s","key":"<1>","value":"text","headers":[["id","%s"],["type","Created"]]`, env.Topic, id))
	require.Contains(t, lines[1], `"key":null,"value":{"base64":"/wA="}`)
	require.Contains(t, gjson.Get(lines[2], "error").Str, "topic")

	endless.Eventually("it has printed the same", func() bool { return endless.Stdout() == result.Stdout })
	require.Zero(t, endless.Stop())
	rig.Eventually(t, "no slot is left", func() bool {
		return rig.Value[int](env.DB, "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()") == 0
	})
	require.Empty(t, env.Kafka.Records(t, env.Topic))
}
