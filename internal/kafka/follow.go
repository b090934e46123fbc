package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"
)

// Follower reads what others write to topics, from the moment it was made. It writes nothing and joins no group.
type Follower struct {
	cluster     *Cluster
	next        map[followed]int64
	partitions  map[string]int
	partitioner partitioner
}

type followed struct {
	topic  string
	number int32
}

// Fetched is a committed record.
type Fetched struct {
	*sarama.Record
	Topic     string
	Partition int32
	Offset    int64
	Timestamp time.Time // zero if the broker has replaced the producer's
}

// Follow notes where every partition ends now, as its caller cannot know yet which topics will matter.
func (c *Cluster) Follow(ctx context.Context) (*Follower, error) {
	f := &Follower{cluster: c, next: map[followed]int64{}, partitions: map[string]int{}, partitioner: newPartitioner()}
	return retry(ctx, c, func() (*Follower, error) {
		all, err := ask(ctx, c, c.anyAddress(), (*sarama.Broker).GetMetadata, &sarama.MetadataRequest{Version: 8})
		if err != nil {
			return nil, err
		}
		for leader, led := range byLeader(all) {
			request := &sarama.OffsetRequest{Version: 5}
			for _, p := range led {
				request.AddBlock(p.topic, p.number, sarama.OffsetNewest, 1)
			}
			response, err := ask(ctx, c, c.address(leader), (*sarama.Broker).GetAvailableOffsets, request)
			if err != nil {
				return nil, err
			}
			for _, p := range led {
				if block := response.GetBlock(p.topic, p.number); block != nil && block.Err == sarama.ErrNoError {
					f.next[p] = block.Offset
				}
			}
		}
		return f, nil
	})
}

func byLeader(metadata *sarama.MetadataResponse) map[int32][]followed {
	led := map[int32][]followed{}
	for _, topic := range metadata.Topics {
		for _, p := range topic.Partitions {
			if p.Leader != noBroker {
				led[p.Leader] = append(led[p.Leader], followed{topic.Name, p.ID})
			}
		}
	}
	return led
}

// Poll visits some of the records that have come since the last call, and does not wait for any.
// A topic that does not exist yet is empty.
func (f *Follower) Poll(ctx context.Context, topics []string, visit func(Fetched)) error {
	if len(topics) == 0 {
		return nil
	}
	metadata, err := retry(ctx, f.cluster, func() (*sarama.MetadataResponse, error) { return f.cluster.Metadata(ctx, topics, false) })
	if err != nil {
		return err
	}
	for _, topic := range metadata.Topics {
		if f.partitions[topic.Name] = len(topic.Partitions); topic.Err == sarama.ErrTopicAuthorizationFailed {
			return fmt.Errorf("read topic %s: %w", topic.Name, topic.Err)
		}
	}
	for leader, led := range byLeader(metadata) {
		request := &sarama.FetchRequest{Version: 10, MaxBytes: 8 << 20, Isolation: sarama.ReadCommitted, SessionEpoch: -1}
		for _, p := range led {
			request.AddBlock(p.topic, p.number, f.next[p], 256<<10, -1)
		}
		response, err := ask(ctx, f.cluster, f.cluster.address(leader), (*sarama.Broker).Fetch, request)
		if err != nil {
			continue // the next call's metadata names another leader, or fails
		}
		for _, p := range led {
			if err := f.read(p, response.GetBlock(p.topic, p.number), visit); err != nil {
				return fmt.Errorf("read topic %s: %w", p.topic, err)
			}
		}
	}
	return nil
}

func (f *Follower) read(p followed, block *sarama.FetchResponseBlock, visit func(Fetched)) error {
	if block == nil {
		return nil
	} else if errors.Is(block.Err, sarama.ErrTopicAuthorizationFailed) || errors.Is(block.Err, sarama.ErrOffsetOutOfRange) {
		return block.Err
	}
	committed := map[*sarama.Record]bool{}
	next := readCommitted(block, func(record *sarama.Record) { committed[record] = true })
	for _, set := range block.RecordsSet {
		batch := set.RecordBatch
		if batch == nil {
			break
		}
		for _, record := range batch.Records {
			fetched := Fetched{Record: record, Topic: p.topic, Partition: p.number, Offset: batch.FirstOffset + record.OffsetDelta}
			if !batch.LogAppendTime {
				fetched.Timestamp = batch.FirstTimestamp.Add(record.TimestampDelta)
			}
			if committed[record] && fetched.Offset >= f.next[p] {
				visit(fetched)
			}
		}
	}
	f.next[p] = max(f.next[p], next)
	return nil
}

// PartitionOf returns the partition that the producer would choose for a key, in a topic that Poll has found.
func (f *Follower) PartitionOf(topic string, key []byte) int32 {
	return int32(f.partitioner.choose(key, max(1, f.partitions[topic])))
}
