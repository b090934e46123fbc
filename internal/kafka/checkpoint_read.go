package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/IBM/sarama"
	"github.com/cenkalti/backoff/v5"

	"cdc-relay/internal/config"
)

var (
	// ErrNoCheckpointTopic means that the relay may not have its checkpoint topic.
	ErrNoCheckpointTopic = errors.New("the checkpoint topic is not available")
	// ErrBadCheckpoint means that the topic holds something that this release cannot read.
	ErrBadCheckpoint = errors.New("the checkpoint cannot be read")
	// ErrTransactionOpen means that the checkpoint is not certain until a transactional producer has been fenced.
	ErrTransactionOpen = errors.New("an earlier leader's transaction is still open")
)

// CheckpointGrant says what a relay without its checkpoint topic needs.
func CheckpointGrant(name string) string {
	return "grant Create, Describe, Read and Write on the topic " + CheckpointTopic(name)
}

// CheckpointQuery says how to read a checkpoint.
type CheckpointQuery struct {
	// CreateTopic creates a missing topic.
	CreateTopic bool
	// Certain makes an open transaction an ErrTransactionOpen. Otherwise what has been committed so far will do.
	Certain bool
}

// ReadCheckpoint returns the committed checkpoint with the highest term, or nil if there is none.
func (c *Cluster) ReadCheckpoint(ctx context.Context, query CheckpointQuery) (*Checkpoint, error) {
	topic := CheckpointTopic(c.cfg.Name)
	checkpoint, err := retry(ctx, c, func() (*Checkpoint, error) {
		checkpoint, err := c.readCheckpoint(ctx, topic, query)
		if errors.Is(err, sarama.ErrTopicAuthorizationFailed) {
			err = fmt.Errorf("%w: %s", ErrNoCheckpointTopic, CheckpointGrant(c.cfg.Name))
		}
		if errors.Is(err, ErrNoCheckpointTopic) || errors.Is(err, ErrBadCheckpoint) || errors.Is(err, ErrTransactionOpen) {
			err = backoff.Permanent(err)
		}
		return checkpoint, err
	})
	if err != nil {
		return nil, fmt.Errorf("read topic %s: %w", topic, err)
	}
	return checkpoint, nil
}

func (c *Cluster) readCheckpoint(ctx context.Context, topic string, query CheckpointQuery) (*Checkpoint, error) {
	metadata, err := c.Metadata(ctx, []string{topic}, false)
	if err != nil {
		return nil, err
	}
	if len(metadata.Topics) != 1 {
		return nil, sarama.ErrIncompleteResponse
	}
	found := metadata.Topics[0]
	if found.Err == sarama.ErrUnknownTopicOrPartition {
		if !query.CreateTopic {
			return nil, nil
		}
		return nil, cmp.Or(c.createCheckpointTopic(ctx, topic, len(metadata.Brokers)), error(found.Err))
	}
	first := slices.IndexFunc(found.Partitions, func(part *sarama.PartitionMetadata) bool { return part.ID == 0 })
	if first < 0 {
		return nil, cmp.Or(asError(found.Err), error(sarama.ErrLeaderNotAvailable))
	}
	log := checkpointLog{c, c.address(found.Partitions[first].Leader), topic}
	start, err := log.offset(ctx, sarama.OffsetOldest, sarama.ReadUncommitted)
	if err != nil {
		return nil, err
	}
	end, err := log.offset(ctx, sarama.OffsetNewest, sarama.ReadUncommitted)
	if err != nil {
		return nil, err
	}
	stable, err := log.offset(ctx, sarama.OffsetNewest, sarama.ReadCommitted)
	if err != nil {
		return nil, err
	}
	if query.Certain && stable < end {
		return nil, ErrTransactionOpen
	}
	// A deposed leader's late writes are far fewer than the first window, so the newest term is in it.
	for window := int64(1024); ; window *= 8 {
		from := max(start, stable-window)
		if checkpoint, err := log.scan(ctx, from, stable); checkpoint != nil || err != nil || from == start {
			return checkpoint, err
		}
	}
}

