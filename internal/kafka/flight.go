package kafka

import (
	"time"

	"github.com/IBM/sarama"
)

// flight is one request. Until it has landed, only its link touches its entries.
type flight struct {
	batches []batch
	// sarama wants slices of pointers, whose targets are reused from one request to the next.
	records recycled[sarama.Record]
	headers recycled[sarama.RecordHeader]
}

type batch struct {
	*partition
	entries  []*entry
	sequence int32
	size     int
}

type recycled[T any] struct {
	values   []T
	pointers []*T
}

// since returns pointers to the values from start on.
func (r *recycled[T]) since(start int) []*T {
	if len(r.pointers) < cap(r.values) { // the values have moved; earlier pointers keep the old ones alive
		all := r.values[:cap(r.values)]
		r.pointers = make([]*T, len(all))
		for i := range all {
			r.pointers[i] = &all[i]
		}
	}
	return r.pointers[start:len(r.values)]
}

func (r *recycled[T]) reset() {
	clear(r.values)
	r.values = r.values[:0]
}

// forget lets go of the entries' bytes.
func (f *flight) forget() {
	f.records.reset()
	f.headers.reset()
}

func (p *Producer) request(f *flight) *sarama.ProduceRequest {
	request := &sarama.ProduceRequest{Version: 8, RequiredAcks: sarama.WaitForAll, Timeout: int32(brokerTimeout.Milliseconds())}
	if p.isTransactional() {
		request.TransactionalID = &p.options.TransactionalID
	}
	for _, b := range f.batches {
		firstRecord, first := len(f.records.values), b.entries[0].millis
		latest := first
		for i, e := range b.entries {
			firstHeader := len(f.headers.values)
			f.headers.values, latest = e.appendHeaders(f.headers.values), max(latest, e.millis)
			f.records.values = append(f.records.values, sarama.Record{
				Key: e.recordKey(), Value: e.value(), Headers: f.headers.since(firstHeader),
				OffsetDelta: int64(i), TimestampDelta: time.Duration(e.millis-first) * time.Millisecond,
			})
		}
		request.AddBatch(b.topic.name, b.id, &sarama.RecordBatch{
			Version: 2, Codec: p.codec, CompressionLevel: sarama.CompressionLevelDefault,
			ProducerID: p.id, ProducerEpoch: p.epoch, FirstSequence: b.sequence, IsTransactional: p.isTransactional(),
			FirstTimestamp: time.UnixMilli(first), MaxTimestamp: time.UnixMilli(latest),
			LastOffsetDelta: int32(len(b.entries) - 1), Records: f.records.since(firstRecord),
		})
	}
	return request
}
