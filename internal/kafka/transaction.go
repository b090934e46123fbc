package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/cenkalti/backoff/v5"
)

// transactions numbers the producer's Kafka transactions. Entries join the open one, while only those of the sending
// one go to Kafka, so reading goes on during a commit.
type transactions struct {
	// inUse guards the coordinator. It is taken before the producer's lock, which guards the rest.
	inUse sync.Mutex
	coordinator

	open, sending uint64
	began         time.Time               // when the broker started the sending transaction's timeout, if it has
	waiting       map[*partition]struct{} // those whose next entry is for a later transaction
	silentSince   time.Time               // when the present call to the coordinator started
}

func (p *Producer) isTransactional() bool { return p.options.TransactionalID != "" }

// topicWait ends in time for the transaction that the topic holds up to be committed.
func (p *Producer) topicWait() time.Duration {
	cfg := p.cluster.cfg
	if p.isTransactional() {
		return min(cfg.TopicWait, cfg.TransactionTimeout/2)
	}
	return cfg.TopicWait
}

// Seal closes the open transaction to further events, unless Append has returned a count above boundary, which means
// that a database transaction is half in it. WriteCheckpoint must follow before the next Seal.
// It returns the count that Settled reaches when the transaction's events are.
func (p *Producer) Seal(boundary uint64) (count uint64, sealed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.appended > boundary {
		return 0, false
	}
	p.transactions.open++
	return p.entries.added, true
}

// TransactionAge is how long the broker has counted towards the timeout of the present transaction.
func (p *Producer) TransactionAge() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.transactions.began.IsZero() {
		return 0
	}
	return time.Since(p.transactions.began)
}

// coordinate makes a call to the coordinator. The caller holds inUse. A failure ends the producer.
func (p *Producer) coordinate(purpose string, request func(address string) error) bool {
	setSilence := func(since time.Time) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.transactions.silentSince = since
	}
	setSilence(time.Now())
	defer setSilence(time.Time{})
	err := p.transactions.call(p.ctx, request)
	if err != nil {
		p.fail(fmt.Errorf("%s: %w", purpose, err))
	}
	return err == nil
}

// join adds the flight's partitions to the transaction. If it cannot, it hands the batches back and reports false.
func (p *Producer) join(f *flight) bool {
	p.transactions.inUse.Lock()
	defer p.transactions.inUse.Unlock()
	newcomers := p.newcomers(f)
	if len(newcomers) == 0 {
		return true
	}
	request := &sarama.AddPartitionsToTxnRequest{
		Version: 2, TransactionalID: p.options.TransactionalID, ProducerID: p.id, ProducerEpoch: p.epoch, TopicPartitions: map[string][]int32{},
	}
	for part := range newcomers {
		request.TopicPartitions[part.topic.name] = append(request.TopicPartitions[part.topic.name], part.id)
	}
	refused, asked := map[string]error{}, time.Now()
	answered := p.coordinate("add partitions to a transaction", func(address string) error {
		response, err := ask(p.ctx, p.cluster, address, (*sarama.Broker).AddPartitionsToTxn, request)
		if err != nil {
			return err
		}
		for topic, results := range response.Errors {
			for _, result := range results {
				switch result.Err {
				case sarama.ErrNoError, sarama.ErrOperationNotAttempted:
				case sarama.ErrTopicAuthorizationFailed, sarama.ErrUnknownTopicOrPartition:
					refused[topic] = result.Err
				default:
					return result.Err
				}
			}
		}
		return nil
	})

	p.mu.Lock()
	defer p.mu.Unlock()
	if answered && len(refused) == 0 {
		for part := range newcomers {
			part.joined = p.transactions.sending + 1
		}
		if p.transactions.began.IsZero() {
			p.transactions.began = asked
		}
		return true
	}
	for _, b := range f.batches { // one refusal keeps all the others out too
		b.inFlight, b.silentSince = false, time.Time{}
		if refused[b.topic.name] != nil {
			b.link = nil
		}
		b.list()
	}
	for name, cause := range refused {
		for _, part := range p.topics[name].partitions {
			part.link = nil
		}
		p.topicRefused(p.topics[name], cause)
	}
	return false
}

// newcomers returns nothing if the flight's partitions have joined. Otherwise it adds those that will soon need to,
// since each call costs the coordinator a replicated write.
func (p *Producer) newcomers(f *flight) map[*partition]struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	sending := p.transactions.sending
	if !slices.ContainsFunc(f.batches, func(b batch) bool { return b.joined <= sending }) {
		return nil
	}
	newcomers := map[*partition]struct{}{}
	add := func(part *partition) {
		if part.joined <= sending {
			newcomers[part] = struct{}{}
		}
	}
	for _, b := range f.batches {
		add(b.partition)
	}
	for _, l := range p.links {
		for _, part := range l.ready {
			if part.link != nil && len(part.queue) > 0 && part.queue[0].transaction == sending {
				add(part)
			}
		}
	}
	if own := p.checkpointTopic; own != nil && len(own.partitions) > 0 && own.partitions[0].link != nil {
		add(own.partitions[0])
	}
	return newcomers
}

// commit ends the sending transaction, all of whose entries have been acknowledged. After an error its fate is
// unknown until a new producer has read the checkpoint.
func (p *Producer) commit(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { p.fail(context.Cause(ctx)) })()
	p.transactions.inUse.Lock()
	defer p.transactions.inUse.Unlock()
	committed := p.coordinate("commit a transaction", func(address string) error {
		err := p.end(p.ctx, address, true)
		if _, answered := errors.AsType[sarama.KError](err); err != nil && !answered {
			// The request may still arrive, and would then commit half of a later transaction. A new epoch rules that out.
			return backoff.Permanent(err)
		}
		return err
	})
	if !committed {
		return p.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.transactions.sending++
	p.transactions.began = time.Time{}
	for part := range p.transactions.waiting {
		part.list()
	}
	clear(p.transactions.waiting)
	p.flush()
	return nil
}

func (p *Producer) end(ctx context.Context, address string, commit bool) error {
	request := &sarama.EndTxnRequest{Version: 2, TransactionalID: p.options.TransactionalID, ProducerID: p.id, ProducerEpoch: p.epoch, TransactionResult: commit}
	response, err := ask(ctx, p.cluster, address, (*sarama.Broker).EndTxn, request)
	if err != nil {
		return err
	}
	return asError(response.Err)
}

// abort spares read_committed consumers the wait for a successor or the timeout. The links have stopped.
// A write that may still land after the abort could leave a transaction hanging, so then it is left alone.
func (p *Producer) abort() {
	p.mu.Lock()
	safe := !p.transactions.began.IsZero()
	for _, t := range p.topics {
		safe = safe && !slices.ContainsFunc(t.partitions, func(part *partition) bool { return part.inDoubt })
	}
	p.mu.Unlock()
	if safe {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		p.transactions.inUse.Lock()
		defer p.transactions.inUse.Unlock()
		_ = p.end(ctx, p.transactions.address, false) // the successor ends it otherwise
	}
}
