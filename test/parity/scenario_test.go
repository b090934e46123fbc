// Package parity holds the relay to Debezium's output. The untagged tests compare the relay with the golden files.
// The tests tagged full compare a running Debezium with them, and with -update write them.
package parity

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/magiconair/properties"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.yaml.in/yaml/v3"

	"cdc-relay/internal/tail"
	"cdc-relay/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// scenario is a connector's config and the transactions to run under it. testdata/scenarios.yaml explains the fields.
type scenario struct {
	Name           string
	Config         []string
	Constants      []string
	Table          string
	Before         string
	Transactions   []string
	Last           string
	Timestamps     bool
	AnyMemberOrder bool `yaml:"any-member-order"`
	AnyRowOrder    bool `yaml:"any-row-order"`
	Topics         []string
	Extra          map[string]string
	Parked         int

	payloads []string // generated; inserted in this order after the transactions
}

const (
	// endMark is somewhere in the record of a scenario's last transaction.
	endMark = "the-end"

	prelude = `
		CREATE SEQUENCE ids;
		CREATE FUNCTION next_id() RETURNS uuid LANGUAGE sql AS $$SELECT lpad(nextval('ids')::text, 32, '0')::uuid$$;
		CREATE FUNCTION emit(content text) RETURNS pg_lsn LANGUAGE sql AS $$SELECT pg_logical_emit_message(true, 'outbox', content)$$;`
	standardTable = `CREATE TABLE outbox (aggregatetype varchar(255), aggregateid varchar(255), payload jsonb,
		type varchar(255) NOT NULL DEFAULT 'Created', id uuid PRIMARY KEY DEFAULT next_id())`
	standardLast = `INSERT INTO outbox VALUES ('Order', 'the-end', '{"last": "the-end"}')`
)

func scenarios(t *testing.T) []scenario {
	file, err := os.Open("testdata/scenarios.yaml")
	require.NoError(t, err)
	defer file.Close()
	var content struct {
		Parts     any
		Scenarios []scenario
	}
	decoder := yaml.NewDecoder(file)
	decoder.KnownFields(true)
	require.NoError(t, decoder.Decode(&content))
	return append(generatedScenarios(), content.Scenarios...)
}

// run is one scenario on a database and a broker of its own.
type run struct {
	scenario
	*rig.Env
	connector map[string]string
}

func (s scenario) prepare(t *testing.T, kind rig.KafkaKind) run {
	env := rig.NewBareEnv(t, rig.SharedPostgres(t).NewDatabase(t), rig.StartKafka(t, rig.KafkaOptions{Kind: kind, Partitions: 12}))
	env.DB.Exec(prelude + cmp.Or(s.Table, standardTable) + ";" + s.Before)
	connector := rig.OutboxConnector(env.DB, env.Name)
	connector["producer.override.bootstrap.servers"], connector["admin.override.bootstrap.servers"] = env.Brokers, env.Brokers
	own, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes([]byte(strings.Join(s.Config, "\n")))
	require.NoError(t, err)
	maps.Copy(connector, own.Map())
	for i, literal := range s.Constants {
		name := fmt.Sprint("constant", i)
		connector["transforms"] += "," + name
		for option, value := range map[string]string{"type": "org.apache.kafka.connect.transforms.InsertHeader", "header": name, "value.literal": literal} {
			connector["transforms."+name+"."+option] = value
		}
	}
	maps.DeleteFunc(connector, func(_, value string) bool { return value == "" })
	return run{s, env, connector}
}

// waiter waits for a condition while it watches the program under test.
type waiter func(what string, condition func() bool)

// play runs the transactions once the program streams, and waits until the record of the last one has arrived.
func (r run) play(t *testing.T, wait waiter) {
	if r.connector["snapshot.mode"] != "initial_only" {
		wait("the slot is streamed from", func() bool {
			return rig.Value[bool](r.DB, `SELECT EXISTS (SELECT FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid
				WHERE slot_name = $1 AND state IN ('catchup', 'streaming'))`, r.Env.Name)
		})
	}
	for _, sql := range r.Transactions {
		r.DB.Exec(sql)
	}
	r.insertPayloads()
	r.DB.Exec(cmp.Or(r.Last, standardLast))
	read := -1
	wait("the last record has arrived", func() bool {
		topics := r.topics(t)
		count := r.Kafka.Count(t, topics...)
		if stillGrowing := count != read; stillGrowing || count == 0 {
			read = count
			return false
		}
		records := r.records(t)
		beats := r.connector["heartbeat.interval.ms"] == "" ||
			slices.ContainsFunc(records, isHeartbeat)
		return beats && slices.ContainsFunc(records, func(record tail.Record) bool { return strings.Contains(record.String(), endMark) })
	})
}

