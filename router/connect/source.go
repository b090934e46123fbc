package connect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"cdc-relay/decoder"
	"cdc-relay/router"
)

// This file builds the records that Debezium's connector would hand to its transforms.

// DebeziumVersion is the release whose output this package reproduces.
const DebeziumVersion = "3.7.1.Final"

// RunIDHeader names the context header whose value is new at each start.
const RunIDHeader = "__debezium.context.runId"

var (
	heartbeatKeySchema = named("io.debezium.connector.common.ServerNameKey")
	heartbeatSchema    = named("io.debezium.connector.common.Heartbeat")
	messageKeySchema   = named("io.debezium.connector.postgresql.MessageKey")
	messageValueSchema = named("io.debezium.connector.postgresql.MessageValue")
	messageSchema      = named("io.debezium.connector.postgresql.Message")
	sourceSchema       = named("io.debezium.connector.postgresql.Source")
	transactionSchema  = named("event.block")
	snapshotSchema     = func() *logical {
		l := named("io.debezium.data.Enum", "allowed", "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental")
		l.fallback = &datum{kind: kindString, text: falseText}
		return l
	}()

	oldKeyHeader = []byte("__debezium.oldkey")
	operations   = [...]string{inserted: "insert", updated: "update", deleted: "delete"}
)

// structBuilder fills a struct whose fields are required unless said otherwise.
type structBuilder struct {
	chain
	arena *arena
}

func (a *arena) newStruct(schema *logical) structBuilder {
	d := a.new(kindStruct)
	d.required, d.logical = true, schema
	return structBuilder{chain{parent: d}, a}
}

func (b *structBuilder) put(name string, d *datum) *datum {
	d.name, d.plainKey = b.arena.keep(append(b.arena.buffer, name...)), true
	b.add(d)
	return d
}

func (b *structBuilder) text(name, text string) *datum {
	d := b.put(name, b.arena.new(kindString))
	d.required, d.text = true, b.arena.keep(append(b.arena.buffer, text...))
	return d
}

func (b *structBuilder) long(name string, n int64) *datum {
	d := b.put(name, b.arena.new(kindInt64))
	d.required, d.text = true, b.arena.integer(n)
	return d
}

func optional(d *datum) *datum {
	d.required = false
	return d
}

func (r *pipelineRouter) startHeartbeat(w *work) {
	key, value := r.arena.newStruct(heartbeatKeySchema), r.arena.newStruct(heartbeatSchema)
	key.text("serverName", r.Server)
	value.long("ts_ms", w.timestamp.UnixMilli())
	w.stage, w.topic, w.partition, w.key, w.value = finished, []byte(r.HeartbeatTopic), 0, key.parent, value.parent
}

// describeMessage gives a message that no step decoded the key and value of Debezium's message topic.
func (r *pipelineRouter) describeMessage(w *work) {
	a, event := &r.arena, w.event
	prefix := a.new(kindString)
	prefix.text = event.Change.Prefix
	key := a.newStruct(messageKeySchema)
	key.put("prefix", a.copy(prefix))

	message := a.newStruct(messageSchema)
	message.put("prefix", prefix)
	r.binary(a, message.put("content", a.new(kindBytes)), event.Change.Content)

	transaction := a.newStruct(transactionSchema)
	transaction.text("id", "")
	transaction.long("total_order", 0)
	transaction.long("data_collection_order", 0)
	optional(transaction.parent).null = true

	value := a.newStruct(messageValueSchema)
	value.text("op", "m")
	optional(value.long("ts_ms", w.timestamp.UnixMilli()))
	value.put("source", r.describeSource(event, w.timestamp))
	value.put("transaction", transaction.parent)
	value.put("message", message.parent)
	w.key, w.value = key.parent, value.parent
}

func (r *pipelineRouter) describeSource(event *router.Event, now time.Time) *datum {
	at, previous := event.CommitTime, "null"
	if !event.Change.Transactional {
		at = now
	}
	if event.PreviousCommitLSN != 0 {
		previous = fmt.Sprintf(`"%d"`, uint64(event.PreviousCommitLSN))
	}
	source := r.arena.newStruct(sourceSchema)
	source.text("version", DebeziumVersion)
	source.text("connector", "postgresql")
	source.text("name", r.Server)
	source.long("ts_ms", at.UnixMilli())
	snapshot := optional(source.text("snapshot", ""))
	snapshot.null, snapshot.logical = true, snapshotSchema
	source.text("db", r.Database)
	optional(source.text("sequence", fmt.Sprintf(`[%s,"%d"]`, previous, uint64(event.Change.EndLSN))))
	optional(source.long("ts_us", at.UnixMicro()))
	optional(source.long("ts_ns", at.UnixNano()))
	source.text("schema", "")
	source.text("table", "")
	optional(source.long("txId", int64(event.Xid))).null = !event.Change.Transactional
	optional(source.long("lsn", int64(event.Change.EndLSN)))
	optional(source.long("xmin", 0)).null = true
	optional(source.text("origin", "")).null = true
	optional(source.long("origin_lsn", 0)).null = true
	return source.parent
}

// startRow reports whether the change gives a record.
func (r *pipelineRouter) startRow(w *work) (bool, error) {
	change := &w.event.Change
	plan := r.planFor(w.event.Table)
	w.topic, w.row = plan.topic, row{plan: plan, tuple: change.New}
	switch {
	case change.Kind == decoder.Delete:
		w.stage = deleted
	case len(change.New) != len(plan.columns):
		return false, errors.New("the row does not have its table's number of columns")
	case change.Kind == decoder.Update:
		// Debezium sends a change of the primary key as a delete and an insert.
		oldKey, err := plan.oldKey(&r.arena, change)
		if err != nil {
			return false, err
		}
		if w.stage = updated; oldKey != nil {
			w.stage, w.headers = inserted, append(w.headers, header{name: oldKeyHeader, value: oldKey})
			w.row.tuple = plan.complete(change, cmp.Or(r.Unavailable, "__debezium_unavailable_value"))
		}
	default:
		w.stage = inserted
	}
	w.headers = append(w.headers, r.context...)
	isSnapshot := w.event.Xid == 0
	return isSnapshot || !slices.Contains(r.Skip, operations[w.stage]), nil
}
