package kafka

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/IBM/sarama"
)

// maxRequestSize is where a request stops taking further batches. sarama makes two copies of a request's records.
const maxRequestSize = 2 << 20

// link sends the batches of the partitions that one broker leads, one request at a time.
type link struct {
	broker int32
	wake   chan struct{}
	ready  []*partition // guarded by the producer's lock
}

// link returns nil if the partition has no leader.
func (p *Producer) link(broker int32) *link {
	l := p.links[broker]
	if l == nil && broker != noBroker && p.ctx.Err() == nil {
		l = &link{broker: broker, wake: make(chan struct{}, 1)}
		p.links[broker] = l
		p.workers.Go(func() { p.send(l) })
	}
	return l
}

func (p *Producer) send(l *link) {
	var f flight
	for p.ctx.Err() == nil {
		if !p.board(l, &f) {
			select {
			case <-l.wake:
			case <-p.ctx.Done():
			}
			continue
		}
		if p.isTransactional() && !p.join(&f) {
			continue
		}
		response, err := ask(p.ctx, p.cluster, p.cluster.address(l.broker), (*sarama.Broker).Produce, p.request(&f))
		p.land(&f, response, err)
	}
}

// board fills the flight from the partitions that have waited longest.
func (p *Producer) board(l *link, f *flight) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	f.batches = f.batches[:0]
	if len(l.ready) == 0 {
		return false
	}
	now, size, taken := time.Now(), 0, 0
	for ; taken < len(l.ready) && size < maxRequestSize; taken++ {
		part := l.ready[taken]
		if part.listedIn != l {
			continue
		}
		part.listedIn = nil
		if part.link != l || part.inFlight || len(part.queue) == 0 {
			continue
		}
		if part.queue[0].transaction != p.transactions.sending {
			p.transactions.waiting[part] = struct{}{}
			continue
		}
		b := batch{partition: part, sequence: part.sequence, size: part.freeze()}
		b.entries, part.inFlight = part.queue[:part.frozen], true
		if part.silentSince.IsZero() {
			part.silentSince = now
		}
		f.batches, size = append(f.batches, b), size+b.size
	}
	l.ready = slices.Delete(l.ready, 0, taken)
	return len(f.batches) > 0
}

func (p *Producer) land(f *flight, response *sarama.ProduceResponse, err error) {
	f.forget()
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for _, b := range f.batches {
		b.inFlight = false
		if err != nil {
			b.inDoubt = true
			p.retryPartition(b.partition, Unavailable, err)
			continue
		}
		b.silentSince = time.Time{}
		p.answer(b, response.GetBlock(b.topic.name, b.id), now)
	}
	p.notifyProgress()
}

func (p *Producer) answer(b batch, block *sarama.ProduceResponseBlock, now time.Time) {
	if block == nil {
		block = &sarama.ProduceResponseBlock{Err: sarama.ErrUnknown}
	}
	if b.topic.isOwn && b.sequence != 0 && (block.Err == sarama.ErrOutOfOrderSequenceNumber || block.Err == sarama.ErrUnknownProducerID) {
		b.partition.sequence = 0 // the topic has been created again; if not, this is refused too
		b.list()
		return
	}
	switch block.Err {
	case sarama.ErrNoError, sarama.ErrDuplicateSequenceNumber:
		p.acknowledge(b, now)
	case sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge:
		p.split(b, &Refusal{TooLarge, fmt.Sprintf("the record of about %d bytes is larger than the topic's max.message.bytes", b.size)})
	case sarama.ErrInvalidRecord, sarama.ErrInvalidTimestamp, sarama.ErrInvalidTopic, sarama.ErrPolicyViolation:
		detail := block.Err.Error()
		if len(block.RecordErrors) > 0 && block.RecordErrors[0].BatchIndexErrorMessage != nil {
			detail = *block.RecordErrors[0].BatchIndexErrorMessage
		}
		p.split(b, &Refusal{Rejected, detail})
	case sarama.ErrTopicAuthorizationFailed:
		b.link = nil
		p.topicRefused(b.topic, block.Err)
	case sarama.ErrInvalidProducerEpoch, sarama.ErrProducerFenced:
		p.fail(fmt.Errorf("%w: %w", ErrFenced, block.Err))
	case sarama.ErrOutOfOrderSequenceNumber, sarama.ErrUnknownProducerID, sarama.ErrInvalidTxnState,
		sarama.ErrInvalidProducerIDMapping, sarama.ErrTransactionAbortable, sarama.ErrTransactionalIDAuthorizationFailed:
		p.fail(fmt.Errorf("the broker of %s/%d has lost track of this producer: %w", b.topic.name, b.id, block.Err))
	default: // most of these can also come after the batch was appended
		b.inDoubt = true
		p.retryPartition(b.partition, Unavailable, block.Err)
	}
}

