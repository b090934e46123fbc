package slot

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"

	"cdc-relay/decoder"
	"cdc-relay/router"
)

// Step says what Events.Next has read.
type Step int

// The steps.
const (
	Began     Step = iota // a transaction
	Changed               // Events.Event holds a row change or message that the router wants
	Oversized             // like Changed, but the event is past the size limit and may be cut short
	Ignored               // Events.Event holds a message with a prefix that the router does not want
	Committed             // the transaction ends at Events.Position
	Reached               // the server has decoded up to Events.Position, and has nothing to send
)

// Events reads a Stream as transactions and events. Its fields are valid until the next call of Next.
type Events struct {
	Event    router.Event
	Size     int // of the event
	Position pglogrepl.LSN
	// Lag is how long after its commit the latest transaction was sent.
	Lag time.Duration

	stream  *Stream
	catalog Querier
	router  router.Router
	text    *Transcoder
	frame   frame
	buffer  []byte        // for converted text
	next    router.Source // the open transaction, and the ordinal of its next change
	tables  map[uint32]*router.Table
	names   map[uint32]router.TableName
}

// NewEvents reads what the router wants. The known tables keep their present names, whatever they were called
// when a row was written.
func NewEvents(stream *Stream, catalog Querier, r router.Router, text *Transcoder, known []Relation) *Events {
	e := &Events{stream: stream, catalog: catalog, router: r, text: text,
		tables: map[uint32]*router.Table{}, names: map[uint32]router.TableName{}}
	for _, table := range known {
		e.names[table.OID] = table.TableName
	}
	return e
}

// Next reads on to the next step.
func (e *Events) Next(ctx context.Context) (Step, error) {
	change := &e.Event.Change
	for {
		if err := e.stream.next(&e.frame); err != nil {
			if HasCode(err, "22P05", "22021") {
				return 0, fmt.Errorf("the next transaction holds a character that PostgreSQL cannot convert to UTF-8, and retrying will not help. "+
					"To get past it, see \"Text that cannot be converted\" in docs/recovery.md: %w", err)
			}
			return 0, fmt.Errorf("read the replication stream: %w", err)
		}
		if e.frame.isKeepalive {
			e.Position, e.stream.pacer.behind = e.frame.lsn, false
			return Reached, nil
		}
		if e.text.upperHalf != nil {
			converted := e.text.Rewrite(e.frame.data, &e.buffer)
			e.frame.data, e.frame.size = converted, e.frame.size+len(converted)-len(e.frame.data)
		}
		err := change.Decode(e.frame.data)
		if err != nil && (e.frame.size == len(e.frame.data) || !errors.Is(err, decoder.ErrTruncated)) {
			return 0, err
		}
		switch change.Kind {
		case decoder.Begin:
			e.next = router.Source{Position: router.Position{CommitLSN: change.CommitLSN}, CommitTime: change.CommitTime, Xid: change.Xid}
			e.Lag = e.frame.sentAt.Sub(change.CommitTime)
			return Began, nil
		case decoder.Commit:
			e.Position, e.Event.PreviousCommitLSN = change.EndLSN, change.EndLSN
			return Committed, nil
		case decoder.Relation:
			if err := e.learn(ctx, change.Relation); err != nil {
				return 0, err
			}
		case decoder.Logical:
			step := e.take(nil)
			if !e.router.Accepts(change.Prefix) {
				return Ignored, nil
			}
			e.text.Convert(change)
			return step, nil
		case decoder.Insert, decoder.Update, decoder.Delete:
			table, described := e.tables[change.RelationID]
			if !described {
				return 0, fmt.Errorf("the stream sent a row of relation %d before its description", change.RelationID)
			}
			if step := e.take(table); table != nil && (step == Changed || change.Kind == decoder.Insert) {
				return step, nil
			}
		default:
		}
	}
}

func (e *Events) take(table *router.Table) Step {
	if change := &e.Event.Change; change.Kind == decoder.Logical && !change.Transactional {
		// Its end can be where the next commit starts, so its position is the byte before.
		e.Event.Source = router.Source{Position: router.Position{CommitLSN: change.EndLSN - 1}, CommitTime: e.frame.sentAt}
	} else {
		e.Event.Source = e.next
		e.next.Ordinal++
		e.stream.pacer.saw(e.next.CommitTime, e.frame.sentAt)
	}
	e.Event.LSN, e.Event.Table, e.Event.Data, e.Size = e.frame.lsn, table, e.frame.data, e.frame.size
	if e.Size > e.stream.maxSize {
		return Oversized
	}
	return Changed
}

func (e *Events) learn(ctx context.Context, relation *pglogrepl.RelationMessage) error {
	if name, known := e.names[relation.RelationID]; known {
		relation.Namespace, relation.RelationName = name.Schema, name.Name
	}
	if relation.Namespace == StateSchema || !e.router.Captures(relation.Namespace, relation.RelationName) {
		e.tables[relation.RelationID] = nil
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, e.stream.pacer.timeout)
	defer cancel()
	table, err := Describe(ctx, e.catalog, relation)
	e.tables[relation.RelationID] = table
	return err
}
