package recovery

import (
	"testing"

	"cdc-relay/test/rig"
)

func partitionedEnv(t *testing.T) *rig.Env {
	t.Helper()
	env := rig.NewBareEnv(t, rig.SharedPostgres(t).NewDatabase(t), rig.SharedKafka(t))
	env.DB.Exec(`
		CREATE TABLE outbox (id uuid DEFAULT gen_random_uuid(), aggregatetype text, aggregateid text, type text, payload jsonb)
			PARTITION BY LIST (aggregateid);
		CREATE TABLE branch PARTITION OF outbox DEFAULT PARTITION BY LIST (aggregateid);
		CREATE TABLE leaf PARTITION OF branch DEFAULT`)
	return env
}

func TestAPartitionThatIsNotStreamedIsRefused(t *testing.T) {
	t.Parallel()
	env := partitionedEnv(t)
	env.DB.Exec(`
		ALTER TABLE leaf SET UNLOGGED; CREATE FOREIGN DATA WRAPPER wrapper; CREATE SERVER elsewhere FOREIGN DATA WRAPPER wrapper;
		CREATE FOREIGN TABLE far PARTITION OF outbox FOR VALUES IN ('far') SERVER elsewhere`)
	for _, verb := range []string{"check", "run"} {
		requireExit(t, env.Run(verb, "--backfill=none"), 1, "unlogged or foreign partitions", "leaf, ", "far)")
	}
}

func TestAPartitionThatStopsBeingStreamedIsAGap(t *testing.T) {
	t.Parallel()
	env := partitionedEnv(t)
	relay := env.StartStreaming()
	rig.Consistently(t, 3*severalBeats, "the relay runs past its first look at the catalog", relay.Running)
	env.DB.Exec("ALTER TABLE leaf SET UNLOGGED")
	env.Insert("key", `"missed"`)
	requireGap(t, relay.Result(), "unlogged or foreign partitions")
	requireExit(t, env.Run("setup", "--accept-gap"), 1, "SET LOGGED")

	env.DB.Exec("ALTER TABLE leaf SET LOGGED")
	requireGap(t, env.Run("run"), "unlogged or foreign partitions")
	succeed(t, env, "setup", "--accept-gap")
	requireKey(t, env, "key", relayOne(t, env))
}
