// Package decoder turns pgoutput messages (protocol version 1, text values) into Go values. It does no I/O.
//
// Nothing is copied: the slices of a Message point into the input.
package decoder

import (
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
)

// Kind is the first byte of a pgoutput message.
type Kind byte

// The kinds of message in protocol version 1.
const (
	Begin    Kind = 'B'
	Commit   Kind = 'C'
	Insert   Kind = 'I'
	Update   Kind = 'U'
	Delete   Kind = 'D'
	Truncate Kind = 'T'
	Logical  Kind = 'M' // written by pg_logical_emit_message
	Relation Kind = 'R'
	Type     Kind = 'Y'
	Origin   Kind = 'O'
)

// Tuple holds the text of each column of a row. NULL is nil, and so is a TOASTed value that an update left alone.
type Tuple [][]byte

// Message is one decoded pgoutput message. Only the fields of its Kind are set.
// Reusing one Message makes decoding free of allocations.
type Message struct {
	Kind Kind

	CommitLSN  pglogrepl.LSN // Begin, Commit: where the commit record starts
	EndLSN     pglogrepl.LSN // Commit, Logical: where the record ends
	CommitTime time.Time     // Begin, Commit
	Xid        uint32        // Begin

	RelationID uint32 // Insert, Update, Delete
	New        Tuple  // Insert, Update
	Old        Tuple  // Delete, and an Update that logged the old key or row; otherwise empty
	Unchanged  []int  // Update: the columns of New that are nil only because their TOASTed value was left alone

	Transactional bool   // Logical
	Prefix        []byte // Logical
	Content       []byte // Logical

	Relation *pglogrepl.RelationMessage // Relation; owns its memory
}

// ErrTruncated means that the input ended inside a message.
var ErrTruncated = errors.New("message is cut short")

// Decode replaces m with the message in data. After ErrTruncated, the fields that precede the cut are valid.
func (m *Message) Decode(data []byte) error {
	r := reader{rest: data}
	m.Kind = Kind(r.byte())
	switch m.Kind {
	case Begin:
		m.CommitLSN, m.CommitTime, m.Xid = r.lsn(), r.time(), r.uint32()
	case Commit:
		r.byte() // flags, unused
		m.CommitLSN, m.EndLSN, m.CommitTime = r.lsn(), r.lsn(), r.time()
	case Insert, Update, Delete:
		m.decodeRow(&r)
	case Logical:
		m.Transactional, m.EndLSN, m.Prefix = r.byte() == 1, r.lsn(), r.cString()
		m.Content = r.take(int(r.uint32()))
	case Relation:
		m.decodeRelation(&r)
	case Truncate, Type, Origin:
	default:
		r.fail(errors.New("unknown kind"))
	}
	if r.err != nil {
		return fmt.Errorf("decode pgoutput message %q: %w", byte(m.Kind), r.err)
	}
	return nil
}

func (m *Message) decodeRow(r *reader) {
	m.RelationID, m.New, m.Old = r.uint32(), m.New[:0], m.Old[:0]
	marker := r.byte()
	if m.Kind != Insert && (marker == 'K' || marker == 'O') {
		m.Old, _ = r.tuple(m.Old)
		if m.Kind == Delete {
			return
		}
		marker = r.byte()
	}
	if marker != 'N' || m.Kind == Delete {
		r.fail(fmt.Errorf("unexpected tuple marker %q", marker))
	}
	m.New, m.Unchanged = r.tuple(m.New)
}

// decodeRelation checks the bounds first, because pglogrepl panics on short input.
func (m *Message) decodeRelation(r *reader) {
	body := r.rest
	r.uint32()
	r.cString()
	r.cString()
	r.byte()
	for columns := r.uint16(); columns > 0 && r.err == nil; columns-- {
		r.byte()
		r.cString()
		r.take(8)
	}
	if r.err == nil {
		m.Relation = new(pglogrepl.RelationMessage)
		r.err = m.Relation.Decode(body)
	}
}
