package tail

import (
	"bytes"
	"container/list"
	"regexp"
	"slices"
	"time"
)

// Difference is an event that the two programs do not publish alike.
type Difference struct {
	ID       string `json:"id,omitempty"`
	Position string `json:"position,omitempty"`
	// Differs names the parts of the record, or is "missing" if Debezium wrote none, "unexpected" if only Debezium
	// wrote one, or "dead letter".
	Differs  []string `json:"differs"`
	Error    string   `json:"error,omitempty"`
	Relay    *Record  `json:"relay,omitempty"`
	Debezium *Record  `json:"debezium,omitempty"`
}

// written is a record that was read from Kafka.
type written struct {
	Record
	offset int64
}

type partition struct {
	topic  string
	number int32
}

// waiting is one side's record, whose counterpart has not come yet.
type waiting struct {
	identity string
	since    time.Time
	size     int
	ours     *Event
	theirs   *written
}

// queue holds one side's records by age and by identity.
type queue struct {
	byAge      list.List
	byIdentity map[string][]*list.Element
	size       int
}

// mostWaiting bounds each side's memory. A side that is this far ahead is not read for a while.
const mostWaiting = 32 << 20

func (q *queue) add(w waiting, record Record) {
	const overhead = 512
	if q.byIdentity == nil {
		q.byIdentity = map[string][]*list.Element{}
	}
	w.size = overhead + len(record.Key) + len(record.Value)
	q.byIdentity[w.identity], q.size = append(q.byIdentity[w.identity], q.byAge.PushBack(w)), q.size+w.size
}

// take removes the oldest record of this identity.
func (q *queue) take(identity string) (w waiting, found bool) {
	elements := q.byIdentity[identity]
	if len(elements) == 0 {
		return w, false
	}
	if q.byIdentity[identity] = elements[1:]; len(elements) == 1 {
		delete(q.byIdentity, identity)
	}
	w = q.byAge.Remove(elements[0]).(waiting)
	q.size -= w.size
	return w, true
}

func (q *queue) takeOlder(limit time.Time) (w waiting, found bool) {
	if oldest := q.byAge.Front(); oldest != nil && oldest.Value.(waiting).since.Before(limit) {
		return q.take(oldest.Value.(waiting).identity)
	}
	return w, false
}

// matcher pairs the relay's records with Debezium's. It does no I/O.
type matcher struct {
	anyMemberOrder bool
	report         func(Difference)
	partitionOf    func(topic string, key []byte) int32

	ours, theirs queue
	// firstMatch tells a stranger from a record of an event that committed before the comparison began.
	firstMatch      map[partition]int64
	same, different int
}

var (
	messageLSN = regexp.MustCompile(`[,"]lsn"?[:=]\d+`)
	// The previous commit in a message's sequence depends on where a stream began, and the times of a message
	// outside a transaction on when it was read.
	previousCommit = regexp.MustCompile(`(sequence(?:":"|=)\[)[^,]*`)
	sourceTimes    = regexp.MustCompile(`(ts_[mun]s"?[:=])\d+`)
	sourceVersion  = regexp.MustCompile(`(source(?:":\{"|=Struct\{)version"?[:=])[^,]*`)
	transactionID  = regexp.MustCompile(`txId"?[:=]\d`)
)

func identify(r Record) string {
	id, routed := r.Header("id")
	if !routed {
		id = messageLSN.Find(r.Value)
	}
	return r.Topic + " " + string(id)
}

func (m *matcher) addOurs(event *Event, now time.Time) {
	if event.Record == nil {
		m.differ(Difference{ID: event.ID, Position: event.Position, Differs: []string{"dead letter"}, Error: event.Error})
	} else if other, found := m.theirs.take(identify(*event.Record)); found {
		m.compare(event, other.theirs)
	} else {
		m.ours.add(waiting{identity: identify(*event.Record), since: now, ours: event}, *event.Record)
	}
}

func (m *matcher) addTheirs(record *written, now time.Time) {
	if other, found := m.ours.take(identify(record.Record)); found {
		m.compare(other.ours, record)
	} else {
		m.theirs.add(waiting{identity: identify(record.Record), since: now, theirs: record}, record.Record)
	}
}

// giveUp reports the records that have waited since before the limit.
func (m *matcher) giveUp(limit time.Time) {
	for w, found := m.ours.takeOlder(limit); found; w, found = m.ours.takeOlder(limit) {
		m.differ(Difference{ID: w.ours.ID, Position: w.ours.Position, Differs: []string{"missing"}, Relay: w.ours.Record})
	}
	for w, found := m.theirs.takeOlder(limit); found; w, found = m.theirs.takeOlder(limit) {
		if first, matched := m.firstMatch[partition{w.theirs.Topic, *w.theirs.Partition}]; matched && w.theirs.offset > first {
			id, _ := w.theirs.Header("id")
			m.differ(Difference{ID: string(id), Differs: []string{"unexpected"}, Debezium: &w.theirs.Record})
		}
	}
}

func (m *matcher) differ(d Difference) {
	m.different++
	m.report(d)
}

func sameBytes(a, b Bytes) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

func (m *matcher) comparable(r Record) Record {
	r = r.Repeatable()
	if _, routed := r.Header("id"); !routed && len(r.Value) > 0 {
		r.Value = sourceVersion.ReplaceAll(previousCommit.ReplaceAll(r.Value, []byte("$1")), []byte("$1"))
		if !transactionID.Match(r.Value) {
			r.Value = sourceTimes.ReplaceAll(r.Value, []byte("$1"))
		}
	}
	return r
}

func (m *matcher) compare(event *Event, record *written) {
	if m.firstMatch == nil {
		m.firstMatch = map[partition]int64{}
	}
	where := partition{record.Topic, *record.Partition}
	if first, matched := m.firstMatch[where]; !matched || record.offset < first {
		m.firstMatch[where] = record.offset
	}
	if event.Partition == nil && event.Key != nil {
		event.Partition = new(m.partitionOf(event.Topic, event.Key))
	}
	ours, theirs := m.comparable(*event.Record), m.comparable(record.Record)
	var differs []string
	check := func(part string, same bool) {
		if !same {
			differs = append(differs, part)
		}
	}
	check("partition", ours.Partition == nil || *ours.Partition == *theirs.Partition)
	check("key", sameBytes(ours.Key, theirs.Key))
	check("value", sameBytes(ours.Value, theirs.Value) || m.anyMemberOrder && sameBytes(InAnyMemberOrder(ours.Value), InAnyMemberOrder(theirs.Value)))
	check("headers", slices.EqualFunc(ours.Headers, theirs.Headers, func(a, b Header) bool { return sameBytes(a[0], b[0]) && sameBytes(a[1], b[1]) }))
	check("timestamp", !event.ownTimestamp || theirs.Timestamp.IsZero() || ours.Timestamp.UnixMilli() == theirs.Timestamp.UnixMilli())
	if differs == nil {
		m.same++
		return
	}
	m.differ(Difference{ID: event.ID, Position: event.Position, Differs: differs, Relay: event.Record, Debezium: &record.Record})
}
