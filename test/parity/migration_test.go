//go:build full

package parity

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"cdc-relay/test/rig"
)

// TestFullBesideDebezium shares one real broker and one worker.
func TestFullBesideDebezium(t *testing.T) {
	kafka := rig.StartKafka(t, rig.KafkaOptions{Kind: rig.RealKafka, Partitions: 12, Properties: map[string]string{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "allow.everyone.if.no.acl.found": "true",
	}})
	worker := rig.StartConnect(t, rig.ConnectOptions{Brokers: kafka.Bootstrap(), Properties: map[string]string{"offset.flush.interval.ms": "500"}})
	for name, test := range map[string]func(*testing.T, *rig.Env, *rig.Connect){
		"switching there, back and there again": testSwitching,
		"a takeover with no new ACL":            testTakeoverWithoutCheckpoint,
		"tail --compare":                        testCompare,
		"every property is known":               testEveryPropertyIsKnown,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, rig.NewEnvOn(t, rig.SharedPostgres(t), kafka), worker)
		})
	}
}

// startWriter commits numbered events over 1,000 keys until stop is called, which returns their number.
func startWriter(t *testing.T, env *rig.Env) (committed *atomic.Int64, stop func() int) {
	committed = new(atomic.Int64)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		var err error
		for pace := time.NewTicker(2 * time.Millisecond); err == nil && ctx.Err() == nil; <-pace.C {
			_, err = env.DB.Pool.Exec(context.Background(), `INSERT INTO outbox (aggregatetype, aggregateid, payload)
				VALUES ($1, 'kéy ' || $2::int % 1000, jsonb_build_object('n', $2::int))`, env.Name, committed.Load())
			committed.Add(1)
		}
		done <- err
	}()
	return committed, func() int {
		cancel()
		require.NoError(t, <-done)
		return int(committed.Load())
	}
}

func testSwitching(t *testing.T, env *rig.Env, worker *rig.Connect) {
	// The role has what Debezium needs, and nothing more.
	role := rig.UniqueName("debezium")
	env.DB.Exec(fmt.Sprintf("CREATE ROLE %s LOGIN REPLICATION; GRANT SELECT ON outbox TO %[1]s; CREATE PUBLICATION dbz_publication FOR TABLE outbox", role))
	old := env.Insert("old", `{"n": -1}`)
	connector := rig.OutboxConnector(env.DB, env.Name)
	maps.Copy(connector, map[string]string{
		"database.user": role, "publication.autocreate.mode": "disabled", "poll.interval.ms": "20", "transforms.outbox.table.expand.json.payload": "true",
	})
	files := []string{"--debezium", rig.WriteConnector(t, connector), "--worker", worker.WorkerFile}
	underDebezium := func(what string, condition func() bool) { worker.WaitFor(t, env.Name, what, condition) }
	slotIsFree := func() bool { return env.DB.Walsender(env.Name) == 0 }

	worker.Create(t, connector)
	underDebezium("the snapshot is published", func() bool { return env.Kafka.Count(t, env.Topic) == 1 && !slotIsFree() })
	committed, stopWriter := startWriter(t, env)
	// takeTurn waits until the program has published every key, and has confirmed that.
	takeTurn := func(wait waiter) {
		target := committed.Load() + 1000
		wait("every key is written again", func() bool { return committed.Load() >= target })
		lsn := env.DB.CurrentLSN()
		wait("the slot has passed them", func() bool { return env.DB.ConfirmedLSN(env.Name) >= lsn })
	}
	stopDebezium := func() {
		worker.StopConnector(t, env.Name)
		rig.Eventually(t, "Debezium lets go of the slot", slotIsFree)
	}
	takeTurn(underDebezium)

	answers, workerAddr := map[string]string{}, strings.TrimPrefix(worker.URL, "http://")
	for _, path := range []string{env.Name, env.Name + "/config", env.Name + "/status", env.Name + "/tasks/0/status", "unknown"} {
		_, answers["/connectors/"+path] = worker.Request("GET", "/connectors/"+path, nil)
	}

	tooEarly := startRun(t, files).Result()
	require.Equal(t, 1, tooEarly.Code, tooEarly.Output)
	require.Contains(t, tooEarly.Output, "Debezium Streaming")

	stopDebezium()
	relay := startRun(t, files)
	takeTurn(relay.Eventually)
	relay.WaitLog("without dead letters", "CREATE SCHEMA cdc_relay", role)
	for path, want := range answers {
		_, got := relay.Get(path)
		require.JSONEq(t, strings.ReplaceAll(want, connector["database.password"], "********"), strings.ReplaceAll(got, relay.Addr, workerAddr), path)
	}
	require.Zero(t, relay.Stop())

	connector["offset.mismatch.strategy"] = "trust_slot"
	worker.Create(t, connector)
	worker.Resume(t, env.Name)
	takeTurn(underDebezium)
	stopDebezium()

	halted := startRun(t, files).Result()
	require.Equal(t, 3, halted.Code, halted.Output)
	require.Contains(t, halted.Output, "--accept-gap")
	accepted := rig.RunRelay(t, append([]string{"setup", "--accept-gap"}, files...)...)
	require.Zero(t, accepted.Code, accepted.Output)
	relay = startRun(t, files)
	takeTurn(relay.Eventually)
	count := stopWriter()
	env.WaitConfirmed()
	require.Zero(t, relay.Stop())
	checkNothingMoved(t, env.Kafka.Records(t, env.Topic), count, old)
}

