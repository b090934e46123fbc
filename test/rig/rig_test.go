package rig_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"cdc-relay/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestStandbyIsPromotedWithThePrimarysData(t *testing.T) {
	t.Parallel()
	primary := rig.StartPostgres(t, rig.PostgresOptions{})
	env := rig.NewEnvOn(t, primary, rig.SharedKafka(t))
	standby := primary.StartStandby(t, "standby", nil)
	primary.Restart(rig.Immediate)
	id := env.Insert("key", "{}")
	env.Emit("key", "{}")
	require.NotZero(t, env.DB.CurrentLSN())
	require.Zero(t, env.DB.ConfirmedLSN("absent"))
	require.Zero(t, env.DB.Walsender("absent"))

	replica := standby.Database(t, env.DB.Name)
	rig.Eventually(t, "the row is replicated", func() bool { return rig.Value[int](replica, "SELECT count(*) FROM outbox") == 1 })
	primary.Stop(rig.Fast)
	standby.Promote()
	require.Equal(t, id, rig.Value[string](replica, "DELETE FROM outbox RETURNING id::text"))
}

func TestSharedServerGetsItsSlotsBack(t *testing.T) {
	t.Parallel()
	t.Run("user", func(t *testing.T) {
		rig.NewEnv(t).DB.Exec("SELECT pg_create_logical_replication_slot('borrowed', 'pgoutput')")
	})
	require.Zero(t, rig.NewEnv(t).DB.ConfirmedLSN("borrowed"))
}

func TestRecordsSurviveABrokerKill(t *testing.T) {
	t.Parallel()
	kafka := rig.StartKafka(t, rig.KafkaOptions{Brokers: 3, Proxied: true})
	require.Empty(t, kafka.Records(t, "events"))
	kafka.CreateTopic(t, "events", 4, nil)
	ctx := context.Background()
	producer := kafka.Client(t, kgo.TransactionalID("producer"), kgo.DefaultProduceTopic("events"))
	for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(ctx, kgo.StringRecord("value")).FirstErr())
		require.NoError(t, producer.EndTransaction(ctx, end))
	}
	kafka.KillBroker(1)
	kafka.StartBroker(1)
	require.Len(t, kafka.WaitRecords(t, 1, "events"), 1)
	require.Len(t, kafka.Records(t, "events"), 2)
}
