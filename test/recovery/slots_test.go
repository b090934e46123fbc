package recovery

import (
	"regexp"
	"testing"

	"github.com/jackc/pglogrepl"
	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

var gapRange = regexp.MustCompile(`Events committed (?:after (\w+/\w+)|between (\w+/\w+) and (?:now \()?(\w+/\w+))`)

// requireGap requires exit code 3 with the steps, and returns the range. Its end is 0 if the message gives none.
func requireGap(t *testing.T, result rig.Result, cause string) (from, to pglogrepl.LSN) {
	t.Helper()
	requireExit(t, result, 3, cause, "cdc-relay setup --accept-gap", "cdc-relay backfill")
	match := gapRange.FindStringSubmatch(result.Output)
	require.NotNil(t, match, result.Output)
	require.NoError(t, from.Scan(match[1]+match[2]))
	if match[3] != "" {
		require.NoError(t, to.Scan(match[3]))
	}
	return from, to
}

// insertBetween commits an event, and returns its id and positions on either side of its commit.
func insertBetween(t *testing.T, env *rig.Env) (id string, before, after pglogrepl.LSN) {
	t.Helper()
	require.NoError(t, env.DB.Pool.QueryRow(t.Context(), `
		INSERT INTO outbox (aggregatetype, aggregateid) VALUES ($1, 'key') RETURNING id::text, pg_current_wal_insert_lsn()::text`,
		env.Name).Scan(&id, &before))
	return id, before, env.DB.CurrentLSN()
}

func dropSlot(env *rig.Env) { env.DB.Exec("SELECT pg_drop_replication_slot($1)", env.Name) }

func createSlot(env *rig.Env) {
	env.DB.Exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", env.Name)
}

func advanceSlot(env *rig.Env) {
	env.DB.Exec("SELECT pg_replication_slot_advance($1, pg_current_wal_flush_lsn())", env.Name)
}

func invalidateSlot(env *rig.Env) {
	for !rig.Value[bool](env.DB, "SELECT wal_status = 'lost' FROM pg_replication_slots WHERE slot_name = $1", env.Name) {
		env.DB.Exec("SELECT pg_logical_emit_message(false, 'filler', ''), pg_switch_wal()")
		env.DB.Exec("CHECKPOINT")
	}
}

func TestALostSlotStopsTheRelayUntilThatGapIsAccepted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lose  func(*rig.Env)
		cause string
		flags []string
	}{
		"dropped":               {dropSlot, "is gone", nil},
		"dropped, exactly once": {dropSlot, "is gone", []string{"--exactly-once"}},
		"replaced":              {func(env *rig.Env) { dropSlot(env); createSlot(env) }, "advanced or replaced", nil},
		"advanced":              {advanceSlot, "advanced or replaced", nil},
		"invalidated":           {invalidateSlot, "invalidated", nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var env *rig.Env
			if name == "invalidated" {
				env = ownPostgresEnv(t, rig.PostgresOptions{Settings: map[string]string{"max_slot_wal_keep_size": "16MB"}})
			} else {
				env = rig.NewEnv(t)
			}
			run := func(verb ...string) rig.Result { return env.Run(append(verb, c.flags...)...) }
			first := relayOne(t, env, c.flags...)
			missed, before, after := insertBetween(t, env)
			c.lose(env)

			from, to := requireGap(t, run("run"), c.cause)
			require.LessOrEqual(t, from, before)
			require.GreaterOrEqual(t, to, after)
			requireGap(t, run("setup"), c.cause)

			requireExit(t, run("setup", "--accept-gap"), 0)
			second := relayOne(t, env, c.flags...)
			requireKey(t, env, "key", first, second)
			requireExit(t, run("backfill", "--where", "id = '"+missed+"'"), 0)
			requireKey(t, env, "key", first, second, missed)

			c.lose(env)
			requireGap(t, run("run"), c.cause)
		})
	}
}

func TestAGapCannotBeAcceptedAhead(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	first := relayOne(t, env)
	waiting := env.Insert("key", "{}")
	succeed(t, env, "setup", "--accept-gap")
	last := relayOne(t, env)
	requireKey(t, env, "key", first, waiting, last)

	succeed(t, env, "setup", "--accept-gap")
	dropSlot(env)
	requireGap(t, env.Run("run"), "is gone")
}

func TestASlotLostUnderARunningRelayStopsItAndItsStandby(t *testing.T) {
	t.Parallel()
	env := ownPostgresEnv(t, rig.PostgresOptions{Settings: map[string]string{"max_slot_wal_keep_size": "16MB"}})
	proxy := rig.StartProxy(t, env.DB.Server.Addr)
	env.PostgresURL = rig.PostgresURL("postgres", proxy.Addr, env.DB.Name)
	leader, standby := env.StartStreaming(), env.Start()
	standby.WaitLog("standing by")
	proxy.Blackhole()
	invalidateSlot(env)
	proxy.Heal()
	requireGap(t, leader.Result(), "invalidated")
	requireGap(t, standby.Result(), "invalidated")
}