func checkNothingMoved(t *testing.T, records []*kgo.Record, count int, oldID string) {
	partitions, latest, seen := map[string]int32{}, map[string]int64{}, map[int64]string{}
	runs, copiesOfOld := map[string]bool{}, 0
	for _, record := range records {
		key, n := string(record.Key), gjson.GetBytes(record.Value, "payload.n").Int()
		runs[rig.Header(record, "__debezium.context.runId")] = true
		if rig.Header(record, "id") == oldID {
			copiesOfOld++
			continue
		}
		if partition, known := partitions[key]; known {
			require.Equal(t, partition, record.Partition, "partition of %s", key)
		}
		partitions[key] = record.Partition
		content := fromKafka(record).Repeatable()
		content.Timestamp = time.Time{}
		if first, repeated := seen[n]; repeated {
			require.Equal(t, first, content.String())
			continue
		}
		require.GreaterOrEqual(t, n, latest[key], "order of %s", key)
		latest[key], seen[n] = n, content.String()
	}
	t.Logf("%d events, %d repeated", count, len(records)-count-1)
	require.Len(t, seen, count)
	require.Len(t, partitions, 1000)
	require.Len(t, runs, 4)
	require.Equal(t, 1, copiesOfOld, "the table is not published again")
}

// Debezium's principal may write its own topics, but not the relay's checkpoint.
func testTakeoverWithoutCheckpoint(t *testing.T, env *rig.Env, worker *rig.Connect) {
	checkpoint := "cdc-relay.checkpoint." + env.DB.Name + "." + env.Name
	onlyOthers := kadm.NewACLs().Topics(checkpoint).ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:other").AllowHosts().Operations(kadm.OpAll)
	created, err := env.Kafka.Admin.CreateACLs(t.Context(), onlyOthers)
	require.NoError(t, err)
	require.NoError(t, created[0].Err)

	ids := []string{env.Insert("key", "{}")}
	connector := rig.OutboxConnector(env.DB, env.Name)
	connector["poll.interval.ms"] = "20"
	worker.Create(t, connector)
	worker.WaitFor(t, env.Name, "Debezium streams", func() bool { return env.Kafka.Count(t, env.Topic) == 1 && env.DB.Walsender(env.Name) != 0 })
	worker.Delete(t, env.Name)
	rig.Eventually(t, "Debezium lets go of the slot", func() bool { return env.DB.Walsender(env.Name) == 0 })
	for range 2 {
		ids = append(ids, env.Insert("key", "{}"))
		relay := startRun(t, []string{"--debezium", rig.WriteConnector(t, connector), "--worker", worker.WorkerFile})
		relay.WaitLog("without a checkpoint", "grant Create, Describe, Read and Write on the topic "+checkpoint)
		env.WaitConfirmed()
		require.Zero(t, relay.Stop())
	}
	require.Equal(t, ids, rig.IDs(env.Kafka.Records(t, env.Topic)))
}

