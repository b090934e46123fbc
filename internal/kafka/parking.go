package kafka

import (
	"hash/maphash"
	"slices"

	"cdc-relay/router"
)

// Key stands for a topic and a record key. Two that collide only wait for each other.
type Key uint64

// NoKey is the Key of an event without a usable topic or key. It holds nothing back.
const NoKey Key = 0

var keySeed = maphash.MakeSeed()

// KeyOf is valid within one process.
func KeyOf(topic, key []byte) Key {
	if key == nil || topic == nil {
		return NoKey
	}
	return Key(maphash.Bytes(keySeed, topic)*31+maphash.Bytes(keySeed, key)) | 1
}

func (e *entry) key() Key { return KeyOf(e.topic(), e.recordKey()) }

// Parked is an event on its way to the dead-letter table. Its bytes are valid until it is settled.
type Parked struct {
	*Refusal
	Source               router.Source
	ID, Topic, RecordKey []byte
	Key                  Key
	Letter               int64 // set if it is in the table already, and its retry has failed

	entry *entry
}

// parking is the producer's side of the dead letters. It shares the producer's lock, so that no event can slip past
// one of its key that has just been refused.
type parking struct {
	queue []Parked
	wake  chan struct{}
	// held counts each key's events in the queue and the table, apart from those that are being retried.
	held map[Key]int
	// refused holds the keys that had an event refused since the last Collect.
	refused map[Key]struct{}
	// discarded holds the letters that an operator has given up while they were being retried.
	discarded map[int64]struct{}
	// horizon is the position up to which the stream has been appended.
	horizon               router.Position
	roomEvents, roomBytes int64

	delivered []int64 // letters that Kafka has acknowledged, until they are forgotten
	fresh     []int64 // the same, until they are collected
}

func newParking() parking {
	return parking{wake: make(chan struct{}, 1), held: map[Key]int{}, refused: map[Key]struct{}{}, discarded: map[int64]struct{}{}}
}

func (k *parking) verdict(e *entry, refusal *Refusal) *Refusal {
	if refusal == nil && len(k.held) > 0 && k.held[e.key()] > 0 {
		return behindAnother
	}
	return refusal
}

// needsRoom is false for what is in the table already, or is never stored.
func (e *entry) needsRoom() bool { return e.letter == 0 && len(e.source.Data) > 0 }

func (k *parking) hasRoom(entries ...*entry) bool {
	var events, bytes int64
	for _, e := range entries {
		if e.needsRoom() {
			events, bytes = events+1, bytes+int64(len(e.source.Data))
		}
	}
	return events == 0 || events <= k.roomEvents && bytes <= k.roomBytes
}

func (k *parking) hold(key Key, change int) {
	if key == NoKey {
		return
	}
	if k.held[key] += change; k.held[key] <= 0 {
		delete(k.held, key)
	}
}

func (k *parking) deliver(letter int64) {
	delete(k.discarded, letter)
	k.delivered, k.fresh = append(k.delivered, letter), append(k.fresh, letter)
	signal(k.wake)
}

func (p *Producer) park(e *entry, refusal *Refusal) {
	k := &p.parking
	switch {
	case e.done != nil:
		e.done <- refusal
		return
	case len(e.source.Data) == 0:
		p.entries.remove(e)
		p.notifyProgress()
		return
	case e.needsRoom():
		k.roomEvents, k.roomBytes = k.roomEvents-1, k.roomBytes-int64(len(e.source.Data))
	}
	delete(k.discarded, e.letter)
	key := e.key()
	k.hold(key, 1)
	// A new event that merely waits comes after all that are parked. Any other may come before them.
	if key != NoKey && (refusal.Reason != Waiting || e.letter != 0) {
		k.refused[key] = struct{}{}
	}
	k.queue = append(k.queue, Parked{refusal, e.source, e.id(), e.topic(), e.recordKey(), key, e.letter, e})
}

// ParkingChanged receives when Collect has something new.
func (p *Producer) ParkingChanged() <-chan struct{} { return p.parking.wake }

