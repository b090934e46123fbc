package recovery

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

const createPublication = "CREATE PUBLICATION cdc_relay FOR TABLE outbox WITH (publish = 'insert')"

var publicationFaults = map[string]struct {
	fault, repair, cause string
}{
	"dropped":         {"DROP PUBLICATION cdc_relay", createPublication, "publication"},
	"table left":      {"ALTER PUBLICATION cdc_relay DROP TABLE outbox", "ALTER PUBLICATION cdc_relay ADD TABLE outbox", "public.outbox left"},
	"table recreated": {"DROP TABLE outbox; " + rig.OutboxTable, "ALTER PUBLICATION cdc_relay ADD TABLE outbox", "public.outbox left"},
	"no inserts":      {"ALTER PUBLICATION cdc_relay SET (publish = 'update')", "ALTER PUBLICATION cdc_relay SET (publish = 'insert')", "inserts"},
}

func TestAPublicationThatStopsDeliveringStopsTheRelay(t *testing.T) {
	t.Parallel()
	for name, c := range publicationFaults {
		for _, when := range []string{"running", "stopped"} {
			t.Run(name+" while "+when, func(t *testing.T) {
				t.Parallel()
				env := rig.NewEnv(t)
				relay := env.StartStreaming(quickHeartbeats)
				first := env.Insert("key", "{}")
				env.WaitConfirmed()
				if when == "stopped" {
					require.Zero(t, relay.Stop())
				}
				env.DB.Exec(c.fault)
				_, before, _ := insertBetween(t, env)
				if when == "stopped" {
					relay = env.Start()
				}
				from, _ := requireGap(t, relay.Result(), c.cause)
				require.LessOrEqual(t, from, before)

				env.DB.Exec(c.repair)
				from, _ = requireGap(t, env.Run("run"), c.cause)
				require.LessOrEqual(t, from, before)
				succeed(t, env, "setup", "--accept-gap")
				last := relayOne(t, env)
				requireKey(t, env, "key", first, last)
			})
		}
	}
}

func TestATableThatLeftThePublicationUnseenIsAGap(t *testing.T) {
	t.Parallel()
	env, c := rig.NewEnv(t), publicationFaults["table left"]
	first := relayOne(t, env)
	waiting := env.Insert("key", "{}")
	env.DB.Exec(c.fault)
	env.Insert("key", `"missed"`)
	env.DB.Exec(c.repair)
	later := env.Insert("key", "{}")

	requireGap(t, env.Run("run"), c.cause)
	succeed(t, env, "setup", "--accept-gap")
	env.StartStreaming()
	requireKey(t, env, "key", first, waiting, later)
}

func TestHarmlessChangesToThePublicationRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	first := relayOne(t, env)
	env.DB.Exec(`
		CREATE TABLE other (n int PRIMARY KEY); ALTER PUBLICATION cdc_relay SET TABLE outbox, other;
		ALTER PUBLICATION cdc_relay SET (publish = 'insert, update'); ALTER TABLE outbox ADD note text; TRUNCATE outbox`)
	env.DB.Exec("VACUUM FULL outbox")
	last := relayOne(t, env)
	requireKey(t, env, "key", first, last)
}

func TestAPublicationOfAllTablesCostsNoMemoryAndInventsNothing(t *testing.T) {
	t.Parallel()
	env := ownPostgresEnv(t, rig.PostgresOptions{})
	env.DB.Exec("CREATE TABLE other (data text); CREATE PUBLICATION cdc_relay FOR ALL TABLES")
	relay := env.StartStreaming("--max-event-size=500KB")
	env.DB.Exec("INSERT INTO other SELECT repeat('x', 1000000) FROM generate_series(1, 200)")
	poison := rig.Value[string](env.DB, "INSERT INTO outbox DEFAULT VALUES RETURNING id::text")
	waitParked(t, env, 1)
	requireKey(t, env, "key", env.Insert("key", "{}"))
	env.WaitConfirmed()
	requireLetters(t, env, poison+" invalid-topic") // the letter's own row is no event
	if runtime.GOOS == "linux" {                    // the rig cannot read the peak elsewhere
		require.Less(t, relay.PeakRSS(), int64(200_000_000), "with the race detector too, it is less than the transaction")
	}
}

func TestWaitingRowsKeepTheColumnsOfTheirTime(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	relayOne(t, env)
	waiting := env.Insert("key", `"old column"`)
	env.DB.Exec("ALTER TABLE outbox DROP payload, ADD payload text DEFAULT 'new column'")
	env.StartStreaming()
	require.Equal(t, `"old column"`, string(waitForID(t, env, waiting)[1].Value))
}

func TestAPublicationYoungerThanItsSlot(t *testing.T) {
	t.Parallel()
	testPublicationYoungerThanItsSlot(t, rig.NewEnv(t))
}

// Up to PostgreSQL 17 such a slot fails to decode. 18 only warns, and skips the rows.
func testPublicationYoungerThanItsSlot(t *testing.T, env *rig.Env) {
	createSlot(env)
	_, before, after := insertBetween(t, env)
	env.DB.Exec(createPublication)
	env.Insert("key", "{}")

	for range 2 {
		from, _ := requireGap(t, env.Run("run", quickHeartbeats), "the publication did not exist")
		require.LessOrEqual(t, from, before)
		require.Less(t, env.DB.ConfirmedLSN(env.Name), after)
	}
	succeed(t, env, "setup", "--accept-gap")
	first := relayOne(t, env)

	// Under another name for a while, it is the same publication in the catalog.
	env.DB.Exec("ALTER PUBLICATION cdc_relay RENAME TO away")
	_, _, after = insertBetween(t, env)
	env.DB.Exec("ALTER PUBLICATION away RENAME TO cdc_relay")
	requireGap(t, env.Run("run", quickHeartbeats), "the publication did not exist")
	require.Less(t, env.DB.ConfirmedLSN(env.Name), after)
	succeed(t, env, "setup", "--accept-gap")
	last := relayOne(t, env)
	requireKey(t, env, "key", first, last)
}
