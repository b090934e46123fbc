package relay

import (
	"slices"

	"github.com/jackc/pglogrepl"
)

// maxMarks bounds the ledger while one event is stuck and others flow past it.
const maxMarks = 1 << 16

// ledger decides which position may be confirmed. It does no I/O. Events are known to it only by their running count.
type ledger struct {
	// marks rise in both fields. Each says: once this many events are safe, so is this position.
	marks []mark
	head  mark          // the latest mark, also after it has been acknowledged
	safe  pglogrepl.LSN // never falls, and never passes an event that is not acknowledged
	open  bool          // a transaction has begun and not committed
}

type mark struct {
	events uint64
	lsn    pglogrepl.LSN
}

func (l *ledger) begin() { l.open = true }

// commit ends the transaction whose last event was the given one.
func (l *ledger) commit(events uint64, end pglogrepl.LSN) {
	l.open = false
	l.reach(events, end)
}

// reach takes a position from a keepalive. Inside a transaction it says nothing of the events that are still to come.
func (l *ledger) reach(events uint64, lsn pglogrepl.LSN) {
	if l.open || lsn <= l.head.lsn {
		return
	}
	l.head = mark{events, lsn}
	// Dropping a mark only delays a confirmation.
	if last := len(l.marks) - 1; last >= 0 && (l.marks[last].events == events || len(l.marks) == maxMarks) {
		l.marks = l.marks[:last]
	}
	l.marks = append(l.marks, l.head)
}

// acknowledge takes the number of events before the first unacknowledged one, and returns what may be confirmed.
func (l *ledger) acknowledge(events uint64) pglogrepl.LSN {
	passed := 0
	for ; passed < len(l.marks) && l.marks[passed].events <= events; passed++ {
		l.safe = l.marks[passed].lsn
	}
	l.marks = slices.Delete(l.marks, 0, passed)
	return l.safe
}
