package router

import "time"

// AnyPartition leaves the choice of partition to the key.
const AnyPartition = -1

// Record is what Kafka receives. A nil Key, Value or header value is a Kafka null.
type Record struct {
	ID        []byte // names the event in logs and dead letters; not sent
	Topic     []byte
	Partition int32
	Key       []byte
	Value     []byte
	Headers   []Header
	Timestamp time.Time
}

// Header is one Kafka record header.
type Header struct {
	Key   []byte
	Value []byte
}

// Reset empties the record for the next event, and keeps its memory.
func (r *Record) Reset() {
	*r = Record{Partition: AnyPartition, Headers: r.Headers[:0]}
}