func TestAnotherClusterAtTheSameAddress(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	proxy := rig.StartProxy(t, env.DB.Server.Addr)
	env.PostgresURL = rig.PostgresURL("postgres", proxy.Addr, env.DB.Name)
	relay := env.StartStreaming()
	first := env.Insert("key", "{}")
	env.WaitConfirmed()

	// It looks the same, down to the publication and the slot.
	other := rig.StartPostgres(t, rig.PostgresOptions{Initdb: true})
	other.Database(t, "postgres").Exec("CREATE DATABASE " + env.DB.Name)
	env.DB = other.Database(t, env.DB.Name)
	env.DB.Exec(rig.OutboxTable + "; CREATE PUBLICATION cdc_relay FOR TABLE outbox")
	env.Insert("key", `"before its slot"`)
	createSlot(env)
	inItsSlot := env.Insert("key", "{}")
	proxy.SetTarget(other.Addr)
	proxy.Cut()
	requireGap(t, relay.Result(), "the checkpoint is from the cluster")
	requireExit(t, env.Run("setup", "--resume"), 2, "--drain")

	succeed(t, env, "setup", "--accept-gap")
	last := relayOne(t, env)
	requireKey(t, env, "key", first, inItsSlot, last)
}

func TestAPromotedStandbyWithoutTheSlot(t *testing.T) {
	t.Parallel()
	env := ownPostgresEnv(t, rig.PostgresOptions{})
	primary := env.DB.Server
	standby := primary.StartStandby(t, "standby", nil)
	first := relayOne(t, env)
	env.Insert("key", `"missed"`)
	primary.Stop(rig.Fast)
	standby.Promote()
	moveTo(t, env, standby)

	requireGap(t, env.Run("run"), "is gone")
	succeed(t, env, "setup", "--accept-gap")
	last := relayOne(t, env)
	requireKey(t, env, "key", first, last)
}

func TestCrashesAndRestartsRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	env := ownPostgresEnv(t, rig.PostgresOptions{})
	relay := env.StartStreaming(quickHeartbeats)
	restart := func() { relay = env.StartStreaming(quickHeartbeats) }
	var ids []string
	for _, fault := range []func(){
		func() { env.DB.Server.Restart(rig.Immediate) },
		func() { relay.Kill(); restart() },
		func() { env.DB.Server.Restart(rig.Fast) },
		func() { relay.Kill(); env.DB.Server.Restart(rig.Immediate); restart() },
		func() { require.Zero(t, relay.Stop()); env.DB.Server.Restart(rig.Fast); restart() },
	} {
		ids = append(ids, env.Insert("key", "{}"))
		fault()
		ids = append(ids, env.Insert("key", "{}"))
		waitForID(t, env, ids[len(ids)-1])
	}
	require.Equal(t, ids, firstOccurrences(rig.IDs(waitForID(t, env, ids[len(ids)-1]))))
	require.Zero(t, relay.Stop())
}

func firstOccurrences(ids []string) (first []string) {
	seen := map[string]bool{}
	for _, id := range ids {
		if !seen[id] {
			first, seen[id] = append(first, id), true
		}
	}
	return first
}

func TestSlotCreationNamesItsBlockerAndLeavesNoOrphan(t *testing.T) {
	t.Parallel()
	env := ownPostgresEnv(t, rig.PostgresOptions{})
	existing := env.Insert("key", "{}")
	tx := env.DB.Begin()
	var open string
	require.NoError(t, tx.QueryRow(t.Context(), "INSERT INTO outbox (aggregatetype, aggregateid) VALUES ($1, 'key') RETURNING id::text", env.Name).Scan(&open))

	relay := env.Start()
	relay.WaitLog("waits for open transactions", "application 'rig'")
	require.Zero(t, relay.Stop())
	rig.Eventually(t, "no walsender or slot is left", func() bool {
		return rig.Value[bool](env.DB, "SELECT NOT EXISTS (SELECT FROM pg_replication_slots) AND NOT EXISTS (SELECT FROM pg_stat_replication)")
	})

	// A killed relay's backend goes on to create the slot, and nobody reads its snapshot.
	relay = env.Start()
	relay.WaitLog("waits for open transactions")
	relay.Kill()
	require.NoError(t, tx.Commit(t.Context()))
	env.Start()
	requireKey(t, env, "key", existing, open)
	requireKey(t, env, "key", existing, open, env.Insert("key", "{}"))
}
