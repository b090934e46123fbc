package recovery

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"cdc-relay/internal/deadletter"
	"cdc-relay/test/rig"
)

const (
	topicLimit = 10_000
	tooLarge   = 2 * topicLimit
)

// limitedEnv has a topic of one partition that refuses an event of tooLarge bytes.
func limitedEnv(t *testing.T) *rig.Env {
	t.Helper()
	return limitTopic(t, rig.NewEnv(t))
}

func limitTopic(t *testing.T, env *rig.Env) *rig.Env {
	t.Helper()
	env.Kafka.CreateTopic(t, env.Topic, 1, map[string]string{"max.message.bytes": strconv.Itoa(topicLimit)})
	return env
}

func raiseLimit(t *testing.T, env *rig.Env) {
	t.Helper()
	_, err := env.Kafka.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("5000000")}}, env.Topic)
	require.NoError(t, err)
}

func idOf(letter deadletter.Summary) string { return strconv.FormatInt(letter.ID, 10) }

type shownLetter struct {
	Table   string
	Content map[string]*string
}

func show(t *testing.T, env *rig.Env, letter deadletter.Summary) shownLetter {
	t.Helper()
	return decode[shownLetter](t, succeed(t, env, "dead-letters", "show", idOf(letter), "--json"))
}

func TestUnroutableEventsAreParkedWhole(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	relay := env.StartStreaming(withMessages)
	var want []string
	for _, aggregateType := range []*string{new("Order Line"), nil, new(strings.Repeat("x", 300))} {
		want = append(want, rig.Value[string](env.DB, `
			INSERT INTO outbox (aggregatetype, aggregateid, payload) VALUES ($1, E'key\033[2J', '{"private": "é"}') RETURNING id || ' invalid-topic'`, aggregateType))
	}
	const message = "{\"payload\": private\x1b[2J"
	env.DB.Exec("SELECT pg_logical_emit_message(true, 'outbox', $1::text)", message)
	requireKey(t, env, "key", env.Insert("key", "{}"))
	found := requireLetters(t, env, append(want, "? malformed")...)
	env.WaitConfirmed()
	require.NotContains(t, relay.Logs(), "private")
	require.Zero(t, relay.Stop())

	env.DB.Exec("TRUNCATE outbox")
	row := show(t, env, found[0])
	require.Equal(t, "public.outbox", row.Table)
	require.Equal(t, map[string]*string{
		"id": found[0].EventID, "aggregatetype": new("Order Line"), "aggregateid": new("key\x1b[2J"), "type": nil, "payload": new(`{"private": "é"}`),
	}, row.Content)
	require.Equal(t, message, *show(t, env, found[3]).Content["message"])
	printed := succeed(t, env, "dead-letters", "list").Output
	require.NotContains(t, printed, "private")
	for _, letter := range found {
		printed += succeed(t, env, "dead-letters", "show", idOf(letter)).Output
	}
	require.Contains(t, printed, `{"private": "é"}`)
	require.NotContains(t, printed, "\x1b")

	// A new config is tried on them without being asked.
	env.StartStreaming(withMessages, "--topic", env.Topic)
	requireKey(t, env, "key\x1b[2J", *found[0].EventID, *found[1].EventID, *found[2].EventID)
	requireLetters(t, env, "? malformed")
}

