package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

func TestDefaultRecord(t *testing.T) {
	t.Parallel()
	env := ownPostgresEnv(t, rig.SharedKafka(t), map[string]string{"track_commit_timestamp": "on"})
	env.StartStreaming()
	tx := env.DB.Begin()
	_, err := tx.Exec(context.Background(), `
		INSERT INTO outbox VALUES ('0b1e7c9e-5d0c-4f0b-8a53-3f2f1f6b9a11', '`+env.Name+`', 'order-1', 'OrderPlaced', '{"total": 5}');
		SELECT pg_sleep(0.05)`) // so that the time of the commit differs from that of the insert
	require.NoError(t, err)
	require.NoError(t, tx.Commit(context.Background()))

	record := env.Kafka.WaitRecords(t, 1, "outbox.event."+env.Name)[0]
	require.Equal(t, "order-1", string(record.Key))
	require.Equal(t, `{"total": 5}`, string(record.Value))
	require.Equal(t, []string{"id=0b1e7c9e-5d0c-4f0b-8a53-3f2f1f6b9a11", "type=OrderPlaced"}, headersOf(record))
	committed := rig.Value[time.Time](env.DB, "SELECT pg_xact_commit_timestamp(xmin) FROM outbox")
	require.Equal(t, committed.UnixMilli(), record.Timestamp.UnixMilli())
	require.GreaterOrEqual(t, record.ProducerID, int64(0), "the producer is idempotent")
}

func TestPayloadsPassUntouched(t *testing.T) {
	t.Parallel()
	const awkwardJSON = `{"a":[],  "b":null,"c":[1,"x"],"d":[[]],"a":1.10,"é":"\u00e9 🙂\n"}`
	toasted := strings.Repeat("0123456789abcdef", 30_000)
	for columnType, payloads := range map[string][]any{
		"json":  {awkwardJSON, `"text"`, "null", nil},
		"jsonb": {`{"a": [], "b": null, "é": 1.10}`, `"` + toasted + `"`, nil},
		"text":  {"", " not JSON\r\n\t🙂 ", `\x41`, toasted, nil},
		"bytea": {[]byte{}, []byte{0, 0xE9, 0xFF, '\\', 'x'}, []byte(toasted), nil},
	} {
		t.Run(columnType, func(t *testing.T) {
			t.Parallel()
			env := rig.NewEnv(t)
			env.DB.Exec("ALTER TABLE outbox DROP payload, ADD payload " + columnType)
			env.StartStreaming()
			for _, payload := range payloads {
				env.DB.Exec("INSERT INTO outbox (aggregatetype, aggregateid, payload) VALUES ($1, 'key', $2)", env.Name, payload)
			}
			for i, record := range env.Kafka.WaitRecords(t, len(payloads), env.Topic) {
				if payloads[i] == nil {
					require.Nil(t, record.Value)
					continue
				}
				require.NotNil(t, record.Value, "an empty payload is not a tombstone")
				require.Equal(t, fmt.Sprintf("%s", payloads[i]), string(record.Value))
			}
		})
	}
}

func TestOutputSettingsDoNotChangeRecords(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.DB.Exec("ALTER TABLE outbox DROP payload, ADD payload bytea, ADD at timestamptz, ADD wait interval, ADD ratio float8")
	for _, setting := range []string{
		"bytea_output = escape", "DateStyle = German", "TimeZone = 'Asia/Tokyo'", "IntervalStyle = sql_standard",
		"extra_float_digits = -10", "client_encoding = LATIN1",
	} {
		env.DB.Exec("ALTER DATABASE " + env.DB.Name + " SET " + setting)
	}
	env.StartStreaming("--header", "at={at}", "--header", "wait={wait}", "--header", "ratio={ratio}")
	env.DB.Exec(`
		INSERT INTO outbox (aggregatetype, aggregateid, type, payload, at, wait, ratio)
		VALUES ($1, 'é🙂', 'Created', '\x00e95c41', '2024-02-03 04:05:06+00', '1 day 2 hours', 0.123456789012)`, env.Name)

	record := env.Kafka.WaitRecords(t, 1, env.Topic)[0]
	require.Equal(t, "é🙂", string(record.Key))
	require.Equal(t, []byte{0, 0xE9, '\\', 'A'}, record.Value)
	require.Equal(t, []string{"at=2024-02-03 04:05:06+00", "wait=1 day 02:00:00", "ratio=0.123456789012"}, headersOf(record)[2:])
}

func TestDatabaseEncodings(t *testing.T) {
	t.Parallel()
	// The database holds the byte 0xE9. It is é in LATIN1, and in SQL_ASCII it has no meaning that could be converted.
	for encoding, want := range map[string]string{"LATIN1": "café", "SQL_ASCII": "caf\xe9"} {
		t.Run(encoding, func(t *testing.T) {
			t.Parallel()
			env := emptyEnv(t, "ENCODING '"+encoding+"'")
			env.DB.Exec(rig.OutboxTable + "; ALTER TABLE outbox ALTER payload TYPE text")
			env.StartStreaming(withMessages)
			env.DB.Exec(`INSERT INTO outbox (aggregatetype, aggregateid, payload) VALUES ($1, E'caf\xe9', E'caf\xe9')`, env.Name)
			env.DB.Exec(`SELECT pg_logical_emit_message(true, 'outbox', json_build_object(
				'id', 1, 'aggregatetype', $1::text, 'aggregateid', E'caf\xe9', 'payload', E'caf\xe9')::text)`, env.Name)
			for _, record := range env.Kafka.WaitRecords(t, 2, env.Topic) {
				require.Equal(t, want, string(record.Key))
				require.Equal(t, want, string(record.Value))
			}
		})
	}
}

