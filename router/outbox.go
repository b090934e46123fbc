package router

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc-relay/decoder"
)

// maxPlans bounds the caches of plans, which are emptied when full.
const maxPlans = 256

var (
	idHeader   = []byte("id")
	typeHeader = []byte("type")
)

// Outbox is the native Router: inserts and transactional messages become records, with their payloads untouched.
type Outbox struct {
	tables      map[TableName]*parsedRule
	prefix      string
	messageRule *parsedRule

	tablePlans   map[*Table]*plan
	messagePlans map[string]*plan // by the names of the members

	row     [][]byte
	buffer  []byte
	content members
	headers members
}

// NewOutbox routes the tables' rows, and messages with the prefix unless that is empty. It reports all mistakes together.
func NewOutbox(general Rule, tables []TableRule, prefix string) (*Outbox, error) {
	messageRule, err := general.parse()
	mistakes := []error{err}
	o := &Outbox{
		tables: map[TableName]*parsedRule{}, prefix: prefix, messageRule: messageRule,
		tablePlans: map[*Table]*plan{}, messagePlans: map[string]*plan{},
		buffer: []byte{}, // never nil, so that empty text differs from NULL
	}
	for _, table := range tables {
		name, err := ParseTableName(table.Name)
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("table: %w", err))
			continue
		}
		if _, err := table.parse(); err != nil {
			mistakes = append(mistakes, fmt.Errorf("table %s: %w", name, err))
		}
		o.tables[name], _ = table.over(general).parse() // the mistakes of both halves are reported above
	}
	return o, errors.Join(mistakes...)
}

// Captures implements Router.
func (o *Outbox) Captures(schema, table string) bool {
	return o.tables[TableName{schema, table}] != nil
}

// Accepts implements Router.
func (o *Outbox) Accepts(prefix []byte) bool {
	return o.prefix != "" && o.prefix == string(prefix)
}

// Check returns an error if rows of the table could not be routed.
func (o *Outbox) Check(table *Table) error {
	return o.tablePlan(table).err
}

// Route implements Router.
func (o *Outbox) Route(event *Event, record *Record) (bool, error) {
	o.buffer = o.buffer[:0]
	record.Timestamp = event.CommitTime
	switch {
	case event.IsHeartbeat():
		return false, nil
	case event.Change.Kind == decoder.Insert:
		return true, o.routeRow(event, record)
	case event.Change.Kind == decoder.Logical && event.Change.Transactional:
		return true, o.routeMessage(event.Change.Content, record)
	}
	return false, nil
}

func (o *Outbox) routeRow(event *Event, record *Record) error {
	p := o.tablePlan(event.Table)
	if len(event.Change.New) != p.width {
		return errors.Join(p.err, fmt.Errorf("the row has %d columns, not %d", len(event.Change.New), p.width))
	}
	o.row = append(o.row[:0], event.Change.New...)
	for _, column := range p.bytea {
		if o.row[column] == nil {
			continue
		}
		start := len(o.buffer)
		var err error
		if o.buffer, err = hex.AppendDecode(o.buffer, bytes.TrimPrefix(o.row[column], []byte(`\x`))); err != nil {
			return fmt.Errorf("bytea column %q is not in hex form", event.Table.Columns[column].Name)
		}
		o.row[column] = o.buffer[start:]
	}
	return o.fill(p, o.row, record)
}

func (o *Outbox) routeMessage(content []byte, record *Record) error {
	contentErr := o.content.read(content)
	err := o.fill(o.messagePlan(), o.content.values, record)
	if contentErr != nil {
		err = contentErr
	}
	if err != nil {
		return fmt.Errorf("message: %w", err)
	}
	return nil
}

func (o *Outbox) fill(p *plan, row [][]byte, record *Record) error {
	if p.id != absent {
		record.ID = row[p.id]
	}
	if p.key != absent {
		record.Key = row[p.key]
	}
	if p.topic != nil {
		o.buffer, record.Topic = p.topic.expand(o.buffer, row)
	}
	if p.err != nil {
		return p.err
	}
	record.Value = row[p.payload]
	record.Headers = append(record.Headers, Header{idHeader, record.ID})
	if p.eventType != absent {
		record.Headers = append(record.Headers, Header{typeHeader, row[p.eventType]})
	}
	for _, header := range p.headers {
		var value []byte
		if o.buffer, value = header.value.expand(o.buffer, row); value != nil {
			record.Headers = append(record.Headers, Header{header.name, value})
		}
	}
	if p.headersColumn == absent || row[p.headersColumn] == nil || string(row[p.headersColumn]) == "null" {
		return nil
	}
	if err := o.headers.read(row[p.headersColumn]); err != nil {
		return fmt.Errorf("headers column: %w", err)
	}
	for i, name := range o.headers.names {
		if value := o.headers.values[i]; value != nil {
			record.Headers = append(record.Headers, Header{name, value})
		}
	}
	return nil
}

func (o *Outbox) tablePlan(table *Table) *plan {
	if p := o.tablePlans[table]; p != nil {
		return p
	}
	rule := o.tables[TableName{table.Schema, table.Name}]
	if rule == nil { // a dead letter of a table that has left the config
		rule = o.messageRule
	}
	names := make([]string, len(table.Columns))
	var bytea []int
	for i, column := range table.Columns {
		names[i] = column.Name
		if column.Type.OID == pgtype.ByteaOID {
			bytea = append(bytea, i)
		}
	}
	p := rule.bind(names, false)
	p.bytea = bytea
	if p.err != nil {
		p.err = fmt.Errorf("table %s: %w", table, p.err)
	}
	remember(o.tablePlans, table, p)
	return p
}

func (o *Outbox) messagePlan() *plan {
	for _, name := range o.content.names {
		o.buffer = append(binary.AppendUvarint(o.buffer, uint64(len(name))), name...)
	}
	layout := o.buffer
	o.buffer = o.buffer[:0]
	if p := o.messagePlans[string(layout)]; p != nil {
		return p
	}
	names := make([]string, len(o.content.names))
	for i, name := range o.content.names {
		names[i] = string(name)
	}
	p := o.messageRule.bind(names, true)
	const maxLayoutBytes = 4096
	if len(layout) <= maxLayoutBytes {
		remember(o.messagePlans, string(layout), p)
	}
	return p
}

func remember[K comparable](plans map[K]*plan, key K, p *plan) {
	if len(plans) >= maxPlans {
		clear(plans)
	}
	plans[key] = p
}