// Collect returns the events to store and the letters that were delivered since the last call. Every event up to
// the horizon is among those to store, was returned earlier, or is on its way to Kafka.
func (p *Producer) Collect() (parked []Parked, delivered []int64, horizon router.Position) {
	p.mu.Lock()
	defer p.mu.Unlock()
	k := &p.parking
	parked, delivered = k.queue, k.fresh
	k.queue, k.fresh = nil, nil
	clear(k.refused)
	return parked, delivered, k.horizon
}

// Settle counts collected events as acknowledged, once they are stored durably.
func (p *Producer) Settle(parked []Parked) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, event := range parked {
		p.entries.remove(event.entry)
	}
	p.notifyProgress()
}

// Pass moves the horizon over events that need no publishing.
func (p *Producer) Pass(position router.Position) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.parking.horizon = position
}

// Hold changes by how many letters a key is held, and the room in the table by the given amounts.
func (p *Producer) Hold(key Key, letters int, roomEvents, roomBytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.parking.hold(key, letters)
	p.parking.roomEvents += roomEvents
	p.parking.roomBytes += roomBytes
	p.changed.Broadcast()
}

// Discard gives up a letter that is being retried. Its room is free at once, and if it is refused again it holds
// nothing back: the retry may itself be waiting for room, or behind an event that is.
func (p *Producer) Discard(letter, size int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	k := &p.parking
	k.discarded[letter], k.roomEvents, k.roomBytes = struct{}{}, k.roomEvents+1, k.roomBytes+size
	p.changed.Broadcast()
}

// Retry is a dead letter that has been routed again.
type Retry struct {
	entry   *entry
	heldKey Key
	refusal *Refusal
}

// NewRetry copies the record. heldKey is the key that the letter has held so far.
func NewRetry(letter int64, heldKey Key, record *router.Record, source *router.Source, refusal *Refusal) Retry {
	e := newEntry(record, source)
	if e.letter = letter; refusal == nil {
		refusal = e.check()
	}
	return Retry{e, heldKey, refusal}
}

// Release queues letters that are first in line for their keys, in order. It never waits: the caller bounds them.
// A key stops being held as soon as all its letters are queued, since later events then queue behind them.
func (p *Producer) Release(retries []Retry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	k := &p.parking
	for _, retry := range retries {
		e, refusal := retry.entry, retry.refusal
		k.hold(retry.heldKey, -1)
		p.add(e)
		if _, refused := k.refused[e.key()]; refused && refusal == nil {
			refusal = behindAnother
		}
		if refusal != nil {
			p.park(e, refusal)
		} else {
			p.enqueue(e)
		}
	}
	p.reclaim()
	p.changed.Broadcast()
	p.flush()
}

// reclaim publishes queued events that have nothing left to wait for. Without it, a busy key would always have a
// newer event parked, and never leave the table.
func (p *Producer) reclaim() {
	k := &p.parking
	free := map[Key]int{}
	for _, event := range k.queue {
		// One of an earlier Kafka transaction could not follow the letters.
		if _, refused := k.refused[event.Key]; !refused && event.Reason == Waiting && event.entry.transaction == p.transactions.open {
			free[event.Key]++
		}
	}
	for key, count := range free {
		if k.held[key] == count {
			delete(k.held, key)
		} else {
			delete(free, key)
		}
	}
	k.queue = slices.DeleteFunc(k.queue, func(event Parked) bool {
		if free[event.Key] == 0 {
			return false
		}
		k.roomEvents, k.roomBytes = k.roomEvents+1, k.roomBytes+int64(len(event.Source.Data))
		p.enqueue(event.entry)
		return true
	})
}

// Delivered returns the letters that Kafka has acknowledged, until they are forgotten.
func (p *Producer) Delivered() []int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.parking.delivered)
}

// ForgetDelivered drops the first letters of Delivered, once the table knows of them.
func (p *Producer) ForgetDelivered(count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.parking.delivered = slices.Delete(p.parking.delivered, 0, count)
}
