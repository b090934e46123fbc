package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"cdc-relay/router"
)

// Options configure a Producer.
type Options struct {
	// TransactionalID turns transactions on.
	TransactionalID string
	Topics          TopicRules
	History         *History
	// OnLatency, if set, is told how long after its commit each event was acknowledged. It must not block.
	OnLatency func(seconds float64)
}

// History is what outlives a Producer. Only one Producer uses it at a time.
type History struct {
	Published, PublishedBytes atomic.Uint64

	refusedSince map[string]time.Time // by topic
}

// Producer publishes records so that none overtakes an earlier one of its partition. Each partition has at most one
// batch in flight, which is sent again unchanged until Kafka accepts or refuses it. A refused event goes to the
// Parking, with all later events of its key, or else holds its partition up.
//
// Nothing is sent before Flush. Batches grow for as long as the one before is in flight.
type Producer struct {
	cluster *Cluster
	options Options
	codec   sarama.CompressionCodec
	id      int64
	epoch   int16

	ctx     context.Context // ends when the producer fails or closes
	fail    context.CancelCauseFunc
	workers sync.WaitGroup

	progressed chan struct{}
	resolve    chan struct{} // wakes the resolver

	mu       sync.Mutex
	changed  sync.Cond // entries were settled, the parking changed, or ctx ended
	entries  entryList
	appended uint64 // what Append last returned
	topics   map[string]*topic
	unsure   map[*topic]struct{} // topics that wait for metadata
	links    map[int32]*link
	accepted time.Time // when Kafka last accepted any batch
	// unreachableSince is when the request for metadata that no broker has answered yet was first made.
	unreachableSince time.Time
	unreachable      error
	blocked          *Trouble // why Append waits for the parking, if it does
	parking          parking
	transactions     transactions
	partitioner      partitioner

	checkpointTopic *topic // nil until the first checkpoint
	checkpointing   bool
	probing         chan error // the outcome of the last probe
}

// NewProducer takes a producer id. With a transactional id, that fences the predecessor and ends its transaction.
func NewProducer(ctx context.Context, cluster *Cluster, options Options) (*Producer, error) {
	p := &Producer{
		cluster: cluster, options: options, partitioner: newPartitioner(), parking: newParking(),
		progressed: make(chan struct{}, 1), resolve: make(chan struct{}, 1),
		topics: map[string]*topic{}, unsure: map[*topic]struct{}{}, links: map[int32]*link{},
	}
	p.changed.L = &p.mu
	if options.History.refusedSince == nil {
		options.History.refusedSince = map[string]time.Time{}
	}
	if err := p.codec.UnmarshalText([]byte(cluster.cfg.Compression)); err != nil {
		return nil, err
	}
	p.transactions.coordinator = coordinator{cluster: cluster, id: options.TransactionalID}
	p.transactions.waiting = map[*partition]struct{}{}
	var err error
	if p.id, p.epoch, err = p.transactions.initProducer(ctx); err != nil {
		return nil, err
	}
	p.ctx, p.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	context.AfterFunc(p.ctx, p.wakeWaiters)
	p.workers.Go(p.resolveTopics)
	return p, nil
}

// Close abandons what is unacknowledged.
func (p *Producer) Close() {
	p.mu.Lock() // so that no link starts after the wait has begun
	p.fail(errors.New("the producer is closed"))
	p.mu.Unlock()
	p.workers.Wait()
	p.abort()
}

// Failed is closed when the producer cannot go on. A new one must then start from the checkpoint.
func (p *Producer) Failed() <-chan struct{} { return p.ctx.Done() }

// Err says why the producer has failed.
func (p *Producer) Err() error { return context.Cause(p.ctx) }

// Progressed receives after events have been settled. It is for one listener.
func (p *Producer) Progressed() <-chan struct{} { return p.progressed }

func (p *Producer) wakeWaiters() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.changed.Broadcast()
}

// wait blocks, with the lock held, until the condition holds.
func (p *Producer) wait(ctx context.Context, condition func() bool) error {
	defer context.AfterFunc(ctx, p.wakeWaiters)()
	for !condition() {
		if err := cmp.Or(context.Cause(p.ctx), context.Cause(ctx)); err != nil {
			return err
		}
		p.flush()
		p.changed.Wait()
	}
	return nil
}

// Append copies an event and queues it. With a refusal, or behind a parked event of its key, it goes to the parking.
// Append waits while the buffer is full, or the parking is needed and full.
//
// It returns how many events the producer has taken so far, which Settled reaches once all of them are safe.
func (p *Producer) Append(ctx context.Context, record *router.Record, source *router.Source, refusal *Refusal) (uint64, error) {
	e := newEntry(record, source)
	if refusal == nil {
		refusal = e.check()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.admits(e, refusal) {
		err := p.wait(ctx, func() bool { return p.admits(e, refusal) })
		if p.blocked = nil; err != nil {
			return 0, err
		}
	}
	p.add(e)
	p.appended, p.parking.horizon = p.entries.added, source.Position
	if refusal = p.parking.verdict(e, refusal); refusal != nil {
		p.park(e, refusal)
	} else {
		p.enqueue(e)
	}
	return p.entries.added, nil
}

func (p *Producer) admits(e *entry, refusal *Refusal) bool {
	if refusal = p.parking.verdict(e, refusal); refusal != nil && !p.parking.hasRoom(e) {
		if p.blocked == nil {
			p.blocked = &Trouble{Kind: Blocked, Since: time.Now(), Err: e.explain(refusal)}
		}
		return false
	}
	p.blocked = nil
	return p.entries.count == 0 || p.entries.bytes+e.cost() <= int(p.cluster.cfg.BufferSize)
}

// Offer queues a record that is worth nothing later, such as a heartbeat, unless it would have to wait.
func (p *Producer) Offer(record *router.Record) {
	e := newEntry(record, &router.Source{})
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.check() == nil && p.entries.bytes+e.cost() <= int(p.cluster.cfg.BufferSize) {
		p.add(e)
		p.enqueue(e)
		p.flush()
	}
}

func (p *Producer) add(e *entry) {
	e.transaction = p.transactions.open
	p.entries.add(e)
}

// check refuses what would fail a whole request, or make the broker hang up.
func (e *entry) check() *Refusal {
	const largestRecord = 95 << 20 // brokers take requests of up to 100 MiB
	switch {
	case e.wireSize > largestRecord:
		return &Refusal{TooLarge, fmt.Sprintf("the record has %d bytes, more than a request may hold", e.wireSize)}
	case e.millis < 0:
		return &Refusal{Rejected, "the record's timestamp is before 1970"}
	case e.partition < router.AnyPartition:
		return &Refusal{Rejected, fmt.Sprintf("partition %d cannot exist", e.partition)}
	}
	return nil
}

// Flush sends what is queued, without waiting for it.
func (p *Producer) Flush() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flush()
}

func (p *Producer) flush() {
	for _, l := range p.links {
		if len(l.ready) > 0 {
			signal(l.wake)
		}
	}
	if len(p.parking.queue) > 0 {
		signal(p.parking.wake)
	}
}

// Taken counts the events so far, as Append does.
func (p *Producer) Taken() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.entries.added
}

// Settled counts the events before the first that is neither acknowledged nor parked.
func (p *Producer) Settled() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.entries.settled()
}

// WaitSettled waits until Settled has reached count.
func (p *Producer) WaitSettled(ctx context.Context, count uint64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.wait(ctx, func() bool { return p.entries.settled() >= count })
}

func (p *Producer) notifyProgress() {
	p.changed.Broadcast()
	signal(p.progressed)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
