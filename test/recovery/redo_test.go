package recovery

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"cdc-relay/slot"
	"cdc-relay/test/rig"
)

func TestARedoneBackfillKeepsItsLettersInPlace(t *testing.T) {
	t.Parallel()
	for name, deleted := range map[string][]int{"rows kept": {}, "first letter's row deleted": {0}, "second letter's row deleted": {1}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := limitedEnv(t)
			insertMany(env, "other", 100)
			ids := []string{insertText(env, "key", tooLarge), env.Insert("key", "{}")}
			insertText(env, "other", 400_000) // the first attempt gets no further
			ids = append(ids, insertMany(env, "key", 2)...)
			relay := env.Start("--max-event-size=300KB")
			waitParked(t, env, 2)
			relay.Kill()

			env.DB.Exec("DELETE FROM outbox WHERE aggregateid = 'other'")
			for _, i := range deleted {
				env.DB.Exec("DELETE FROM outbox WHERE id = $1", ids[i])
			}
			relay = env.StartStreaming()
			env.WaitConfirmed()
			requireLetters(t, env, ids[0]+" too-large", ids[1]+" waiting", ids[2]+" waiting", ids[3]+" waiting")
			require.Zero(t, relay.Stop())
			raiseLimit(t, env)
			env.StartStreaming()
			env.Run("dead-letters", "retry", "--all")
			requireKey(t, env, "key", ids...)
		})
	}
}

func TestARedoneBackfillReachesItsLettersInAFullTable(t *testing.T) {
	t.Parallel()
	env := limitedEnv(t)
	ids := []string{env.Insert("key", "{}"), insertText(env, "key", tooLarge)}
	ids = append(ids, insertMany(env, "key", 3)...)
	flags := []string{"--max-dead-letters=2", "--buffer-size=1KiB"} // one row at a time
	relay := env.Start(flags...)
	relay.WaitLog(ids[3], "at their cap")
	waitParked(t, env, 2)
	relay.Kill()

	env.Start(flags...).WaitLog(ids[3], "at their cap")
	raiseLimit(t, env)
	env.Run("dead-letters", "retry", "--all")
	require.Equal(t, slices.Concat(ids[:1], ids), rig.IDs(waitForID(t, env, ids[4])))
}

// setUpGatedBackfill leaves the next start a backfill that waits before its first row, until open is called.
func setUpGatedBackfill(t *testing.T, env *rig.Env) (waitAtGate, open func()) {
	t.Helper()
	succeed(t, env, "setup", "--backfill-where", "pg_advisory_xact_lock_shared(1)::text = ''")
	gate := env.DB.Begin()
	_, err := gate.Exec(t.Context(), "SELECT pg_advisory_xact_lock(1)")
	require.NoError(t, err)
	waitAtGate = func() {
		rig.Eventually(t, "the backfill waits", func() bool {
			return rig.Value[bool](env.DB, "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory')")
		})
	}
	return waitAtGate, func() { require.NoError(t, gate.Rollback(t.Context())) }
}

func TestAStopLetsTheBackfillFinish(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"--no-exactly-once", "--exactly-once"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			env := rig.NewEnv(t)
			existing := insertMany(env, "key", 500)
			waitAtGate, open := setUpGatedBackfill(t, env)
			relay := env.Start(mode, "--shutdown-timeout=10ms")
			waitAtGate()
			require.Zero(t, relay.Stop())
			require.Contains(t, relay.Logs(), "starts it over")

			relay = env.Start(mode, "--shutdown-timeout=1m")
			relay.WaitMetric("cdc_relay_role", func(value float64) bool { return value == 1 }, `role="leader"`)
			relay.Signal(syscall.SIGTERM)
			relay.WaitLog("draining")
			open()
			require.Zero(t, relay.Wait())
			requireKey(t, env, "key", existing...)
			requireKey(t, env, "key", append(existing, relayOne(t, env, mode))...)
		})
	}
}

func TestAStandbyTakesTheSlotFromALeaderThatWasLookingIntoIt(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	existing := env.Insert("key", "{}")
	waitAtGate, open := setUpGatedBackfill(t, env)
	link := rig.StartProxy(t, env.DB.Server.Addr)
	leader := env.Start("--postgres", rig.PostgresURL("postgres", link.Addr, env.DB.Name))
	waitAtGate()
	standby := env.Start()
	standby.WaitLog("standing by")
	link.Delay(100 * time.Millisecond)
	open()
	leader.Eventually("the slot is read", func() bool { return env.DB.Walsender(env.Name) != 0 })
	link.Blackhole()

	env.DB.Exec("SELECT pg_terminate_backend(pid) FROM "+slot.AdvisoryLocks+" AS held WHERE key = $1", slot.LeaderKey(env.Name))
	standby.WaitLog("streaming")
	later := env.Insert("key", "{}")
	require.Equal(t, []string{existing, later}, firstOccurrences(rig.IDs(waitForID(t, env, later))))
}