func (p *Producer) acknowledge(b batch, now time.Time) {
	var events, bytes uint64
	for _, e := range b.queue[:b.frozen] {
		if e.done != nil {
			e.done <- nil
			continue
		}
		if len(e.source.Data) > 0 {
			events, bytes = events+1, bytes+uint64(len(e.recordKey())+len(e.value()))
			if e.letter != 0 {
				p.parking.deliver(e.letter)
			} else if p.options.OnLatency != nil {
				p.options.OnLatency(max(now.Sub(e.source.CommitTime), 0).Seconds())
			}
		}
		p.entries.remove(e)
	}
	p.options.History.Published.Add(events)
	p.options.History.PublishedBytes.Add(bytes)

	part, t := b.partition, b.topic
	part.sequence = int32((int64(part.sequence) + int64(part.frozen)) & math.MaxInt32) // Kafka wraps to 0
	part.queue = slices.Delete(part.queue, 0, part.frozen)
	if len(part.queue) == 0 && cap(part.queue) > 4096 {
		part.queue = nil // else each partition would keep the memory of its longest queue
	}
	part.frozen, part.inDoubt, part.trouble = 0, false, nil
	part.batchSize = min(maxBatchSize, part.batchSize+part.batchSize/16+1)
	part.list()
	if int(part.id) == t.keyless%len(t.partitions) {
		t.keyless++
	}
	p.accepted, t.refusal = now, nil
	delete(p.options.History.refusedSince, t.name)
	p.repartition(t)
}

// repartition lets the entries go on that waited for the old queues to empty.
func (p *Producer) repartition(t *topic) {
	if len(t.leaders) > len(t.partitions) {
		p.assign(t)
		p.flush()
	}
}

// split halves a refused batch until the record at fault stands alone.
func (p *Producer) split(b batch, refusal *Refusal) {
	if !p.thaw(b.partition) {
		return
	}
	if len(b.entries) > 1 {
		b.batchSize = b.size / 2
	} else if e := b.queue[0]; !p.refuse(b.topic, &b.queue, refusal) {
		p.retryPartition(b.partition, Blocked, e.explain(refusal))
		return
	}
	b.trouble = nil
	b.list()
	p.repartition(b.topic)
}

var errInDoubt = errors.New("Kafka refused a batch that an earlier attempt may have written") //nolint:staticcheck // a name

// thaw lets the frozen batch change. If it may have been written, another batch with its sequence numbers could be
// taken for a repeat and dropped, so the producer fails instead.
func (p *Producer) thaw(part *partition) bool {
	if part.inDoubt {
		p.fail(errInDoubt)
		return false
	}
	part.frozen = 0
	return true
}

// retryPartition leaves the partition without a link until the resolver has waited and asked for its leader.
func (p *Producer) retryPartition(part *partition, kind TroubleKind, err error) {
	since := time.Now()
	if part.trouble != nil {
		since = part.trouble.Since
	}
	part.link, part.trouble = nil, &Trouble{Kind: kind, Since: since, Err: fmt.Errorf("publish to %s/%d: %w", part.topic.name, part.id, err)}
	p.retryLater(part.topic)
}
