package kafka

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"cdc-relay/router"
)

func TestNewPartitionsAreUsedOnceARefusalHasEmptiedTheOldOnes(t *testing.T) {
	p := &Producer{partitioner: newPartitioner(), parking: newParking(), topics: map[string]*topic{}, unsure: map[*topic]struct{}{}}
	p.parking.roomEvents, p.parking.roomBytes = 1, 100
	orders := p.topic([]byte("orders"))
	enqueue := func(key string) {
		p.enqueue(newEntry(&router.Record{Topic: []byte("orders"), Key: []byte(key), Partition: router.AnyPartition}, &router.Source{Data: []byte("I")}))
	}
	orders.leaders = []int32{noBroker}
	p.assign(orders)
	enqueue("oversized")
	orders.leaders = []int32{noBroker, noBroker}
	enqueue("later")
	require.Len(t, orders.unassigned, 1)

	old := orders.partitions[0]
	p.answer(batch{partition: old, entries: old.queue}, &sarama.ProduceResponseBlock{Err: sarama.ErrMessageSizeTooLarge}, p.accepted)
	require.Len(t, p.parking.queue, 1)
	require.Empty(t, orders.unassigned)
	require.True(t, orders.hasQueued())
}
