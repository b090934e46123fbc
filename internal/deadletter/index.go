package deadletter

import (
	"slices"
	"time"
	"unique"

	"cdc-relay/internal/kafka"
	"cdc-relay/router"
)

const (
	firstProbe = 5 * time.Second
	// lastProbe caps the pause for events that the broker has refused, which may be large. A topic is cheap to ask for.
	lastProbe = 5 * time.Minute
)

// letter is what the leader remembers of a parked row.
type letter struct {
	id       int64
	position router.Position
	size     int64
	key      kafka.Key
	cause    unique.Handle[cause]

	due       bool // to be retried once it is first in line
	asked     bool // by an operator, who waits to see the attempt
	inFlight  bool
	discarded bool // while in flight, which has freed its room already
}

// cause is shared by letters that are likely to heal together.
type cause struct {
	topic  string
	reason kafka.Reason
}

func (l *letter) isWaiting() bool { return l.cause.Value().reason == kafka.Waiting }

// lineID is odd for a key, and even for a letter that has none and so stands alone.
type lineID uint64

func (l *letter) line() lineID {
	if l.key == kafka.NoKey {
		return lineID(l.id) * 2
	}
	return lineID(l.key)
}

// line holds one key's letters in commit order, apart from those in flight.
type line struct {
	letters []*letter
	// trying is set while a letter that has failed before is in flight. Those behind it wait for the outcome.
	trying bool
}

type probe struct {
	at    time.Time
	pause time.Duration
}

// index decides which letters to retry. It does no I/O.
type index struct {
	letters         map[int64]*letter
	lines           map[lineID]*line
	stirred         map[lineID]struct{} // lines whose first letter may be ready
	probes          map[unique.Handle[cause]]probe
	bytesInFlight   int64
	lettersInFlight int
}

func newIndex() *index {
	return &index{letters: map[int64]*letter{}, lines: map[lineID]*line{}, stirred: map[lineID]struct{}{}, probes: map[unique.Handle[cause]]probe{}}
}

func (x *index) add(l *letter) {
	x.letters[l.id] = l
	queue := x.lines[l.line()]
	if queue == nil {
		queue = &line{}
		x.lines[l.line()] = queue
	}
	place, _ := slices.BinarySearchFunc(queue.letters, l, func(a, b *letter) int { return a.position.Compare(b.position) })
	queue.letters = slices.Insert(queue.letters, place, l)
	x.stirred[l.line()] = struct{}{}
}

// remove forgets letters, in flight or not. It takes many at once, so that emptying a long line is one pass.
func (x *index) remove(letters ...*letter) {
	shortened := map[lineID]struct{}{}
	for _, l := range letters {
		delete(x.letters, l.id)
		x.stirred[l.line()] = struct{}{}
		if !l.inFlight {
			shortened[l.line()] = struct{}{}
			continue
		}
		x.bytesInFlight -= l.size
		x.lettersInFlight--
		if !l.isWaiting() {
			x.lines[l.line()].trying = false
		}
	}
	for id := range shortened {
		x.lines[id].letters = slices.DeleteFunc(x.lines[id].letters, func(l *letter) bool { return x.letters[l.id] != l })
	}
}

func (x *index) makeDue(l *letter) {
	l.due, x.stirred[l.line()] = true, struct{}{}
}

// healed makes all letters due that share a cause with one that has been delivered.
func (x *index) healed(delivered []*letter) {
	causes := map[unique.Handle[cause]]bool{}
	for _, l := range delivered {
		if _, probed := x.probes[l.cause]; probed {
			causes[l.cause] = true
			delete(x.probes, l.cause)
		}
	}
	if len(causes) == 0 {
		return
	}
	for _, l := range x.letters {
		if causes[l.cause] && !l.inFlight {
			x.makeDue(l)
		}
	}
}

// probe makes one letter due for each cause that can heal by itself, when that cause's pause is over.
// Map order varies, so different letters get their turn.
func (x *index) probe(now time.Time) {
	next := map[unique.Handle[cause]]probe{}
	for _, queue := range x.lines {
		if len(queue.letters) == 0 || queue.trying {
			continue
		}
		first := queue.letters[0]
		longest := firstProbe
		switch first.cause.Value().reason {
		case kafka.TopicMissing, kafka.TopicForbidden:
		case kafka.TooLarge, kafka.Rejected:
			longest = lastProbe
		default:
			continue
		}
		if _, seen := next[first.cause]; seen {
			continue
		}
		p := x.probes[first.cause]
		if !now.Before(p.at) {
			p.pause = min(max(2*p.pause, firstProbe), longest)
			p.at = now.Add(p.pause)
			x.makeDue(first)
		}
		next[first.cause] = p
	}
	x.probes = next
}

// take returns letters to publish, in order for each key, and marks them as in flight. It leaves those beyond the
// horizon, since the stream may still bring an earlier event of their key.
func (x *index) take(horizon router.Position, maxLetters int, maxBytesInFlight int64) (taken []*letter) {
	for id := range x.stirred {
		queue, ready := x.lines[id], false
		for queue != nil && len(queue.letters) > 0 && !queue.trying {
			first := queue.letters[0]
			if len(taken) >= maxLetters || x.bytesInFlight >= maxBytesInFlight {
				return taken
			}
			if ready = first.due || first.isWaiting(); !ready || first.position.Compare(horizon) > 0 {
				break
			}
			first.inFlight, first.due = true, false
			queue.trying, queue.letters, ready = !first.isWaiting(), queue.letters[1:], false
			taken, x.bytesInFlight = append(taken, first), x.bytesInFlight+first.size
			x.lettersInFlight++
		}
		if queue != nil && len(queue.letters) == 0 && !queue.trying {
			delete(x.lines, id)
		}
		if !ready {
			delete(x.stirred, id)
		}
	}
	return taken
}