func isHeartbeat(record tail.Record) bool { return strings.Contains(string(record.Key), "serverName") }

func (r run) topics(t *testing.T) []string {
	listed, err := r.Kafka.Admin.ListTopics(context.Background())
	require.NoError(t, err)
	return slices.DeleteFunc(listed.Names(), func(topic string) bool { return strings.HasPrefix(topic, "cdc-relay.") })
}

func fromKafka(record *kgo.Record) tail.Record {
	converted := tail.Record{Topic: record.Topic, Partition: &record.Partition, Key: record.Key, Value: record.Value, Timestamp: record.Timestamp.UTC()}
	for _, header := range record.Headers {
		converted.Headers = append(converted.Headers, tail.Header{tail.Bytes(header.Key), header.Value})
	}
	return converted
}

func (r run) records(t *testing.T) (records []tail.Record) {
	if topics := r.topics(t); len(topics) > 0 {
		for _, record := range r.Kafka.Records(t, topics...) {
			records = append(records, fromKafka(record))
		}
	}
	return records
}

// A message's source describes this server's WAL. The test of tail --compare checks those values on one server.
var walDetails = regexp.MustCompile(`\b((?:ts_ms|ts_us|ts_ns|txId|lsn)(?:\\":|=))\d+|(sequence(?:\\":\\"|=))\[[^\]]*\]`)

// line is a record without what differs from one run of Debezium to the next.
func (r run) line(record tail.Record) string {
	record = record.Repeatable()
	if record.Key == nil && !strings.Contains(r.connector["transforms.outbox.table.fields.additional.placement"], "partition") {
		record.Partition = nil
	}
	if !r.Timestamps || record.Timestamp.Year() > 2025 {
		record.Timestamp = time.Time{} // the clock, not a column
	}
	if r.AnyMemberOrder {
		record.Value = tail.InAnyMemberOrder(record.Value)
	}
	text := strings.NewReplacer(r.Env.Name, "SERVER", r.DB.Name, "DATABASE").Replace(record.String())
	if _, routed := record.Header("id"); !routed {
		text = walDetails.ReplaceAllString(text, "${1}${2}0")
	}
	return text
}

// transcript is what a golden file holds: the records by topic and partition, in their order.
func (r run) transcript(t *testing.T, records []tail.Record) string {
	if r.payloads != nil {
		return r.digests(records)
	}
	var lines, unordered []string
	for _, record := range records {
		switch line := r.line(record); {
		case isHeartbeat(record) && slices.Contains(unordered, line):
		case isHeartbeat(record) || record.Key == nil || r.AnyRowOrder:
			unordered = append(unordered, line)
		default:
			lines = append(lines, line)
		}
	}
	slices.Sort(unordered)
	return strings.Join(slices.Concat(lines, unordered, r.describeTopics(t)), "\n") + "\n"
}

func (r run) describeTopics(t *testing.T) (lines []string) {
	for _, topic := range r.Topics {
		listed, err := r.Kafka.Admin.ListTopics(context.Background(), topic)
		require.NoError(t, err)
		configs, err := r.Kafka.Admin.DescribeTopicConfigs(context.Background(), topic)
		require.NoError(t, err)
		line := fmt.Sprintf("%s has %d partitions", topic, len(listed[topic].Partitions))
		for _, name := range []string{"cleanup.policy", "retention.ms"} {
			for _, setting := range configs[0].Configs {
				if setting.Key == name {
					line += ", " + name + "=" + setting.MaybeValue()
				}
			}
		}
		lines = append(lines, line)
	}
	return lines
}

func (s scenario) goldenPath() string { return filepath.Join("testdata", "golden", s.Name+".txt") }

func (s scenario) golden(t *testing.T) string {
	content, err := os.ReadFile(s.goldenPath())
	require.NoError(t, err)
	return string(content)
}
