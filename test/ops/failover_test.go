//go:build full

package ops

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/internal/preflight"
	"cdc-relay/test/rig"
)

func TestFullCheckLeadsToASlotThatSurvivesFailover(t *testing.T) {
	t.Parallel()
	server := rig.StartPostgres(t, rig.PostgresOptions{Version: rig.NewestPostgres})
	env := rig.NewEnvOn(t, server, rig.SharedKafka(t))
	requireExit(t, env.Run("setup", "--no-failover-slot"), 0)

	fix := find(t, check(t, env, 0), preflight.Warning, "a failover would lose the slot").Fix
	command := regexp.MustCompile(`-c '(.*)'`).FindStringSubmatch(fix)[1]
	rig.Output(t, server.Command("psql", "dbname="+env.DB.Name+" replication=database", "-c", command))
	require.Contains(t, find(t, check(t, env, 0), preflight.Warning, "before any standby has them").Fix, "synchronized_standby_slots")

	standby := server.StartStandby(t, "standby_1", nil)
	env.DB.Exec("ALTER SYSTEM SET synchronized_standby_slots = 'standby_1'")
	env.DB.Exec("SELECT pg_reload_conf()")
	relay := env.StartStreaming()
	relay.WaitMetric("cdc_relay_protection_missing", isZero, `protection="failover_slot"`)
	waitForStandbys := func(count int) {
		rig.Eventually(t, "the primary has noticed the standby's change", func() bool {
			return rig.Value[int](env.DB, "SELECT count(*) FROM pg_replication_slots WHERE slot_name = 'standby_1' AND active") == count
		})
	}
	waitForStandbys(1)
	find(t, check(t, env, 0), preflight.OK, "waits for standby_1")

	standby.Stop(rig.Immediate)
	waitForStandbys(0)
	find(t, check(t, env, 1), preflight.Error, "no standby streams from standby_1")
}
