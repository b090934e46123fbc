// Package router turns outbox rows and logical messages into Kafka records. It does no I/O.
package router

import (
	"cmp"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"

	"cdc-relay/decoder"
)

// Router decides what is published for an event. Only one goroutine at a time calls Route.
type Router interface {
	// Captures reports whether rows of the table can give records.
	Captures(schema, table string) bool
	// Accepts reports whether logical messages with this prefix can give records.
	Accepts(prefix []byte) bool
	// Route fills the record, which the caller has Reset, and reports whether to publish it.
	// The record may point into the event and into the router's own buffers, so it is valid until the next call.
	//
	// An error means that the event cannot be published as things stand, and must not quote the payload.
	// The record then holds whatever is known of its ID, Topic and Key, so that later events can wait behind it.
	Route(event *Event, record *Record) (bool, error)
}

// Position orders events as they were committed. An event's own LSN does not.
type Position struct {
	CommitLSN pglogrepl.LSN
	Ordinal   int64 // counts every row change and message of the transaction, from 0
}

// Compare returns -1, 0 or 1 as p comes before, at or after other.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.CommitLSN, other.CommitLSN), cmp.Compare(p.Ordinal, other.Ordinal))
}

func (p Position) String() string { return fmt.Sprintf("%s#%d", p.CommitLSN, p.Ordinal) }

// Source is all that is needed to route an event again. A dead letter stores it.
type Source struct {
	Position
	CommitTime time.Time
	Xid        uint32
	LSN        pglogrepl.LSN // of the change itself
	Table      *Table        // nil unless it is a row
	Data       []byte        // the pgoutput message; empty for a heartbeat
}

// Event is a decoded row change or logical message, or a heartbeat.
type Event struct {
	Source
	Change decoder.Message // Data, decoded

	PreviousCommitLSN pglogrepl.LSN // where the stream's previous transaction ended, if there was one
}

// IsHeartbeat reports whether the event stands for one of the relay's own beats.
func (e *Event) IsHeartbeat() bool { return len(e.Data) == 0 }

// Table describes rows as the stream sends them. It never changes: new columns give a new Table.
// Its JSON form is stored in dead letters.
type Table struct {
	Schema  string   `json:"schema"`
	Name    string   `json:"name"`
	Columns []Column `json:"columns"`
}

// Column joins what the stream says of a column with what the live catalog adds.
type Column struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
	// Element is set for an array.
	Element    *Type  `json:"element,omitempty"`
	NotNull    bool   `json:"not_null,omitempty"`
	PrimaryKey bool   `json:"primary_key,omitempty"`
	Default    string `json:"default,omitempty"` // as pg_get_expr prints it
}

// Type is a PostgreSQL type. A domain is given as its base type.
type Type struct {
	OID      uint32   `json:"oid"`
	Name     string   `json:"name"`
	Modifier int32    `json:"modifier"`         // atttypmod, -1 for none
	Labels   []string `json:"labels,omitempty"` // of an enum, in order
}

func (t *Table) String() string { return t.Schema + "." + t.Name }
