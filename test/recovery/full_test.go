//go:build full

package recovery

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

func TestFullBrokerRefusals(t *testing.T) {
	t.Parallel()
	testBrokerRefusals(t, startClosedKafka(t, rig.RealKafka), "--no-exactly-once", "--exactly-once")
}

func TestFullAPublicationYoungerThanItsSlot(t *testing.T) {
	t.Parallel()
	for _, version := range []int{17, 18} {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			t.Parallel()
			testPublicationYoungerThanItsSlot(t, ownPostgresEnv(t, rig.PostgresOptions{Version: version}))
		})
	}
}

// A physical slot that is advanced by hand stands in for the standby.
func TestFullALetterIsConfirmedOnlyOnceTheStandbyHasIt(t *testing.T) {
	t.Parallel()
	env := ownPostgresEnv(t, rig.PostgresOptions{Version: 17})
	succeed(t, env, "setup")
	env.DB.Exec("SELECT pg_create_physical_replication_slot('standby', true)")
	env.DB.Exec("ALTER SYSTEM SET synchronized_standby_slots = 'standby'")
	env.DB.Server.Restart(rig.Fast)
	catchUp := func() { env.DB.Exec("SELECT pg_replication_slot_advance('standby', pg_current_wal_flush_lsn())") }
	env.StartStreaming()

	// The lock lets the standby have the event, and keeps the letter from it.
	lock := env.DB.Begin()
	_, err := lock.Exec(t.Context(), "LOCK cdc_relay.dead_letters IN EXCLUSIVE MODE")
	require.NoError(t, err)
	env.DB.Exec("INSERT INTO outbox DEFAULT VALUES")
	committed := env.DB.CurrentLSN()
	rig.Eventually(t, "the relay is about to park it", func() bool {
		catchUp()
		return rig.Value[bool](env.DB, "SELECT EXISTS (SELECT FROM pg_locks WHERE relation = 'cdc_relay.dead_letters'::regclass AND NOT granted)")
	})
	require.NoError(t, lock.Rollback(t.Context()))
	waitParked(t, env, 1)
	requireUnconfirmed(t, env, committed)
	rig.Eventually(t, "the event is confirmed", func() bool {
		catchUp()
		return env.DB.ConfirmedLSN(env.Name) >= committed
	})
}

func TestFullUpgradeFrom14To18(t *testing.T) {
	t.Parallel()
	old := rig.StartPostgres(t, rig.PostgresOptions{Version: 14, Initdb: true, InitdbArgs: []string{"--data-checksums"}})
	newEnv := func() *rig.Env { return rig.NewEnvOn(t, old, rig.SharedKafka(t)) }
	clean, careless := limitTopic(t, newEnv()), newEnv()

	first := relayOne(t, clean)
	waiting, large, behind := clean.Insert("key", "{}"), insertText(clean, "parked", tooLarge), clean.Insert("parked", "{}")
	succeed(t, clean, "setup", "--drain")
	requireKey(t, clean, "key", first, waiting)
	drained := relayOne(t, careless)
	succeed(t, careless, "setup", "--drain")
	careless.Insert("key", `"deleted before the upgrade is checked"`)

	old.Stop(rig.Fast)
	upgraded := rig.InitPostgres(t, rig.PostgresOptions{Version: 18, Initdb: true, InitdbArgs: []string{"--data-checksums"}})
	rig.Output(t, upgraded.Command("pg_upgrade", "--no-sync", "--link", "--old-bindir", old.BinDir, "--old-datadir", old.DataDir,
		"--new-datadir", upgraded.DataDir, "--old-port", fmt.Sprint(old.Port), "--new-port", fmt.Sprint(upgraded.Port), "--socketdir", upgraded.Dir))
	upgraded.Start()
	moveTo(t, clean, upgraded)
	moveTo(t, careless, upgraded)

	t.Run("without writes in between, nothing is missed or repeated", func(t *testing.T) {
		requireGap(t, clean.Run("run"), "setup --resume")
		requireExit(t, clean.Run("setup", "--resume"), 0, "no row was written")
		afterResume, alsoBehind := clean.Insert("key", "{}"), clean.Insert("parked", "{}")
		clean.StartStreaming()
		requireKey(t, clean, "key", first, waiting, afterResume)
		requireLetters(t, clean, large+" too-large", behind+" waiting", alsoBehind+" waiting")
		raiseLimit(t, clean)
		clean.Run("dead-letters", "retry", "--all")
		requireKey(t, clean, "parked", large, behind, alsoBehind)
	})

	t.Run("writes on either side of the upgrade are a gap", func(t *testing.T) {
		requireGap(t, careless.Run("setup", "--resume"), "written after the drain (1)")
		inNewSlot := careless.Insert("key", "{}")
		careless.DB.Exec("DELETE FROM outbox")
		careless.DB.Pool.Reset() // a session reports its counters when it ends
		rig.Eventually(t, "the insert is counted", func() bool {
			return rig.Value[int](careless.DB, "SELECT pg_stat_get_tuples_inserted('outbox'::regclass)") == 1
		})
		requireGap(t, careless.Run("setup", "--resume"), "inserts since the upgrade (1)")

		succeed(t, careless, "setup", "--accept-gap")
		last := relayOne(t, careless)
		require.Equal(t, []string{drained, inNewSlot, last}, rig.IDs(careless.Kafka.Records(t, careless.Topic)))
	})
}