func TestAKeyWaitsBehindItsLetterAcrossRestartsAndTakeovers(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"--no-exactly-once", "--exactly-once"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			env := limitedEnv(t)
			relay := env.StartStreaming(mode)
			before, large := env.Insert("key", "{}"), insertText(env, "key", tooLarge)
			ids, parked := []string{before, large}, []string{large + " too-large"}
			var others []string
			requireHeldBack := func() {
				ids, others = append(ids, env.Insert("key", "{}")), append(others, env.Insert("other", "{}"))
				parked = append(parked, ids[len(ids)-1]+" waiting")
				requireKey(t, env, "other", others...)
				env.WaitConfirmed()
				requireKey(t, env, "key", before)
				requireLetters(t, env, parked...)
			}
			requireHeldBack()
			require.Zero(t, relay.Stop())
			relay = env.StartStreaming(mode)
			requireHeldBack()
			env.Start(mode).WaitLog("standing by")
			relay.Kill()
			requireHeldBack()

			result := requireExit(t, env.Run("dead-letters", "retry", "--all", "--json"), 1, "not all were published")
			require.Equal(t, deadletter.Outcome{Parked: 4}, decode[deadletter.Outcome](t, result))
			require.Greater(t, letters(t, env, "--reason", "too-large")[0].Attempts, 1)

			raiseLimit(t, env)
			env.Run("dead-letters", "retry", "--topic", env.Topic) // the relay's own retry may come first
			requireKey(t, env, "key", append(ids, env.Insert("key", "{}"))...)
			requireLetters(t, env)
		})
	}
}

func TestABusyKeyLeavesTheTableInOrderAcrossACrash(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"--no-exactly-once", "--exactly-once"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			env := limitedEnv(t)
			relay := env.StartStreaming(mode)
			large := insertText(env, "writer-0", tooLarge)
			backlog := insertMany(env, "writer-0", 5000) // more than one round releases
			waitParked(t, env, 5001)
			stop := startWriters(t, env)

			raiseLimit(t, env)
			env.Run("dead-letters", "retry", "--reason", "too-large", "--wait=0")
			relay.WaitLog("dead letters published")
			relay.Kill()
			env.StartStreaming(mode)
			env.Run("dead-letters", "retry", "--all", "--wait=0")
			waitParked(t, env, 0)
			want := stop()
			want["writer-0"] = slices.Concat([]string{large}, backlog, want["writer-0"])
			for key, ids := range want {
				got := idsByKey(waitForID(t, env, ids[len(ids)-1]))[key]
				if mode != "--exactly-once" {
					got = firstOccurrences(got)
				}
				require.Equal(t, ids, got)
			}
		})
	}
}

func TestLettersKeepTheirPlaceUnderANewTopic(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	relay := env.StartStreaming("--topic", "{type}")
	ids := insertMany(env, "key", 2500) // of no type
	waitParked(t, env, len(ids))
	require.Zero(t, relay.Stop())

	ids = append(ids, env.Insert("key", "{}"))
	env.StartStreaming()
	requireKey(t, env, "key", ids...)
}

func TestAConfigThatLeavesLettersOutDoesNotEraseThem(t *testing.T) {
	t.Parallel()
	env := limitedEnv(t)
	connector := rig.OutboxConnector(env.DB, env.Name)
	withConnector := func() string { return "--debezium=" + rig.WriteConnector(t, connector) }
	worker := "--worker=" + rig.WriteProperties(t, map[string]string{
		"key.converter": "org.apache.kafka.connect.storage.StringConverter", "value.converter": "org.apache.kafka.connect.storage.StringConverter",
	})
	relay := env.StartStreaming(withConnector(), worker)
	large, behind := insertText(env, "key", tooLarge), env.Insert("key", "{}")
	waitParked(t, env, 2)
	require.Zero(t, relay.Stop())

	connector["skipped.operations"] = "c"
	relay = env.StartStreaming(withConnector(), worker)
	requireExit(t, env.Run("dead-letters", "retry", "--all"), 1, "Still parked: 2.")
	require.Contains(t, letters(t, env)[0].Detail, "gives no record")
	require.Zero(t, relay.Stop())

	delete(connector, "skipped.operations")
	raiseLimit(t, env)
	env.StartStreaming(withConnector(), worker)
	requireKey(t, env, "key", large, behind, env.Insert("key", "{}"))
}

