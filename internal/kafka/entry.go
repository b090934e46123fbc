package kafka

import (
	"math/bits"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"cdc-relay/router"
)

// entryOverhead estimates the memory of an entry apart from its buffer.
const entryOverhead = 512

// entry is an event that is neither acknowledged nor parked yet. It owns its bytes, and is reused afterwards.
type entry struct {
	prev, next  *entry // in the producer's list, oldest first
	number      uint64 // how many entries came before it
	transaction uint64 // the Kafka transaction that it belongs to; always 0 without them

	source router.Source
	letter int64      // the dead letter that it is a retry of, or 0
	done   chan error // set for the relay's own records, which are not in the list

	id, topic []byte
	partition int32
	millis    int64
	record    sarama.Record
	headers   []sarama.RecordHeader
	wireSize  int // an upper bound

	buffer []byte
	class  int
}

// Buffers come in four sizes for each power of two, which wastes at most a fifth of one.
var entryPools [4 * 32]sync.Pool

func sizeClass(size int) (class, capacity int) {
	size = max(size, 64) - 1
	shift := bits.Len(uint(size)) - 3
	steps := size>>shift + 1
	return 4*shift + steps - 5, steps << shift
}

// offsetIn returns where part lies inside whole, or -1.
func offsetIn(whole, part []byte) int {
	offset := cap(whole) - cap(part)
	if len(part) == 0 || offset < 0 || offset+len(part) > len(whole) || &whole[offset] != &part[0] {
		return -1
	}
	return offset
}

// newEntry copies the event. What the record shares with its source, usually the payload, is copied only once.
func newEntry(record *router.Record, source *router.Source) *entry {
	const recordOverhead, headerOverhead = 32, 10
	size := len(source.Data)
	measure := func(part []byte) int {
		if offsetIn(source.Data, part) < 0 {
			size += len(part)
		}
		return len(part)
	}
	measure(record.ID)
	measure(record.Topic)
	wireSize := recordOverhead + measure(record.Key) + measure(record.Value)
	for _, header := range record.Headers {
		wireSize += headerOverhead + measure(header.Key) + measure(header.Value)
	}

	class, capacity := sizeClass(size)
	e, _ := entryPools[class].Get().(*entry)
	if e == nil {
		e = &entry{buffer: make([]byte, 0, capacity), class: class}
	}
	e.buffer = append(e.buffer[:0], source.Data...)
	e.source, e.source.Data = *source, e.buffer
	keep := func(part []byte) []byte {
		if part == nil {
			return nil
		}
		offset := offsetIn(source.Data, part)
		if offset < 0 {
			offset, e.buffer = len(e.buffer), append(e.buffer, part...)
		}
		return e.buffer[offset : offset+len(part)]
	}
	e.id, e.topic, e.record.Key, e.record.Value = keep(record.ID), keep(record.Topic), keep(record.Key), keep(record.Value)
	e.headers, e.record.Headers = e.headers[:0], e.record.Headers[:0]
	for _, header := range record.Headers {
		e.headers = append(e.headers, sarama.RecordHeader{Key: keep(header.Key), Value: keep(header.Value)})
	}
	for i := range e.headers {
		e.record.Headers = append(e.record.Headers, &e.headers[i])
	}
	e.partition, e.wireSize, e.letter, e.done, e.millis = record.Partition, wireSize, 0, nil, record.Timestamp.UnixMilli()
	if record.Timestamp.IsZero() {
		e.millis = time.Now().UnixMilli()
	}
	return e
}

func (e *entry) cost() int { return cap(e.buffer) + entryOverhead }

func (e *entry) recycle() {
	const largestKept = 2 << 20
	if cap(e.buffer) <= largestKept {
		entryPools[e.class].Put(e)
	}
}

// entryList holds the unsettled entries in the order in which they came.
type entryList struct {
	oldest, newest *entry
	added          uint64
	count, bytes   int
}

func (l *entryList) add(e *entry) {
	e.number, e.prev, e.next = l.added, l.newest, nil
	if l.newest == nil {
		l.oldest = e
	} else {
		l.newest.next = e
	}
	l.newest = e
	l.added++
	l.count++
	l.bytes += e.cost()
}

func (l *entryList) remove(e *entry) {
	if e.prev == nil {
		l.oldest = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		l.newest = e.prev
	} else {
		e.next.prev = e.prev
	}
	e.prev, e.next = nil, nil
	l.count--
	l.bytes -= e.cost()
	e.recycle()
}

// settled counts the entries before the first that is still in the list.
func (l *entryList) settled() uint64 {
	if l.oldest == nil {
		return l.added
	}
	return l.oldest.number
}
