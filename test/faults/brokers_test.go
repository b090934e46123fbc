//go:build full

package faults

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"cdc-relay/internal/kafka"
	"cdc-relay/test/rig"
)

func TestFullOnThreeBrokers(t *testing.T) {
	t.Parallel()
	cluster := rig.StartKafka(t, rig.KafkaOptions{
		Kind: rig.RealKafka, Brokers: 3, Proxied: true, NoAutoCreate: true,
		Properties: map[string]string{"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500"},
	})
	move := fault{"partition leader moved", brokers, 3, (*chaos).moveLeader}
	for _, m := range modes {
		faults := append(slices.Clone(commonFaults), move, fault{"broker killed", brokers, 2, (*chaos).killPartitionLeader})
		if m == exactlyOnce {
			faults[len(faults)-1].weight = 1
			faults = append(faults, fault{"transaction coordinator killed", brokers, 1, (*chaos).killCoordinator})
		}
		t.Run(string(m), func(t *testing.T) {
			runChaos(t, cluster, m, faults)
		})
	}
	t.Run("transaction timeout", func(t *testing.T) { testTransactionTimeout(t, cluster) })
}

// The in-process broker keeps the first timeout that an id has asked for.
func testTransactionTimeout(t *testing.T, cluster *rig.Kafka) {
	w := newWorkload(t, rig.SharedPostgres(t), cluster)
	cluster.CreateTopic(t, w.Topic, 1, nil)
	slow := w.StartStreaming(exactlyOnce.flags("--transaction-timeout=2s", "--buffer-size=16KiB")...)
	each(cluster.Proxies, func(proxy *rig.Proxy) { proxy.Delay(10 * time.Millisecond) })
	w.commit(burst{count: 50_000})
	result := slow.Result()
	require.Equal(t, 2, result.Code, result.Output)
	require.Contains(t, result.Output, "Raise --transaction-timeout")
	require.Empty(t, cluster.CommittedRecords(t, w.Topic))

	each(cluster.Proxies, (*rig.Proxy).Heal)
	w.Start(exactlyOnce.flags()...)
	w.require(exactlyOnce)
}

// somePartition returns one of the steady load or the checkpoint's, once all its replicas are in sync.
func (c *chaos) somePartition() (partition kadm.PartitionDetail) {
	topic, number := []string{c.topics[0], c.topics[1], kafka.CheckpointTopic(c.Name)}[c.random.IntN(3)], c.random.IntN(3)
	rig.Eventually(c.t, "the replicas of "+topic+" are in sync", func() bool {
		topics, err := c.Kafka.Admin.ListTopics(context.Background(), topic)
		partitions := topics[topic].Partitions
		partition = partitions[int32(number%max(len(partitions), 1))]
		return err == nil && len(partition.ISR) == len(c.Kafka.Addrs)
	})
	return partition
}

func (c *chaos) killBroker(broker int32) func() {
	c.Kafka.KillBroker(int(broker))
	return func() { c.Kafka.StartBroker(int(broker)) }
}

func (c *chaos) killPartitionLeader() func() { return c.killBroker(c.somePartition().Leader) }

func (c *chaos) killCoordinator() func() {
	var found kadm.FindCoordinatorResponse
	id := c.transactionalID()
	rig.Eventually(c.t, "the transaction has a coordinator", func() bool {
		described, err := c.Kafka.Admin.DescribeTransactions(context.Background(), id)
		transaction, known := described[id]
		found = c.Kafka.Admin.FindTxnCoordinators(context.Background(), id)[id]
		return err == nil && known && transaction.Err == nil && found.Err == nil
	})
	return c.killBroker(found.NodeID)
}

// moveLeader makes a follower the preferred replica, and has it elected.
func (c *chaos) moveLeader() func() {
	p, ctx := c.somePartition(), context.Background()
	replicas := append(slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool { return id == p.Leader }), p.Leader)
	rig.Eventually(c.t, "the partition has a new leader", func() bool {
		// Only the outcome counts: either request can meet a controller that is changing.
		_, _ = c.Kafka.Admin.AlterPartitionAssignments(ctx, kadm.AlterPartitionAssignmentsReq{p.Topic: {p.Partition: replicas}})
		_, _ = c.Kafka.Admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, kadm.TopicsSet{p.Topic: {p.Partition: {}}})
		topics, err := c.Kafka.Admin.ListTopics(ctx, p.Topic)
		return err == nil && topics[p.Topic].Partitions[p.Partition].Leader == replicas[0]
	})
	return func() {}
}