func TestOnlyCommittedInsertsGiveRecords(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.DB.Exec("CREATE TABLE bystander (LIKE outbox INCLUDING ALL); CREATE PUBLICATION cdc_relay FOR ALL TABLES")
	env.StartStreaming()
	first := env.Insert("key", "{}")
	env.DB.Exec("INSERT INTO bystander SELECT * FROM outbox")
	env.DB.Exec("UPDATE outbox SET type = 'Changed'")
	env.DB.Exec("UPDATE outbox SET id = gen_random_uuid()")
	env.DB.Exec("DELETE FROM outbox")
	env.DB.Exec("TRUNCATE outbox")

	ctx := context.Background()
	rolledBack := env.DB.Begin()
	insertIn(t, rolledBack, env, "key")
	require.NoError(t, rolledBack.Rollback(ctx))

	tx := env.DB.Begin()
	savepoint, err := tx.Begin(ctx)
	require.NoError(t, err)
	insertIn(t, savepoint, env, "key")
	require.NoError(t, savepoint.Rollback(ctx))
	deletedAtOnce := insertIn(t, tx, env, "key")
	_, err = tx.Exec(ctx, "DELETE FROM outbox")
	require.NoError(t, err)
	require.NoError(t, tx.Commit(ctx))

	requireIDs(t, env, first, deletedAtOnce, env.Insert("key", "{}"))
}

func TestColumnChangesAreFollowed(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.StartStreaming()
	insert := func(payload string) string {
		return fmt.Sprintf("INSERT INTO outbox (aggregatetype, aggregateid, payload) VALUES ('%s', 'key', '%s');", env.Name, payload)
	}
	env.DB.Exec(insert("1"))
	env.DB.Exec("ALTER TABLE outbox ADD extra int DEFAULT 7;" + insert("2"))
	env.DB.Exec(insert("3") + "ALTER TABLE outbox DROP type;" + insert("4"))
	env.DB.Exec("ALTER TABLE outbox ALTER payload TYPE bytea USING payload::text::bytea;" + insert("5"))
	env.DB.Exec("ALTER TABLE outbox ADD event_type text DEFAULT 'Renamed';" + insert("6"))

	records := env.Kafka.WaitRecords(t, 6, env.Topic)
	require.Equal(t, []string{"1", "2", "3", "4", "5", "6"}, valuesOf(records))
	require.Len(t, records[3].Headers, 1)
	require.Equal(t, "Renamed", rig.Header(records[5], "type"))
}

func TestPollingTableWithAConstantTopic(t *testing.T) {
	t.Parallel()
	env := emptyEnv(t)
	env.DB.Exec("CREATE TABLE outbox (id bigserial, aggregate_id bigint, event_type text, payload jsonb, sent boolean DEFAULT false)")
	env.StartStreaming("--topic", env.Name)
	env.DB.Exec(`INSERT INTO outbox (aggregate_id, event_type, payload) VALUES (42, 'Shipped', '[1]')`)

	record := env.Kafka.WaitRecords(t, 1, env.Name)[0]
	require.Equal(t, "42", string(record.Key))
	require.Equal(t, "[1]", string(record.Value))
	require.Equal(t, []string{"id=1", "type=Shipped"}, headersOf(record))
}

func TestRulesPerTable(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.DB.Exec(`CREATE SCHEMA "Billing"; CREATE TABLE "Billing"."Out box" (n int, region text, account text, body text, meta jsonb)`)
	env.StartStreaming("--config", rig.WriteFile(t, "relay.yaml", `
table: [outbox]
header: [source=shop]
tables:
  - name: '"Billing"."Out box"'
    topic: `+env.Name+`.{region}
    id-column: n
    key-column: account
    payload-column: body
    header: [source=billing, "where=in {region}"]
    headers-column: meta
`))
	id := env.Insert("order-1", "{}")
	env.DB.Exec(`INSERT INTO "Billing"."Out box" VALUES (7, 'eu', 'account-1', 'invoice', '{"try": 2, "trace": "a\"b"}')`)

	require.Equal(t, []string{"id=" + id, "type=Created", "source=shop"}, headersOf(env.Kafka.WaitRecords(t, 1, env.Topic)[0]))
	record := env.Kafka.WaitRecords(t, 1, env.Name+".eu")[0]
	require.Equal(t, "account-1", string(record.Key))
	require.Equal(t, "invoice", string(record.Value))
	require.Equal(t, []string{"id=7", "source=billing", "where=in eu", "try=2", `trace=a"b`}, headersOf(record))
}

func TestCompression(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	for codec, name := range []string{"none", "gzip", "snappy", "lz4", "zstd"} { // in the order of Kafka's numbers
		relay := env.StartStreaming("--compression", name)
		payload := `"` + strings.Repeat(name, 500) + `"`
		record := waitForID(t, env, env.Insert("key", payload))[codec]
		require.Equal(t, payload, string(record.Value))
		require.EqualValues(t, codec, record.Attrs.CompressionType(), name)
		require.Zero(t, relay.Stop())
	}
}
