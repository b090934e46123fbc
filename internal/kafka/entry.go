package kafka

import (
	"encoding/binary"
	"math"
	"math/bits"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"cdc-relay/router"
)

// entryOverhead estimates the memory of an entry apart from its buffer.
const entryOverhead = 320

// entry is an event that is neither acknowledged nor parked yet. It owns its bytes, and is reused afterwards.
// Thousands are alive under a backlog, so it has spans where slices would give the collector pointers to follow.
type entry struct {
	prev, next *entry     // in the producer's list, oldest first
	done       chan error // set for the relay's own records, which are not in the list
	// The capacity of source.Data is the entry's buffer. After the data come the parts of the record that it lacks.
	source router.Source

	number      uint64 // how many entries came before it
	transaction uint64 // the Kafka transaction that it belongs to; always 0 without them
	letter      int64  // the dead letter that it is a retry of, or 0

	spans     struct{ id, topic, key, value, headers span }
	partition int32
	millis    int64
	wireSize  int // an upper bound
}

// span is a part of an entry's buffer.
type span struct{ start, end int }

var nullSpan = span{-1, -1}

func (e *entry) bytes(s span) []byte {
	if s == nullSpan {
		return nil
	}
	return e.source.Data[s.start:s.end]
}

func (e *entry) id() []byte        { return e.bytes(e.spans.id) }
func (e *entry) topic() []byte     { return e.bytes(e.spans.topic) }
func (e *entry) recordKey() []byte { return e.bytes(e.spans.key) }
func (e *entry) value() []byte     { return e.bytes(e.spans.value) }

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
	const recordOverhead = 32
	headersSize := 0
	for _, header := range record.Headers {
		headersSize += 2*sizeFieldBytes + len(header.Key) + len(header.Value)
	}
	size := len(source.Data) + headersSize
	for _, part := range [...][]byte{record.ID, record.Topic, record.Key, record.Value} {
		if offsetIn(source.Data, part) < 0 {
			size += len(part)
		}
	}

	class, capacity := sizeClass(size)
	e, _ := entryPools[class].Get().(*entry)
	if e == nil {
		e = &entry{source: router.Source{Data: make([]byte, 0, capacity)}}
	}
	buffer := e.source.Data[:0]
	buffer = append(buffer, source.Data...)
	e.source, e.source.Data = *source, buffer
	keep := func(part []byte) span {
		if part == nil {
			return nullSpan
		}
		offset := offsetIn(source.Data, part)
		if offset < 0 {
			offset, buffer = len(buffer), append(buffer, part...)
		}
		return span{offset, offset + len(part)}
	}
	e.spans.id, e.spans.topic, e.spans.key, e.spans.value = keep(record.ID), keep(record.Topic), keep(record.Key), keep(record.Value)
	e.spans.headers = span{len(buffer), len(buffer) + headersSize}
	for _, header := range record.Headers {
		buffer = appendSized(appendSized(buffer, header.Key), header.Value)
	}
	e.wireSize = recordOverhead + len(record.Key) + len(record.Value) + headersSize
	e.partition, e.letter, e.done, e.millis = record.Partition, 0, nil, record.Timestamp.UnixMilli()
	if record.Timestamp.IsZero() {
		e.millis = time.Now().UnixMilli()
	}
	return e
}

// Each name and value of a header is kept behind its size. Kafka's own size fields are no longer.
const sizeFieldBytes, nullSize = 4, math.MaxUint32

func appendSized(buffer, part []byte) []byte {
	if part == nil {
		return binary.LittleEndian.AppendUint32(buffer, nullSize)
	}
	return append(binary.LittleEndian.AppendUint32(buffer, uint32(len(part))), part...)
}

func cutSized(buffer []byte) (part, rest []byte) {
	size, rest := binary.LittleEndian.Uint32(buffer), buffer[sizeFieldBytes:]
	if size == nullSize {
		return nil, rest
	}
	return rest[:size], rest[size:]
}

func (e *entry) appendHeaders(headers []sarama.RecordHeader) []sarama.RecordHeader {
	for rest := e.bytes(e.spans.headers); len(rest) > 0; {
		var header sarama.RecordHeader
		header.Key, rest = cutSized(rest)
		header.Value, rest = cutSized(rest)
		headers = append(headers, header)
	}
	return headers
}

func (e *entry) cost() int { return cap(e.source.Data) + entryOverhead }

func (e *entry) recycle() {
	const largestKept = 2 << 20
	if class, capacity := sizeClass(cap(e.source.Data)); capacity <= largestKept {
		entryPools[class].Put(e)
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
