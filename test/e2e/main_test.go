// Package e2e tests the relay's everyday behaviour through the real binary, on either kind of broker.
package e2e

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"cdc-relay/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	withMessages    = "--message-prefix=outbox"
	quickHeartbeats = "--heartbeat-interval=100ms"

	// severalBeats is how long to watch that the slot stays put, with quickHeartbeats tempting it.
	severalBeats = 1500 * time.Millisecond

	megabyte = 1_000_000
)

// emptyEnv has no outbox table.
func emptyEnv(t *testing.T, databaseClauses ...string) *rig.Env {
	t.Helper()
	return rig.NewBareEnv(t, rig.SharedPostgres(t).NewDatabase(t, databaseClauses...), rig.SharedKafka(t))
}

// ownPostgresEnv is for a test that restarts the server, measures its WAL or writes much of it.
func ownPostgresEnv(t *testing.T, kafka *rig.Kafka, settings map[string]string) *rig.Env {
	t.Helper()
	return rig.NewEnvOn(t, rig.StartPostgres(t, rig.PostgresOptions{Settings: settings}), kafka)
}

// useRole makes the relay connect as a new role that may replicate and read the outbox, and nothing else.
func useRole(env *rig.Env, role, password string) {
	env.DB.Exec(fmt.Sprintf(`
		CREATE ROLE %[1]s LOGIN REPLICATION PASSWORD '%[2]s';
		GRANT SELECT ON outbox TO %[1]s;
		CREATE PUBLICATION cdc_relay FOR TABLE outbox WITH (publish = 'insert')`, role, password))
	env.PostgresURL = rig.PostgresURL(role, env.DB.Server.Addr, env.DB.Name)
}

// insertIn writes an outbox row in a transaction, and returns its id.
func insertIn(t *testing.T, tx pgx.Tx, env *rig.Env, key string) (id string) {
	t.Helper()
	require.NoError(t, tx.QueryRow(context.Background(),
		"INSERT INTO outbox (aggregatetype, aggregateid, payload) VALUES ($1, $2, '{}') RETURNING id::text", env.Name, key).Scan(&id))
	return id
}

// insertKilobytes commits that many events of about 1 KB, over 100 keys, in one transaction.
func insertKilobytes(env *rig.Env, count int) {
	env.DB.Exec(`
		INSERT INTO outbox (aggregatetype, aggregateid, type, payload)
		SELECT $1, n % 100, 'Created', jsonb_build_object('n', n, 'text', repeat(md5(n::text), 31)) FROM generate_series(1, $2::int) n`,
		env.Name, count)
}

// requireIDs waits for the last of the events, which share a key, and requires that the topic holds exactly them.
func requireIDs(t *testing.T, env *rig.Env, want ...string) {
	t.Helper()
	require.Equal(t, want, rig.IDs(waitForID(t, env, want[len(want)-1])))
}

func waitForID(t *testing.T, env *rig.Env, id string) (records []*kgo.Record) {
	t.Helper()
	rig.Eventually(t, "event "+id+" arrives", func() bool {
		records = env.Kafka.Records(t, env.Topic)
		return slices.Contains(rig.IDs(records), id)
	})
	return records
}

func waitForCount(t *testing.T, env *rig.Env, relay *rig.Relay, count int) {
	t.Helper()
	relay.Eventually(fmt.Sprint(count, " records arrive"), func() bool { return env.Kafka.Count(t, env.Topic) >= count })
}

// holdBack commits an event that Kafka is not going to get, and returns a check that the slot stays before it.
func holdBack(t *testing.T, env *rig.Env, key string) (id string, requireUnconfirmed func()) {
	t.Helper()
	tx := env.DB.Begin()
	id = insertIn(t, tx, env, key)
	return id, commitHeldBack(t, env, tx)
}

func commitHeldBack(t *testing.T, env *rig.Env, tx pgx.Tx) (requireUnconfirmed func()) {
	t.Helper()
	// Only the commit's own end is a safe limit: other transactions may commit just before it, and be confirmed.
	var xid string
	require.NoError(t, tx.QueryRow(context.Background(), "SELECT pg_current_xact_id()::xid::text").Scan(&xid))
	witness := rig.Value[string](env.DB, "SELECT slot_name FROM pg_copy_logical_replication_slot($1, $2)", env.Name, rig.UniqueName("witness"))
	require.NoError(t, tx.Commit(context.Background()))
	end := rig.Value[pglogrepl.LSN](env.DB, "SELECT lsn::text FROM ("+commitsOf(witness)+") commits WHERE xid = $1", xid)
	return func() {
		t.Helper()
		rig.Consistently(t, severalBeats, "the slot is before the unpublished event", func() bool {
			return env.DB.ConfirmedLSN(env.Name) < end
		})
	}
}

// commitsOf is a query for the xid and the end of every commit that a slot holds, as PostgreSQL itself decodes them.
func commitsOf(slot string) string {
	return fmt.Sprintf(`
		SELECT xid::text, lsn FROM pg_logical_slot_peek_binary_changes(
			'%s', NULL, NULL, 'proto_version', '1', 'publication_names', 'cdc_relay', 'messages', 'true')
		WHERE get_byte(data, 0) = ascii('C')`, slot)
}

func headersOf(record *kgo.Record) (headers []string) {
	for _, header := range record.Headers {
		headers = append(headers, header.Key+"="+string(header.Value))
	}
	return headers
}

func valuesOf(records []*kgo.Record) (values []string) {
	for _, record := range records {
		values = append(values, string(record.Value))
	}
	return values
}

func atLeast(least float64) func(float64) bool {
	return func(value float64) bool { return value >= least }
}
