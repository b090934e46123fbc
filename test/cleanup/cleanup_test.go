// Package cleanup_test checks that the running relay deletes what it has published, and nothing else.
package cleanup_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	eager = "--cleanup-after=1ms"
	// severalRounds is how long a row must be seen to stay, where no later row can show that cleanup has run.
	severalRounds = 1500 * time.Millisecond
)

func remaining(env *rig.Env) []string {
	return rig.Values[string](env.DB, "SELECT id::text FROM outbox")
}

// requireKeeps waits until cleanup has deleted a newer row, and checks what is left.
func requireKeeps(t *testing.T, env *rig.Env, relay *rig.Relay, ids ...string) {
	t.Helper()
	newer := env.Insert("key", "{}")
	relay.Eventually("a published row is deleted", func() bool { return !slices.Contains(remaining(env), newer) })
	require.Contains(t, rig.IDs(env.Kafka.Records(t, env.Topic)), newer)
	require.ElementsMatch(t, ids, remaining(env))
}

// waitDoubt returns the flag that the relay offers for deleting unproven rows.
func waitDoubt(relay *rig.Relay) string {
	return regexp.MustCompile(`--cleanup-unproven-before=[\w:-]+`).FindString(relay.WaitLog("cleanup keeps rows"))
}

func TestOffByDefault(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.StartStreaming()
	id := env.Insert("key", "{}")
	env.WaitConfirmed()
	require.Equal(t, []string{id}, remaining(env))
	require.False(t, rig.Value[bool](env.DB, "SELECT to_regclass('cdc_relay.cleanup_marks') IS NOT NULL"))
}

func TestPublishedRowsGo(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ schema, flag string }{
		"no key":                 {"ALTER TABLE outbox DROP CONSTRAINT outbox_pkey", "--heartbeat-interval=0"},
		"a publication of all":   {"CREATE PUBLICATION cdc_relay FOR ALL TABLES", "--backfill=all"},
		"in a Kafka transaction": {"", "--exactly-once"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := rig.NewEnv(t)
			env.DB.Exec(c.schema)
			env.Insert("backfilled", "{}")
			relay := env.StartStreaming(eager, c.flag)
			requireKeeps(t, env, relay)
			requireKeeps(t, env, relay)
			require.Len(t, env.Kafka.CommittedRecords(t, env.Topic), 3, "deletes are no events")
		})
	}
}

func TestLateCommitDuringAnOutage(t *testing.T) {
	t.Parallel()
	env := rig.NewEnvOn(t, rig.StartPostgres(t, rig.PostgresOptions{}), rig.BorrowKafka(t))
	env.DB.Exec("ALTER TABLE outbox ADD created_at timestamptz DEFAULT '2000-01-01'")
	relay := env.StartStreaming(eager, "--cleanup-age-column=created_at")
	late := env.DB.Begin()
	var id string
	require.NoError(t, late.QueryRow(t.Context(),
		"INSERT INTO outbox (aggregatetype, aggregateid, payload) VALUES ($1, 'late', '{}') RETURNING id::text", env.Name).Scan(&id))
	env.Insert("overtakes", "{}")
	env.WaitConfirmed()

	env.Kafka.Proxies[0].Refuse()
	require.NoError(t, late.Commit(t.Context()))
	rig.Consistently(t, severalRounds, "the unpublished row stays", func() bool { return slices.Contains(remaining(env), id) })
	env.Kafka.Proxies[0].Heal()
	requireKeeps(t, env, relay)
	require.Contains(t, rig.IDs(env.Kafka.Records(t, env.Topic)), id)
}

func TestUnprovenRowsNeedTheOperatorsWord(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	beforeSlot := env.Insert("key", "{}")
	relay := env.StartStreaming(eager, "--backfill=none")
	word := waitDoubt(relay)
	requireKeeps(t, env, relay, beforeSlot)
	relay.Stop()
	relay = env.StartStreaming(eager, word)
	requireKeeps(t, env, relay)
	relay.Stop()

	rig.Eventually(t, "the slot is free", func() bool { return env.DB.Walsender(env.Name) == 0 })
	env.DB.Exec("SELECT pg_drop_replication_slot($1)", env.Name)
	inGap := env.Insert("key", "{}")
	env.DB.Exec("SELECT pg_sleep_until($1::text::timestamptz)", strings.TrimPrefix(word, "--cleanup-unproven-before="))
	require.Zero(t, env.Run("setup", "--accept-gap").Code)
	relay = env.StartStreaming(eager, word)
	word = waitDoubt(relay)
	requireKeeps(t, env, relay, inGap)
	relay.Stop()
	requireKeeps(t, env, env.StartStreaming(eager, word))
}

func TestRowsOfATableThatJoinsLaterStay(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.DB.Exec("CREATE TABLE first (LIKE outbox); CREATE PUBLICATION cdc_relay FOR TABLE first, outbox")
	relay := env.StartStreaming("--table=first")
	ignored := env.Insert("key", "{}")
	env.WaitConfirmed()
	relay.Stop()
	env.StartStreaming("--table=first,outbox").Stop()

	relay = env.StartStreaming("--table=first,outbox", eager)
	waitDoubt(relay)
	requireKeeps(t, env, relay, ignored)
}

func TestRowsThatThePublicationMissedStay(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	relay := env.StartStreaming(eager)
	env.DB.Exec(`ALTER PUBLICATION cdc_relay DROP TABLE outbox;
		INSERT INTO outbox (aggregatetype) VALUES ('missed');
		ALTER PUBLICATION cdc_relay ADD TABLE outbox`)
	require.Equal(t, 3, relay.Wait())
	require.Len(t, remaining(env), 1)
}

func TestPartitionsAreDropped(t *testing.T) {
	t.Parallel()
	env := rig.NewBareEnv(t, rig.SharedPostgres(t).NewDatabase(t), rig.SharedKafka(t))
	env.DB.Exec(`
		CREATE TABLE outbox (id uuid DEFAULT gen_random_uuid(), aggregatetype text, aggregateid text, type text, payload jsonb,
			day date DEFAULT current_date) PARTITION BY RANGE (day);
		CREATE TABLE "Past" PARTITION OF outbox FOR VALUES FROM ('2000-01-01') TO ('2000-01-02');
		CREATE TABLE present PARTITION OF outbox FOR VALUES FROM ('2000-01-02') TO (current_date + 2)`)
	env.DB.Exec("INSERT INTO outbox (aggregatetype, aggregateid, payload, day) VALUES ($1, 'key', '{}', '2000-01-01')", env.Name)
	relay := env.StartStreaming(eager, "--cleanup-partitions")
	relay.WaitLog("dropped a partition", "Past")
	require.Len(t, env.Kafka.Records(t, env.Topic), 1)
	id := env.Insert("key", "{}")
	env.Kafka.WaitRecords(t, 2, env.Topic)
	require.Equal(t, []string{id}, remaining(env))
}
