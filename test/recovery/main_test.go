// Package recovery tests lost slots, existing rows and dead letters through the real binary.
package recovery

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"cdc-relay/internal/deadletter"
	"cdc-relay/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	withMessages    = "--message-prefix=outbox"
	quickHeartbeats = "--heartbeat-interval=100ms"
	// severalBeats is how long to watch that the slot stays put, with quickHeartbeats tempting it.
	severalBeats = time.Second
)

// ownPostgresEnv is for a test that restarts or reconfigures the server, or keeps a transaction open on it.
func ownPostgresEnv(t *testing.T, options rig.PostgresOptions) *rig.Env {
	t.Helper()
	return rig.NewEnvOn(t, rig.StartPostgres(t, options), rig.SharedKafka(t))
}

// moveTo points the relay and the test at the same database on another server.
func moveTo(t *testing.T, env *rig.Env, pg *rig.Postgres) {
	t.Helper()
	env.DB = pg.Database(t, env.DB.Name)
	env.PostgresURL = env.DB.URL
}

// succeed runs a verb that must exit with 0.
func succeed(t *testing.T, env *rig.Env, args ...string) rig.Result {
	t.Helper()
	return requireExit(t, env.Run(args...), 0)
}

func requireExit(t *testing.T, result rig.Result, code int, parts ...string) rig.Result {
	t.Helper()
	require.Equal(t, code, result.Code, result.Output)
	for _, part := range parts {
		require.Contains(t, result.Output, part)
	}
	return result
}

func decode[V any](t *testing.T, result rig.Result) (value V) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &value), result.Output)
	return value
}

// relayOne starts a relay, has it publish one event and stops it. It returns the event's id.
func relayOne(t *testing.T, env *rig.Env, flags ...string) string {
	t.Helper()
	relay := env.StartStreaming(flags...)
	id := env.Insert("key", "{}")
	waitForID(t, env, id)
	require.Zero(t, relay.Stop())
	return id
}

func waitForID(t *testing.T, env *rig.Env, id string) (records []*kgo.Record) {
	t.Helper()
	rig.Eventually(t, "event "+id+" arrives", func() bool {
		records = env.Kafka.CommittedRecords(t, env.Topic)
		return slices.Contains(rig.IDs(records), id)
	})
	return records
}

// requireKey waits for the last of the events, and requires that the topic holds exactly them under their key.
func requireKey(t *testing.T, env *rig.Env, key string, want ...string) {
	t.Helper()
	require.Equal(t, want, idsByKey(waitForID(t, env, want[len(want)-1]))[key])
}

func idsByKey(records []*kgo.Record) map[string][]string {
	ids := map[string][]string{}
	for _, record := range records {
		ids[string(record.Key)] = append(ids[string(record.Key)], rig.Header(record, "id"))
	}
	return ids
}

// insertText commits an event whose payload is a string of that many bytes.
func insertText(env *rig.Env, key string, size int) string {
	return rig.Value[string](env.DB, `
		INSERT INTO outbox (aggregatetype, aggregateid, payload) VALUES ($1, $2, to_jsonb(repeat('x', $3))) RETURNING id::text`,
		env.Name, key, size)
}

// insertMany commits that many small events of one key in one transaction, and returns their ids in order.
func insertMany(env *rig.Env, key string, count int) []string {
	return rig.Values[string](env.DB, `
		INSERT INTO outbox (aggregatetype, aggregateid, payload) SELECT $1, $2, to_jsonb(n) FROM generate_series(1, $3::int) n RETURNING id::text`,
		env.Name, key, count)
}

// requireUnconfirmed watches that the slot stays before a position.
func requireUnconfirmed(t *testing.T, env *rig.Env, lsn pglogrepl.LSN) {
	t.Helper()
	rig.Consistently(t, severalBeats, "the slot is before "+lsn.String(), func() bool { return env.DB.ConfirmedLSN(env.Name) < lsn })
}

func letters(t *testing.T, env *rig.Env, filter ...string) []deadletter.Summary {
	t.Helper()
	return decode[struct{ Letters []deadletter.Summary }](t, succeed(t, env, append([]string{"dead-letters", "list", "--json"}, filter...)...)).Letters
}

// waitParked waits until exactly that many events are parked.
func waitParked(t *testing.T, env *rig.Env, count int) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint(count, " events are parked"), func() bool {
		parked, _, err := deadletter.Totals(t.Context(), env.DB.Pool, env.Name)
		return err == nil && parked == int64(count)
	})
}

// requireLetters waits for the letters, each written as its event's id, a space and its reason.
func requireLetters(t *testing.T, env *rig.Env, want ...string) []deadletter.Summary {
	t.Helper()
	waitParked(t, env, len(want))
	found := letters(t, env)
	var got []string
	for _, letter := range found {
		id := "?"
		if letter.EventID != nil {
			id = *letter.EventID
		}
		got = append(got, id+" "+letter.Reason)
	}
	require.Equal(t, want, got)
	return found
}
