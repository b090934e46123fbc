package ops

import (
	"slices"
	"time"

	"github.com/jackc/pglogrepl"
)

// A mark records how far the database had come at one moment.
type mark struct {
	at      time.Time
	walEnd  pglogrepl.LSN
	inserts int64
}

// backlog estimates what lies in the WAL that this copy has not read. A standby reads none, and a leader stops
// reading when Kafka is down, yet both must say how much waits and since when.
type backlog struct {
	marks []mark // oldest first; at most one is at or before the slot's confirmed position
}

const maxMarks = 1024

func (b *backlog) add(next mark, confirmed pglogrepl.LSN) {
	if n := len(b.marks); n > 0 && next.walEnd < b.marks[n-1].walEnd {
		b.marks = nil // another server
	} else if n > 0 && next.inserts < b.marks[n-1].inserts {
		// The server's counters were reset, or a partition was dropped.
		lost := b.marks[n-1].inserts - next.inserts
		for i := range b.marks {
			b.marks[i].inserts -= lost
		}
	}
	b.marks = append(b.marks, next)
	b.marks = slices.Delete(b.marks, 0, max(b.firstAfter(confirmed)-1, 0))
	if len(b.marks) > maxMarks {
		b.dropDensest()
	}
}

// dropDensest removes the mark whose neighbours are closest in time, which costs the least precision.
func (b *backlog) dropDensest() {
	gap := func(i int) time.Duration { return b.marks[i+1].at.Sub(b.marks[i-1].at) }
	densest := 2 // the first two date the oldest event
	for i := densest; i < len(b.marks)-1; i++ {
		if gap(i) < gap(densest) {
			densest = i
		}
	}
	b.marks = slices.Delete(b.marks, densest, densest+1)
}

func (b *backlog) firstAfter(position pglogrepl.LSN) int {
	if i := slices.IndexFunc(b.marks, func(m mark) bool { return m.walEnd > position }); i >= 0 {
		return i
	}
	return len(b.marks)
}

// rowsAfter estimates the rows inserted after position. It cannot if the position is older than every mark.
func (b *backlog) rowsAfter(position pglogrepl.LSN) (rows float64, known bool) {
	i := b.firstAfter(position)
	if i == 0 {
		return 0, false
	}
	if i == len(b.marks) {
		return 0, true
	}
	before, after, last := b.marks[i-1], b.marks[i], b.marks[len(b.marks)-1]
	share := float64(after.walEnd-position) / float64(after.walEnd-before.walEnd)
	return float64(last.inserts-after.inserts) + share*float64(after.inserts-before.inserts), true
}

// ageAfter is how long the oldest event after position has been known to wait. Messages leave no count, so where
// they may occur, any WAL is taken for an event. The age is unknown while the only mark is already past position.
func (b *backlog) ageAfter(position pglogrepl.LSN, messages bool) (age time.Duration, known bool) {
	i := b.firstAfter(position)
	if i == 0 && len(b.marks) < 2 {
		return 0, false
	}
	for _, m := range b.marks[i:] {
		if messages || i == 0 || m.inserts > b.marks[i-1].inserts {
			return b.marks[len(b.marks)-1].at.Sub(m.at), true
		}
	}
	return 0, true
}