func (c *Cluster) createCheckpointTopic(ctx context.Context, topic string, brokers int) error {
	group := config.TopicGroup{Partitions: 1, Config: map[string]string{"cleanup.policy": "compact", "segment.bytes": "52428800"}}
	if brokers >= 3 {
		group.Replication = 3
	}
	refusals, err := c.createTopics(ctx, map[string]*sarama.TopicDetail{topic: topicDetail(group)})
	if refusal := refusals[topic]; errors.Is(refusal, sarama.ErrPolicyViolation) || errors.Is(refusal, sarama.ErrInvalidConfig) {
		return fmt.Errorf("%w: create the topic %s with one partition and cleanup.policy=compact (%w)", ErrNoCheckpointTopic, topic, refusal)
	}
	return cmp.Or(err, refusals[topic])
}

// checkpointLog is the checkpoint topic's partition at its leader.
type checkpointLog struct {
	cluster        *Cluster
	address, topic string
}

func (l checkpointLog) offset(ctx context.Context, which int64, isolation sarama.IsolationLevel) (int64, error) {
	request := &sarama.OffsetRequest{Version: 5, IsolationLevel: isolation}
	request.AddBlock(l.topic, 0, which, 1)
	response, err := ask(ctx, l.cluster, l.address, (*sarama.Broker).GetAvailableOffsets, request)
	if err != nil {
		return 0, err
	}
	block := response.GetBlock(l.topic, 0)
	if block == nil {
		return 0, sarama.ErrIncompleteResponse
	}
	return block.Offset, asError(block.Err)
}

func (l checkpointLog) fetch(ctx context.Context, offset int64) (*sarama.FetchResponseBlock, error) {
	const maxBytes = 1 << 20
	request := &sarama.FetchRequest{Version: 10, MaxBytes: maxBytes, Isolation: sarama.ReadCommitted, SessionEpoch: -1}
	request.AddBlock(l.topic, 0, offset, maxBytes, -1)
	response, err := ask(ctx, l.cluster, l.address, (*sarama.Broker).Fetch, request)
	if err != nil {
		return nil, err
	}
	block := response.GetBlock(l.topic, 0)
	if block == nil {
		return nil, sarama.ErrIncompleteResponse
	}
	return block, asError(block.Err)
}

// scan fetches at least once, so that a missing right to read shows at the first start.
func (l checkpointLog) scan(ctx context.Context, from, to int64) (*Checkpoint, error) {
	latest := map[string][]byte{} // by term
	for more := true; more; more = from < to {
		block, err := l.fetch(ctx, from)
		if err != nil {
			return nil, err
		}
		next := readCommitted(block, func(record *sarama.Record) { latest[string(record.Key)] = record.Value })
		if next <= from && from < to {
			return nil, sarama.ErrOffsetNotAvailable
		}
		from = next
	}
	var newest *Checkpoint
	var terms []int64
	for _, value := range latest {
		if value == nil {
			continue
		}
		checkpoint := new(Checkpoint)
		if err := json.Unmarshal(value, checkpoint); err != nil || checkpoint.Version < 1 || checkpoint.Version > CheckpointVersion {
			return nil, fmt.Errorf("%w: it is not in format %d; a newer release or another program has written it", ErrBadCheckpoint, CheckpointVersion)
		}
		if terms = append(terms, checkpoint.Term); newest == nil || checkpoint.Term > newest.Term {
			newest = checkpoint
		}
	}
	if newest != nil {
		newest.superseded = slices.DeleteFunc(terms, func(term int64) bool { return term == newest.Term })
	}
	return newest, nil
}

// readCommitted visits the records that are not aborted, and returns the offset after the last whole batch.
func readCommitted(block *sarama.FetchResponseBlock, visit func(*sarama.Record)) (next int64) {
	aborted := block.AbortedTransactions
	for _, records := range block.RecordsSet {
		batch := records.RecordBatch
		if batch == nil || batch.PartialTrailingRecord {
			break
		}
		next = batch.LastOffset() + 1
		covers := func(t *sarama.AbortedTransaction) bool {
			return t.ProducerID == batch.ProducerID && t.FirstOffset < next
		}
		if batch.Control {
			aborted = slices.DeleteFunc(aborted, covers)
		} else if !batch.IsTransactional || !slices.ContainsFunc(aborted, covers) {
			for _, record := range batch.Records {
				visit(record)
			}
		}
	}
	return next
}
