package connect

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cdc-relay/decoder"
	"cdc-relay/router"
)

// ErrPlainChange is for a row that is neither routed nor dropped. Debezium would publish it in its envelope.
var ErrPlainChange = errors.New("plain change events are not supported")

// stage says what a record is on its way through the steps.
type stage uint8

const (
	dropped  stage = iota
	inserted       // work.row holds it
	updated
	deleted
	message  // not decoded
	finished // it has a key and a value
)

// work is a record on its way through the steps.
type work struct {
	event      *router.Event
	stage      stage
	row        row
	id         *datum
	topic      []byte
	partition  int32
	key, value *datum // nil is a null without a schema
	headers    []header
	timestamp  time.Time
	// problem is the first reason why the record cannot be published. The remaining steps still run,
	// so that its dead letter has the final topic.
	problem error
}

func (w *work) fail(err error) {
	if w.problem == nil {
		w.problem = err
	}
}

type header struct {
	name      []byte
	value     *datum
	constant  bool
	converted []byte // of a constant
}

type pipelineRouter struct {
	Pipeline
	schemas, tables, columns selector
	prefixes                 memo[bool]
	steps                    []step
	context                  []header
	messageTopic             []byte
	refs                     [][]byte // the names of the columns that steps read, by slot

	plans    map[*router.Table]*tablePlan
	lastPlan *tablePlan
	arena    arena
	work     work
}

// New compiles the pipeline. Its error lists every mistake.
func New(p Pipeline) (router.Router, error) {
	r := &pipelineRouter{Pipeline: p, plans: map[*router.Table]*tablePlan{}, messageTopic: []byte(p.Server + ".message")}
	problems := []error{
		oneOf("decimals", p.Decimals, "", "precise", "string", "double"),
		oneOf("binary", p.Binary, "", "bytes", "base64", "base64-url-safe", "hex"),
		oneOf("times", p.Times, "", "adaptive", "adaptive_time_microseconds", "microseconds", "nanoseconds", "isostring", "connect"),
		checkNameMode("schema-names", p.SchemaNames),
		checkNameMode("column-names", p.ColumnNames),
		within("key", p.Key.validate()), within("value", p.Value.validate()), within("header", p.Header.validate()),
	}
	if p.Server == "" {
		problems = append(problems, errors.New("server is missing"))
	}
	for _, operation := range p.Skip {
		problems = append(problems, oneOf("skip", operation, "insert", "update", "delete"))
	}
	compile := func(name string, selection Selection) selector {
		compiled, err := newSelector(selection)
		problems = append(problems, within(name, err))
		return compiled
	}
	r.schemas, r.tables, r.columns = compile("schemas", p.Schemas), compile("tables", p.Tables), compile("columns", p.Columns)
	r.prefixes.compute = compile("message-prefixes", p.Prefixes).picks
	for i, described := range p.Steps {
		compiled, err := r.newStep(described)
		r.steps, problems = append(r.steps, compiled), append(problems, within(fmt.Sprintf("step %d", i+1), err))
	}
	if p.ContextHeaders {
		for _, pair := range [][2]string{
			{"__debezium.context.connectorLogicalName", p.Server},
			{"__debezium.context.taskId", "0"},
			{"__debezium.context.connectorName", "postgresql"},
			{RunIDHeader, newRunID()},
		} {
			h, err := r.constantHeader(pair[0], &datum{kind: kindString, required: true, text: []byte(pair[1])})
			r.context, problems = append(r.context, h), append(problems, err)
		}
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return r, nil
}

func oneOf(setting, value string, allowed ...string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%s is %q, but must be one of %s", setting, value, strings.TrimPrefix(strings.Join(allowed, ", "), ", "))
}

func checkNameMode(setting, mode string) error {
	return oneOf(setting, mode, "", "none", "avro", "avro_unicode")
}

func within(place string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", place, err)
}

// newRunID returns a UUID of version 7.
func newRunID() string {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], uint64(time.Now().UnixMilli())<<16)
	_, _ = rand.Read(id[6:]) // never fails
	id[6], id[8] = 0x70|id[6]&0x0F, 0x80|id[8]&0x3F
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

func (r *pipelineRouter) constantHeader(name string, value *datum) (header, error) {
	converted, err := r.Header.convert(new(arena), value)
	return header{name: []byte(name), constant: true, converted: converted}, err
}

// Captures implements router.Router.
func (r *pipelineRouter) Captures(schema, table string) bool {
	return schema != "pg_catalog" && schema != "information_schema" &&
		r.schemas.picks([]byte(schema)) && r.tables.picks([]byte(schema+"."+table))
}

// Accepts implements router.Router.
func (r *pipelineRouter) Accepts(prefix []byte) bool { return r.prefixes.get(prefix) }

// Route implements router.Router.
func (r *pipelineRouter) Route(event *router.Event, record *router.Record) (bool, error) {
	r.arena.reset()
	w := &r.work
	*w = work{event: event, partition: router.AnyPartition, headers: w.headers[:0], timestamp: time.Now()}
	switch {
	case event.IsHeartbeat():
		if r.HeartbeatTopic != "" {
			r.startHeartbeat(w)
		}
	case event.Change.Kind == decoder.Logical:
		w.stage, w.topic = message, r.messageTopic
	case event.Table != nil:
		if wanted, err := r.startRow(w); !wanted {
			return false, err
		}
	}
	for i := 0; i < len(r.steps) && w.stage != dropped; i++ {
		if s := &r.steps[i]; s.when == nil || s.when(w) {
			s.apply(w)
		}
	}
	switch w.stage {
	case dropped:
		return false, w.problem
	case message:
		r.describeMessage(w)
	case inserted, updated, deleted:
		return false, fmt.Errorf("no outbox router applies to %s, and %w. Leave the table out of table.include.list, or drop its records with a Filter",
			w.topic, ErrPlainChange)
	}
	r.convert(w, record)
	return w.problem == nil, w.problem
}

func (r *pipelineRouter) convert(w *work, record *router.Record) {
	convert := func(c *Converter, part string, d *datum) []byte {
		converted, err := c.convert(&r.arena, d)
		if err != nil {
			w.fail(fmt.Errorf("convert the %s: %w", part, err))
		}
		return converted
	}
	if w.id != nil && w.id.kind != kindStruct && w.id.kind != kindArray && w.id.kind != kindBytes {
		record.ID = w.id.text
	}
	record.Topic, record.Partition, record.Timestamp = w.topic, w.partition, w.timestamp
	record.Key = convert(&r.Key, "key", w.key)
	if w.problem != nil {
		return
	}
	record.Value = convert(&r.Value, "value", w.value)
	for i := range w.headers {
		h := &w.headers[i]
		if !h.constant {
			h.converted = convert(&r.Header, "headers", h.value)
		}
		record.Headers = append(record.Headers, router.Header{Key: h.name, Value: h.converted})
	}
}

// ref registers a column that a step reads.
func (r *pipelineRouter) ref(name string) columnRef {
	slot := slices.IndexFunc(r.refs, func(known []byte) bool { return bytes.Equal(known, []byte(name)) })
	if slot < 0 {
		slot, r.refs = len(r.refs), append(r.refs, []byte(name))
	}
	return columnRef{name: r.refs[slot], slot: slot}
}
