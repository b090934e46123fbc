package connect

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

var idHeader, payloadField = []byte("id"), []byte("payload")

// outbox is the compiled form of Outbox.
type outbox struct {
	Outbox
	arena                                       *arena
	id, key, payload, route, timestamp, version columnRef
	placed                                      []placed
	enveloped                                   bool
	topics                                      *memo[[]byte]
	expander                                    *expander
	// envelopes holds the envelope's schemas by version or payload schema, unless no converter writes them.
	envelopes map[uint64]*logical
}

type placed struct {
	columnRef
	in    string
	alias []byte
}

func (r *pipelineRouter) newOutbox(options Outbox) (func(w *work), error) {
	o := &outbox{
		Outbox: options, arena: &r.arena,
		id: r.ref(options.IDColumn), key: r.ref(options.KeyColumn), payload: r.ref(options.PayloadColumn),
		route: r.ref(options.RouteColumn), timestamp: r.ref(options.TimestampColumn), version: r.ref(options.VersionColumn),
	}
	var err error
	o.topics, err = newRenamer(options.Topic)
	problems := []error{err}
	if slices.Contains([]string{o.IDColumn, o.KeyColumn, o.PayloadColumn, o.RouteColumn}, "") {
		problems = append(problems, errors.New("the id, key, payload and route columns must all be named"))
	}
	fields := []string{string(payloadField)}
	for _, p := range options.Place {
		alias := cmp.Or(p.As, p.Column)
		problems = append(problems, oneOf("the place of "+p.Column, p.In, InHeader, InEnvelope, InPartition))
		o.placed = append(o.placed, placed{r.ref(p.Column), p.In, []byte(alias)})
		if p.In == InEnvelope {
			if slices.Contains(fields, alias) {
				problems = append(problems, fmt.Errorf("the envelope has two fields named %s", alias))
			}
			o.enveloped, fields = true, append(fields, alias)
		}
	}
	if options.Expand != nil {
		o.expander = newExpander(&r.arena, *options.Expand)
		problems = append(problems, checkNameMode("member-names", options.Expand.MemberNames))
	}
	if r.Value.wantsSchemas() {
		o.envelopes = map[uint64]*logical{}
	}
	return o.apply, errors.Join(problems...)
}

func (o *outbox) apply(w *work) {
	switch {
	case w.stage == finished && (w.value == nil || w.value.null), w.stage == deleted, w.stage == updated && !o.ParkUpdates:
		w.stage = dropped
	case w.stage == updated:
		w.fail(errors.New("an outbox row was updated, which the config treats as fatal"))
		o.routeRow(w)
	case w.stage == inserted:
		o.routeRow(w)
	}
}

// get returns nil after a failure.
func (o *outbox) get(w *work, ref columnRef) *datum {
	d, err := w.row.get(o.arena, ref)
	if err != nil {
		w.fail(err)
	}
	return d
}

func (o *outbox) routeRow(w *work) {
	w.stage, w.topic = finished, nil
	w.id, w.key = o.get(w, o.id), o.get(w, o.key)
	w.headers = append(w.headers, header{name: idHeader, value: w.id})
	route := o.routeValue(w)
	if route != nil {
		w.topic = o.topics.get(route)
	}
	if o.TimestampColumn != "" {
		o.setTimestamp(w)
	}
	payload := o.get(w, o.payload)
	if payload == nil {
		w.value = o.arena.new(kindString) // not a tombstone, which a later step might drop
		return
	}
	isEmpty := payload.null || payload.kind == kindString && isBlank(payload.text)
	if o.expander != nil && payload.kind == kindString && !isEmpty {
		payload = o.expand(w, payload)
	}
	w.value = payload
	var envelope chain
	if o.enveloped {
		envelope.parent, payload.name, payload.plainKey = o.arena.new(kindStruct), payloadField, true
		envelope.add(payload)
		envelope.parent.required, w.value = true, envelope.parent
		if o.envelopes != nil {
			w.value.logical = o.envelopeSchema(w, payload, route)
		}
	}
	for i := range o.placed {
		if p := &o.placed[i]; !o.SkipMissing || w.row.has(p.columnRef) {
			o.place(w, p, &envelope)
		}
	}
	if isEmpty && o.EmptyIsDelete {
		w.value = nil
	}
}