func TestSettledLettersArePurgedOnceNoReplayCanReachThem(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	relay := env.StartStreaming()
	env.DB.Exec("INSERT INTO outbox (type) SELECT 'Created' FROM generate_series(1, 4)")
	waitParked(t, env, 4)
	require.Zero(t, relay.Stop())
	env.DB.Exec(`
		UPDATE cdc_relay.dead_letters SET state = CASE id WHEN 1 THEN 'parked' ELSE 'discarded' END,
			updated_at = CASE id WHEN 2 THEN now() ELSE now() - interval '2 hours' END,
			commit_lsn = CASE id WHEN 3 THEN pg_current_wal_lsn() ELSE '0/1' END`)
	env.StartStreaming()
	require.Equal(t, []int{1, 2, 3}, rig.Values[int](env.DB, "SELECT id FROM cdc_relay.dead_letters ORDER BY id"))
}

func TestDiscardReleasesTheEventsBehind(t *testing.T) {
	t.Parallel()
	env := limitedEnv(t)
	relay := env.StartStreaming()
	behind := map[string][]string{}
	for _, key := range []string{"a", "b", "c"} {
		insertText(env, key, tooLarge)
		behind[key] = insertMany(env, key, 2)
	}
	waitParked(t, env, 9)
	heads := letters(t, env, "--reason", "too-large")
	require.Contains(t, succeed(t, env, "dead-letters", "list", "--limit=2").Stdout, "and 7 more")

	requireExit(t, env.Run("dead-letters", "discard"), 2, "--all")
	requireExit(t, env.Run("dead-letters", "discard", "--all", "--reason", "waiting"), 2, "--all alone")
	requireExit(t, env.Run("dead-letters", "discard", "--reason", "large"), 2, "too-large")
	requireExit(t, env.Run("dead-letters", "discard", "--topic", "elsewhere"), 1, "no parked letter")
	requireExit(t, env.Run("dead-letters", "discard", idOf(heads[0]), "--name", "another-relay"), 1, "no parked letter")
	requireExit(t, env.Run("dead-letters", "show", idOf(heads[0]), "--name", "another-relay"), 1, "no parked letter")
	waitParked(t, env, 9)

	requireExit(t, env.Run("dead-letters", "discard", idOf(heads[0])), 0, "Discarded: 1.")
	requireKey(t, env, "a", behind["a"]...)
	waitParked(t, env, 6)
	require.Zero(t, relay.Stop())
	requireExit(t, env.Run("dead-letters", "retry", "--all"), 0, "No relay is running")
	requireExit(t, env.Run("dead-letters", "discard", "--topic", env.Topic, "--reason", "too-large"), 0, "Discarded: 2.")
	env.StartStreaming()
	for key, ids := range behind {
		requireKey(t, env, key, append(ids, env.Insert(key, "{}"))...)
	}
	requireLetters(t, env)
	require.Zero(t, rig.Value[int](env.DB, "SELECT count(source) FROM cdc_relay.dead_letters"), "a settled letter keeps no payload")
}

func TestAReplayParksNothingTwiceAndRevivesNothing(t *testing.T) {
	t.Parallel()
	env := limitTopic(t, rig.NewEnvOn(t, rig.SharedPostgres(t), closedKafka(t)))
	relay := env.StartStreaming()
	// While this waits for its topic, nothing after it is confirmed.
	env.DB.Exec("INSERT INTO outbox (aggregatetype, aggregateid) VALUES ($1 || '.late', 'key')", env.Name)
	pinned := env.DB.CurrentLSN()
	insertText(env, "discarded", tooLarge)
	released := env.Insert("discarded", "{}")
	kept, behind := insertText(env, "kept", tooLarge), env.Insert("kept", "{}")
	waitParked(t, env, 4)
	succeed(t, env, "dead-letters", "discard", idOf(letters(t, env)[0]))
	requireLetters(t, env, kept+" too-large", behind+" waiting")
	relay.Kill()
	require.Less(t, env.DB.ConfirmedLSN(env.Name), pinned)

	env.Kafka.CreateTopic(t, env.Topic+".late", 1, nil)
	env.StartStreaming()
	requireKey(t, env, "discarded", released, env.Insert("discarded", "{}"))
	env.WaitConfirmed()
	requireLetters(t, env, kept+" too-large", behind+" waiting")
	require.Equal(t, 4, rig.Value[int](env.DB, "SELECT count(*) FROM cdc_relay.dead_letters"))
}

