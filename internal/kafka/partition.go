package kafka

import (
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/cenkalti/backoff/v5"

	"cdc-relay/router"
)

// maxBatchSize stays under the default limit of a topic. A larger record goes in a batch of its own.
const maxBatchSize = 1_000_000

// topic and partition are guarded by the producer's lock.
type topic struct {
	name       string
	isOwn      bool // the checkpoint topic
	partitions []*partition
	// unassigned entries wait for the number of partitions, or for the queues to empty after it has changed.
	unassigned []*entry
	leaders    []int32 // by partition, as last heard
	stale      bool    // the next entry asks for new metadata
	keyless    int     // the partition for entries without a key

	refusal  *Refusal // while the topic is missing or forbidden
	retryAt  time.Time
	backoff  *backoff.ExponentialBackOff
	failedAt time.Time
}

type partition struct {
	topic *topic
	id    int32
	queue []*entry

	link     *link // nil after a failure, until metadata names the leader again
	listedIn *link
	inFlight bool
	// frozen is how many entries form the batch that has been sent. The broker recognises a repeat only if it is the
	// same, so it changes only after a refusal.
	frozen int
	// inDoubt means that some attempt may have written the frozen batch.
	inDoubt   bool
	sequence  int32
	batchSize int    // shrinks when a batch is refused, and grows back slowly
	joined    uint64 // 1 more than the last transaction that the partition was added to

	trouble     *Trouble
	silentSince time.Time // when the attempt that no broker has answered yet was first made
}

// partitioner is sarama's murmur2, which is Java's, without an allocation for each key.
type partitioner struct {
	sarama.Partitioner
	key     sarama.ByteEncoder
	message sarama.ProducerMessage
}

func newPartitioner() partitioner { return partitioner{Partitioner: sarama.NewMurmur2Partitioner("")} }

func (h *partitioner) choose(key []byte, partitions int) int {
	h.key, h.message.Key = key, &h.key
	chosen, _ := h.Partition(&h.message, int32(partitions)) // encoding bytes cannot fail
	return int(chosen)
}

func (p *Producer) topic(name []byte) *topic {
	t := p.topics[string(name)]
	if t == nil {
		t = &topic{name: string(name), stale: true, backoff: newBackoff()}
		p.topics[t.name] = t
	}
	return t
}

func (p *Producer) enqueue(e *entry) {
	t := p.topic(e.topic())
	if len(t.unassigned) > 0 || len(t.partitions) == 0 || len(t.leaders) != len(t.partitions) || int(e.partition) >= len(t.partitions) {
		t.unassigned, t.stale = append(t.unassigned, e), true
	} else {
		p.place(t, e)
	}
	if t.stale {
		p.askMetadata(t)
	}
}

func (p *Producer) place(t *topic, e *entry) {
	var chosen int
	switch {
	case e.partition != router.AnyPartition:
		chosen = int(e.partition)
	case e.recordKey() == nil:
		chosen = t.keyless % len(t.partitions)
	default:
		chosen = p.partitioner.choose(e.recordKey(), len(t.partitions))
	}
	part := t.partitions[chosen]
	part.queue = append(part.queue, e)
	if part.link == nil {
		p.askMetadata(t)
	}
	part.list()
}

// assign places the entries that waited for metadata. More partitions move keys, so the old queues must empty first.
func (p *Producer) assign(t *topic) {
	if len(t.leaders) > len(t.partitions) {
		if t.hasQueued() {
			return
		}
		for id := len(t.partitions); id < len(t.leaders); id++ {
			t.partitions = append(t.partitions, &partition{topic: t, id: int32(id), batchSize: maxBatchSize, link: p.link(t.leaders[id])})
		}
	}
	for len(t.unassigned) > 0 && len(t.partitions) > 0 {
		e := t.unassigned[0]
		if int(e.partition) < len(t.partitions) {
			t.unassigned[0], t.unassigned = nil, t.unassigned[1:]
			p.place(t, e)
			continue
		}
		t.refusal = &Refusal{Rejected, fmt.Sprintf("the topic has no partition %d", e.partition)}
		if !p.refuse(t, &t.unassigned, t.refusal) {
			p.retryLater(t)
			return
		}
		t.refusal = nil
	}
}

func (t *topic) hasQueued() bool {
	return slices.ContainsFunc(t.partitions, func(part *partition) bool { return len(part.queue) > 0 })
}

// list tells the partition's link that there is something to send.
func (part *partition) list() {
	if part.link != nil && part.listedIn != part.link && !part.inFlight && len(part.queue) > 0 {
		part.listedIn, part.link.ready = part.link, append(part.link.ready, part)
	}
}

// freeze chooses the batch to send, unless one is frozen already, and returns its size.
func (part *partition) freeze() (size int) {
	const widestSpanMillis = 100 * 365 * 24 * 3600 * 1000 // sarama keeps differences in a time.Duration
	first := part.queue[0]
	if part.frozen > 0 {
		for _, e := range part.queue[:part.frozen] {
			size += e.wireSize
		}
		return size
	}
	for i, e := range part.queue {
		span := max(e.millis-first.millis, first.millis-e.millis)
		if i > 0 && (size+e.wireSize > part.batchSize || e.transaction != first.transaction || span > widestSpanMillis) {
			break
		}
		part.frozen, size = i+1, size+e.wireSize
	}
	return size
}