func (o *outbox) routeValue(w *work) []byte {
	switch route := o.get(w, o.route); {
	case route == nil:
	case w.row.isNull(o.route):
		w.fail(fmt.Errorf("%s is NULL, so the event has no topic", o.route.name))
	case route.kind != kindString && !route.kind.isInteger():
		w.fail(fmt.Errorf("%s is of type %s, which cannot name a topic", o.route.name, kindNames[route.kind]))
	default:
		return route.text
	}
	return nil
}

// expand leaves a payload as it is unless a struct can hold it.
func (o *outbox) expand(w *work, payload *datum) *datum {
	expanded, err := o.expander.expand(payload.text)
	if err == nil {
		expanded.text = o.payload.name
		return expanded
	}
	if errors.Is(err, errTooManyValues) {
		w.fail(fmt.Errorf("expand the payload: %w", err))
	}
	return payload
}

func (o *outbox) place(w *work, p *placed, envelope *chain) {
	switch d := o.get(w, p.columnRef); {
	case d == nil:
	case p.in == InHeader:
		w.headers = append(w.headers, header{name: p.alias, value: d})
	case p.in == InEnvelope:
		d.name, d.plainKey = p.alias, false
		envelope.add(d)
	case w.row.isNull(p.columnRef):
		w.partition = -1
	default:
		partition, err := strconv.ParseInt(string(d.text), 10, 32)
		if err != nil || partition < 0 || !d.kind.isInteger() {
			w.fail(fmt.Errorf("%s is not the number of a partition", p.name))
			return
		}
		w.partition = int32(partition)
	}
}

func (o *outbox) setTimestamp(w *work) {
	if o.get(w, o.timestamp) == nil || w.row.isNull(o.timestamp) {
		return
	}
	if plan := w.row.plan; plan != nil {
		i := plan.slots[o.timestamp.slot]
		if oid := plan.table.Columns[i].Type.OID; oid == pgtype.TimestampOID || oid == pgtype.TimestamptzOID {
			at, err := parseTime(w.row.tuple[i])
			const none = -1 // Kafka's mark for a missing timestamp
			switch millis := at.UnixMicro() / 1000; {
			case err != nil || millis < none:
				w.fail(fmt.Errorf("%s is infinite or before 1970, so it cannot be a Kafka timestamp", o.timestamp.name))
			case millis != none:
				w.timestamp = time.UnixMilli(millis).UTC()
			}
			return
		}
	}
	w.fail(fmt.Errorf("%s is not a timestamp column", o.timestamp.name))
}

// envelopeSchema names the envelope's schema. Debezium caches it without regard to the route value in its name,
// so the first route value stays until a restart.
func (o *outbox) envelopeSchema(w *work, payload *datum, route []byte) *logical {
	const mostSchemas = 10_000
	var version, identity []byte
	if o.VersionColumn == "" {
		described := schemaWriter{converter: bareJSON, out: o.arena.buffer, limit: len(o.arena.buffer) + maxSchemaSize}
		described.schema(payload)
		identity = o.arena.keep(described.out)
	} else if d := o.get(w, o.version); d != nil && !w.row.isNull(o.version) {
		if identity, version = d.text, d.text; !d.kind.isInteger() {
			w.fail(fmt.Errorf("%s is not an integer, so it cannot be a schema version", o.version.name))
		}
	}
	hash := maphash.Bytes(nameSeed, identity)
	if known := o.envelopes[hash]; known != nil || w.problem != nil {
		return known
	}
	name := route
	if w.row.plan != nil {
		name = slices.Concat(w.row.plan.schemaName, route, []byte(".Value"))
	}
	schema := &logical{attributes: appendJSONString([]byte(`,"name":`), name)}
	if version != nil {
		schema.attributes = append(append(schema.attributes, `,"version":`...), version...)
	}
	if len(o.envelopes) == mostSchemas {
		clear(o.envelopes)
	}
	if len(name) <= 1024 {
		o.envelopes[hash] = schema
	}
	return schema
}