func startRetrying(t *testing.T, env *rig.Env) {
	t.Helper()
	succeed(t, env, "dead-letters", "retry", "--all", "--wait=0")
	rig.Eventually(t, "the relay has taken the request", func() bool {
		return rig.Value[int](env.DB, "SELECT count(request) FROM cdc_relay.dead_letters") == 0
	})
}

func TestAFullTableBlocksUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"--max-dead-letters=2", fmt.Sprint("--max-dead-letter-size=", 5*tooLarge/2)} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			env := limitedEnv(t)
			relay := env.StartStreaming(limit, quickHeartbeats)
			first, second := insertText(env, "a", tooLarge), insertText(env, "b", tooLarge)
			found := requireLetters(t, env, first+" too-large", second+" too-large")
			third := insertText(env, "c", tooLarge)
			blocked, later := env.DB.CurrentLSN(), env.Insert("other", "{}")
			relay.WaitLog(third, "at their cap", "--max-dead-letters")
			relay.Kill()
			env.Start(limit, quickHeartbeats).WaitLog(third, "at their cap")
			startRetrying(t, env) // which queues the letters behind the event that waits for their room
			requireUnconfirmed(t, env, blocked)

			succeed(t, env, "dead-letters", "discard", idOf(found[0]))
			requireKey(t, env, "other", later)
			requireLetters(t, env, second+" too-large", third+" too-large")
			env.WaitConfirmed()
		})
	}
}

func TestDiscardingALetterThatIsBeingRetriedUnblocksAFullTable(t *testing.T) {
	t.Parallel()
	env := limitedEnv(t)
	relay := env.StartStreaming("--max-dead-letters=1")
	large := insertText(env, "key", tooLarge)
	requireLetters(t, env, large+" too-large")
	behind := insertMany(env, "key", 3)
	relay.WaitLog("at their cap")
	startRetrying(t, env)
	succeed(t, env, "dead-letters", "discard", "--all")
	requireKey(t, env, "key", behind...)
}

func TestAnEventPastTheLargestBlocksUnread(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	relay := env.StartStreaming("--max-event-size=300KB", quickHeartbeats)
	before, large := env.Insert("key", "{}"), insertText(env, "key", 400_000)
	blocked, after := env.DB.CurrentLSN(), env.Insert("key", "{}")
	relay.WaitLog("more than --max-event-size")
	requireUnconfirmed(t, env, blocked)
	requireKey(t, env, "key", before)
	require.Zero(t, relay.Stop())

	env.StartStreaming()
	requireKey(t, env, "key", before, large, after)
}

func TestAGrantLetsABlockedRelayParkWithoutARestart(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.DB.Exec(fmt.Sprintf("CREATE ROLE %[1]s LOGIN REPLICATION; GRANT SELECT ON outbox TO %[1]s; %s", env.Name, createPublication))
	env.PostgresURL = rig.PostgresURL(env.Name, env.DB.Server.Addr, env.DB.Name)
	relay := env.StartStreaming()
	poison := rig.Value[string](env.DB, "INSERT INTO outbox DEFAULT VALUES RETURNING id::text")
	later := env.Insert("key", "{}")
	relay.WaitLog(poison, "CREATE SCHEMA cdc_relay AUTHORIZATION")
	requireExit(t, env.Run("dead-letters", "list"), 1, "no table")

	env.DB.Exec("CREATE SCHEMA cdc_relay AUTHORIZATION " + env.Name)
	requireKey(t, env, "key", later)
	requireLetters(t, env, poison+" invalid-topic")
}
