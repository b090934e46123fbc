package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

const partitionedOutbox = `
	CREATE TABLE outbox (id uuid DEFAULT gen_random_uuid(), aggregatetype text, aggregateid text, type text, payload jsonb)
		PARTITION BY LIST (payload);
	CREATE TABLE outbox_1 PARTITION OF outbox FOR VALUES IN ('1')`

func TestFirstStartPublishesOnlyTheOutboxsInserts(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.DB.Exec("ALTER TABLE outbox DROP CONSTRAINT outbox_pkey; CREATE TABLE bystander AS SELECT 1 AS n")
	env.StartStreaming()

	require.Equal(t, []string{"outbox"}, rig.Values[string](env.DB, "SELECT tablename FROM pg_publication_tables WHERE pubname = 'cdc_relay'"))
	require.True(t, rig.Value[bool](env.DB,
		"SELECT pubinsert AND pubviaroot AND NOT (puballtables OR pubupdate OR pubdelete OR pubtruncate) FROM pg_publication"))
	id := env.Insert("key", "{}")
	// Without a key, a table refuses these if they are published.
	env.DB.Exec("UPDATE outbox SET type = 'Sent'; DELETE FROM outbox; UPDATE bystander SET n = 2; DELETE FROM bystander")
	requireIDs(t, env, id)
}

func TestExistingPublicationAndSlotAreUsedAsTheyAre(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.Insert("key", `"older than the slot"`)
	env.DB.Exec(`CREATE TABLE other (n int PRIMARY KEY); CREATE PUBLICATION "DBA's own" FOR TABLE outbox, other`)
	env.DB.Exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", env.Name)
	waiting := env.Insert("key", "{}")
	const publications = "SELECT json_agg(p)::text || (SELECT count(*) FROM pg_publication_rel) FROM pg_publication p"
	before := rig.Value[string](env.DB, publications)

	env.StartStreaming("--publication", "DBA's own")
	requireIDs(t, env, waiting, env.Insert("key", "{}"))
	require.Equal(t, before, rig.Value[string](env.DB, publications))
}

func TestUnfitSetUpsAreRefusedBeforeASlotExists(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ sql, message string }{
		"no table":          {"SELECT", "public.outbox"},
		"no payload column": {rig.OutboxTable + "; ALTER TABLE outbox DROP payload", "--payload-column"},
		"two key columns":   {rig.OutboxTable + "; ALTER TABLE outbox ADD aggregate_id text", "--key-column"},
		"table left out":    {rig.OutboxTable + "; CREATE PUBLICATION cdc_relay", "outbox"},
		"no inserts":        {rig.OutboxTable + "; CREATE PUBLICATION cdc_relay FOR TABLE outbox WITH (publish = 'update')", "insert"},
		"not by the root":   {partitionedOutbox + "; CREATE PUBLICATION cdc_relay FOR TABLE outbox", "publish_via_partition_root"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := emptyEnv(t)
			env.DB.Exec(c.sql)
			result := env.Run("run")
			require.Contains(t, []int{1, 2}, result.Code)
			require.Contains(t, result.Output, c.message)
			require.Zero(t, env.DB.ConfirmedLSN(env.Name), "a slot would retain WAL for nobody")
		})
	}
}

func TestPartitionedOutbox(t *testing.T) {
	t.Parallel()
	env := emptyEnv(t)
	env.DB.Exec(partitionedOutbox)
	env.StartStreaming()
	first := env.Insert("key", "1")
	env.DB.Exec(`
		CREATE TABLE outbox_2 (payload jsonb, type text, aggregateid text, aggregatetype text, id uuid);
		ALTER TABLE outbox ATTACH PARTITION outbox_2 FOR VALUES IN ('2')`)
	inNewPartition := env.Insert("key", "2")
	direct := rig.Value[string](env.DB,
		"INSERT INTO outbox_1 (aggregatetype, aggregateid, payload) VALUES ($1, 'key', '1') RETURNING id::text", env.Name)
	requireIDs(t, env, first, inNewPartition, direct)
}