func testCompare(t *testing.T, env *rig.Env, worker *rig.Connect) {
	env.DB.Exec("ALTER TABLE outbox ADD at timestamp DEFAULT now() - interval '1 hour', ADD sent timestamp DEFAULT now() - interval '2 hours'")
	connector := rig.OutboxConnector(env.DB, env.Name)
	maps.Copy(connector, map[string]string{
		"poll.interval.ms": "20", "transforms.outbox.table.expand.json.payload": "true", "transforms.outbox.table.field.event.timestamp": "at",
	})
	env.Insert("before", "{}")
	worker.Create(t, connector)
	worker.WaitFor(t, env.Name, "Debezium streams", func() bool { return env.Kafka.Count(t, env.Topic) == 1 && env.DB.Walsender(env.Name) != 0 })

	t.Cleanup(func() { worker.Delete(t, env.Name) })

	const rounds = 50
	compare := func(changes map[string]string, flags ...string) *rig.Relay {
		changed := maps.Clone(connector)
		maps.Copy(changed, changes)
		args := []string{"tail", "--compare", "--limit", fmt.Sprint(3 * rounds), "--debezium", rig.WriteConnector(t, changed), "--worker", worker.WorkerFile}
		relay := rig.StartRelay(t, rig.RelayOptions{Args: append(args, flags...)})
		relay.WaitLog("reading from a temporary slot")
		return relay
	}
	alike := compare(nil)
	unlike := compare(map[string]string{"key.converter": "StringConverter", "transforms.outbox.table.field.event.timestamp": "sent"})
	elsewhere := compare(map[string]string{"transforms.outbox.route.topic.replacement": "elsewhere", "topic.prefix": "elsewhere"}, "--wait", "1s")
	var id string
	for i := range rounds {
		id = env.Insert(fmt.Sprint(i), `{"lines": [{"a": 1}, {"b": 2.50}, {"c": "😀"}]}`)
		env.DB.Exec("SELECT pg_logical_emit_message(true, 'audit', 'x')")
		env.DB.Exec("SELECT pg_logical_emit_message(false, 'loose', 'y'), pg_current_xact_id()")
	}
	env.Insert("flush", "{}")

	result := alike.Result()
	require.Zero(t, result.Code, result.Output)
	require.Empty(t, result.Stdout)
	require.Contains(t, result.Output, "same=150 different=0")

	result = unlike.Result()
	require.Equal(t, 1, result.Code, result.Output)
	require.Contains(t, result.Output, "same=0 different=150")
	require.Regexp(t, `\{"id":"`+id+`","position":"[^"]+","differs":\[("partition",)?"key","timestamp"\]`, result.Stdout)

	result = elsewhere.Result()
	require.Equal(t, 1, result.Code, result.Output)
	require.Equal(t, 3*rounds, strings.Count(result.Stdout, `"differs":["missing"]`))
	topics, err := env.Kafka.Admin.ListTopics(t.Context())
	require.NoError(t, err)
	require.NotContains(t, topics.Names(), "elsewhere")
}

var needsAValue = regexp.MustCompile(`^(transforms\.outbox\.(table\.field\.event|route)\.|topic\.creation\.groups|publication\.name)`)

// A property that the relay does not know is taken for one that Debezium ignores, so it must know them all.
func testEveryPropertyIsKnown(t *testing.T, env *rig.Env, worker *rig.Connect) {
	connector := rig.OutboxConnector(env.DB, env.Name)
	for prefix, plugin := range map[string]string{
		"": connector["connector.class"], "transforms.outbox.": connector["transforms.outbox.type"], "value.converter.": "JsonConverter",
	} {
		_, answer := worker.Request("GET", "/connector-plugins/"+plugin+"/config", nil)
		var definitions []struct{ Name string }
		require.NoError(t, json.Unmarshal([]byte(answer), &definitions), answer)
		require.NotEmpty(t, definitions)
		for _, definition := range definitions {
			if _, set := connector[prefix+definition.Name]; !set {
				connector[prefix+definition.Name] = ""
			}
		}
	}
	connector["value.converter"] = "JsonConverter"
	maps.DeleteFunc(connector, func(name, value string) bool {
		return value == "" && needsAValue.MatchString(name)
	})
	result := rig.RunRelay(t, "config", "--debezium", rig.WriteConnector(t, connector), "--worker", worker.WorkerFile)
	require.Zero(t, result.Code, result.Output)
	require.NotContains(t, result.Output, "the nearest that it knows")
}
