package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

const walSegment = 16 << 20

func retainedWAL(env *rig.Env) int {
	return rig.Value[int](env.DB, "SELECT (pg_current_wal_lsn() - restart_lsn)::bigint FROM pg_replication_slots WHERE slot_name = $1", env.Name)
}

// waitForRelease runs checkpoints, which give the slot the points to restart from that otherwise come every 15 seconds.
func waitForRelease(env *rig.Env, relay *rig.Relay) {
	relay.Eventually("the slot retains less than a segment", func() bool {
		env.DB.Exec("CHECKPOINT")
		return retainedWAL(env) < walSegment
	})
}

func requireQuietOutboxReleasesWAL(t *testing.T, kafka *rig.Kafka, mebibytes int, flags ...string) {
	t.Helper()
	env := ownPostgresEnv(t, kafka, map[string]string{"min_wal_size": "32MB", "max_wal_size": "48MB"})
	relay := env.StartStreaming(flags...)
	requireIDs(t, env, env.Insert("key", "{}"))

	busy := env.DB.Server.NewDatabase(t)
	busy.Exec("CREATE TABLE noise (data text); ALTER TABLE noise ALTER data SET STORAGE EXTERNAL")
	before := env.DB.CurrentLSN()
	for range mebibytes / 16 {
		busy.Exec("TRUNCATE noise; INSERT INTO noise SELECT repeat('x', 1 << 20) FROM generate_series(1, 16)")
	}
	require.GreaterOrEqual(t, int(env.DB.CurrentLSN()-before), mebibytes<<20)

	waitForRelease(env, relay)
	relay.Eventually("at most 3 segments are on disk, apart from those recycled for later", func() bool {
		busy.Exec("INSERT INTO noise VALUES ('')") // the server may not work out anew what to keep until the slot's xmin moves
		env.DB.Exec("CHECKPOINT")
		return rig.Value[int](env.DB, "SELECT count(*) FROM pg_ls_waldir() WHERE name <= pg_walfile_name(pg_current_wal_lsn())") <= 3
	})
	require.Equal(t, 1, kafka.Count(t, env.Topic))
}

func TestAQuietOutboxReleasesWALEvenWithoutHeartbeats(t *testing.T) {
	t.Parallel()
	requireQuietOutboxReleasesWAL(t, rig.SharedKafka(t), 128, "--heartbeat-interval=0")
}

func TestHeartbeatsMoveAnIdleServersSlotAcrossAPasswordChange(t *testing.T) {
	t.Parallel()
	pg := rig.StartPostgres(t, rig.PostgresOptions{HBA: []string{"host all relay 127.0.0.1/32 scram-sha-256"}})
	env := rig.NewEnvOn(t, pg, rig.SharedKafka(t))
	useRole(env, "relay", "first")
	passfile := filepath.Join(t.TempDir(), "pgpass")
	require.NoError(t, os.WriteFile(passfile, []byte("*:*:*:relay:first\n"), 0o600))
	env.Variables = []string{"PGPASSFILE=" + passfile}
	relay := env.StartStreaming(quickHeartbeats)

	requireBeats := func() {
		t.Helper()
		const nextXID = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint"
		goal := rig.Value[int](env.DB, nextXID) + 5
		relay.Eventually("beats are committed", func() bool { return rig.Value[int](env.DB, nextXID) >= goal })
		for range 3 {
			env.DB.Exec("CHECKPOINT") // a switch needs something in the segment
			env.DB.Exec("SELECT pg_switch_wal()")
		}
		waitForRelease(env, relay)
		env.WaitConfirmed()
		relay.WaitMetric("cdc_relay_heartbeat_age_seconds", func(age float64) bool { return age < 1 })
	}
	requireBeats()
	relay.WaitMetric("cdc_relay_heartbeat_round_trip_seconds", func(seconds float64) bool { return seconds > 0 })

	require.NoError(t, os.WriteFile(passfile, []byte("*:*:*:relay:second\n"), 0o600))
	env.DB.Exec("ALTER ROLE relay PASSWORD 'second'")
	env.DB.Exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'relay'")
	requireBeats()
	requireIDs(t, env, env.Insert("key", "{}"))
}
