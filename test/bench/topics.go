package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"cdc-relay/test/rig"
)

// topics are where a run's records go: the prefix followed by the event's aggregatetype.
type topics struct {
	prefix     string
	names      []string
	partitions int32
	broker     *kgo.Broker
}

// createTopics creates topics, which are deleted when t ends.
func (l *lab) createTopics(t rig.T, count int) *topics {
	ts := &topics{prefix: rig.UniqueName("bench") + ".", partitions: 3, broker: l.kafka.Client(t).Broker(0)}
	if count > 1 {
		ts.partitions = 1
	}
	for i := range count {
		ts.names = append(ts.names, fmt.Sprintf("%st%d", ts.prefix, i))
	}
	created, err := l.kafka.Admin.CreateTopics(context.Background(), ts.partitions, 1, nil, ts.names...)
	require.NoError(t, errors.Join(err, created.Error()))
	t.Cleanup(func() {
		_, err := l.kafka.Admin.DeleteTopics(context.Background(), ts.names...)
		require.NoError(t, err)
	})
	rig.Eventually(t, "the partitions have leaders", func() bool {
		_, err := ts.ends(ts.names)
		return err == nil
	})
	return ts
}

// ends returns the committed end of each partition. Unlike the rig's Count it is one request, as it runs during a measurement.
func (ts *topics) ends(names []string) (ends []int64, err error) {
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = 1
	for _, name := range names {
		topic := kmsg.ListOffsetsRequestTopic{Topic: name}
		for number := range ts.partitions {
			partition := kmsg.NewListOffsetsRequestTopicPartition()
			partition.Partition, partition.Timestamp = number, -1
			topic.Partitions = append(topic.Partitions, partition)
		}
		request.Topics = append(request.Topics, topic)
	}
	response, err := request.RequestWith(context.Background(), ts.broker)
	if err != nil {
		return nil, err
	}
	for _, topic := range response.Topics {
		slices.SortFunc(topic.Partitions, func(a, b kmsg.ListOffsetsResponseTopicPartition) int { return int(a.Partition - b.Partition) })
		for _, partition := range topic.Partitions {
			if partition.ErrorCode != 0 {
				return nil, fmt.Errorf("the end of %s: error %d", topic.Topic, partition.ErrorCode)
			}
			ends = append(ends, partition.Offset)
		}
	}
	return ends, nil
}

func (ts *topics) count(t rig.T, names []string) (count int) {
	ends, err := ts.ends(names)
	require.NoError(t, err)
	for _, end := range ends {
		count += int(end)
	}
	return count
}

// estimate counts the records of all topics from at most ten of them, as events go to each in turn.
func (ts *topics) estimate(t rig.T) int {
	watched := ts.names[:min(len(ts.names), 10)]
	return ts.count(t, watched) * len(ts.names) / len(watched)
}

// sample returns, by id, the first topic's first records from an offset on, in a form that can be compared.
func (l *lab) sample(t rig.T, ts *topics, from int64) map[string]string {
	ends, err := ts.ends(ts.names[:1])
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	records := map[string]string{}
	for partition, end := range ends {
		wanted := min((end-from)/2, 50) // some offsets are transaction markers
		start := map[string]map[int32]kgo.Offset{ts.names[0]: {int32(partition): kgo.NewOffset().At(from)}}
		client := l.kafka.Client(t, kgo.ConsumePartitions(start))
		for wanted > 0 {
			fetches := client.PollRecords(ctx, int(wanted))
			require.NoError(t, fetches.Err())
			for record := range fetches.RecordsAll() {
				records[rig.Header(record, "id")] = fmt.Sprintf("%d %s %s %s", record.Partition, record.Key, record.Headers, record.Value)
				wanted--
			}
		}
		client.Close()
	}
	return records
}

func requireSameRecords(t rig.T, want, got map[string]string) {
	common := 0
	for id, record := range got {
		if other, found := want[id]; found {
			if common++; record != other {
				t.Fatalf("the contenders' records differ:\n%.2000s\n%.2000s", other, record)
			}
		}
	}
	require.Greater(t, common, len(want)/2, "records that both contenders' samples have")
}
