package debezium

import (
	"path"
	"strings"
)

// support says what the relay makes of a property.
type support string

const (
	honoured support = "honoured"
	noEffect support = "no effect"
	refused  support = "refused"
)

// group is properties that are treated alike. The table in the docs is written from these.
type group struct {
	support support
	// names are separated by spaces, and * stands for any text. A refused name=value is accepted with that value.
	names string
	note  string
}

// section is the properties below one prefix. The first group that has a name decides.
type section []group

// find returns the group of a property, and the value with which it is harmless although refused.
func (s section) find(property string) (found *group, harmless string) {
	for i := range s {
		for entry := range strings.FieldsSeq(s[i].names) {
			pattern, harmless, _ := strings.Cut(entry, "=")
			if matches, _ := path.Match(pattern, property); matches {
				return &s[i], harmless
			}
		}
	}
	return nil, ""
}

func (s section) names() (names []string) {
	for _, g := range s {
		for entry := range strings.FieldsSeq(g.names) {
			name, _, _ := strings.Cut(entry, "=")
			names = append(names, name)
		}
	}
	return names
}

var connectorSection = section{
	{honoured, "name connector.class topic.prefix topic.delimiter extended.headers.enabled", ""},
	{honoured, "database.hostname database.port database.user database.password database.dbname database.sslmode " +
		"database.sslrootcert database.sslcert database.sslkey database.sslpassword", "the key must be PEM"},
	{honoured, "plugin.name slot.name slot.failover publication.name publication.autocreate.mode publish.via.partition.root", "the plugin must be `pgoutput`"},
	{honoured, "table.include.list table.exclude.list schema.include.list schema.exclude.list column.include.list column.exclude.list " +
		"message.prefix.include.list message.prefix.exclude.list skipped.operations", ""},
	{honoured, "database.server.name table.whitelist table.blacklist schema.whitelist schema.blacklist",
		"only in a config of Debezium 1, which has no `topic.prefix`"},
	{honoured, "snapshot.mode snapshot.mode.configuration.based.snapshot.data snapshot.mode.configuration.based.start.stream " +
		"snapshot.select.statement.overrides snapshot.select.statement.overrides.*",
		"except the mode `custom`; an override may add `WHERE` and `ORDER BY` to `SELECT *`"},
	{honoured, "snapshot.include.collection.list", "it must be the same as `table.include.list`"},
	{honoured, "heartbeat.interval.ms heartbeat.action.query topic.heartbeat.prefix topic.heartbeat.name", ""},
	{honoured, "decimal.handling.mode binary.handling.mode time.precision.mode schema.name.adjustment.mode field.name.adjustment.mode " +
		"unavailable.value.placeholder",
		"except the time mode `structured`"},
	{honoured, "transforms transforms.* predicates predicates.* key.converter key.converter.* value.converter value.converter.* " +
		"header.converter header.converter.* producer.override.*", "see the tables below"},
	{honoured, "topic.creation.* exactly.once.support", ""},

	{noEffect, "tombstones.on.delete skip.messages.without.change", "the router drops those records anyway"},
	{noEffect, "errors.* event.processing.failure.handling.mode event.converting.failure.handling.mode",
		"the relay retries for ever, and makes a dead letter of what cannot be published"},
	{noEffect, "include.unknown.datatypes hstore.handling.mode interval.handling.mode money.fraction.digits",
		"an event that needs such a value becomes a dead letter"},
	{noEffect, "slot.drop.on.stop lsn.flush.mode flush.lsn.source offset.mismatch.strategy offsets.storage.topic",
		"the relay keeps its slot, and confirms what Kafka has acknowledged"},
	{noEffect, "replica.identity.autoset.values", "the relay alters no table, and an insert needs no replica identity"},
	{noEffect, "tasks.max tasks.max.enforce connector.plugin.version config.action.reload transaction.boundary transaction.boundary.interval.ms " +
		"admin.override.* consumer.override.* max.batch.size max.queue.size max.queue.size.in.bytes poll.interval.ms query.fetch.size " +
		"slot.max.retries slot.retry.delay.ms status.update.interval.ms lsn.flush.timeout.* xmin.fetch.interval.ms streaming.delay.ms " +
		"retriable.restart.connector.wait.ms connection.validation.timeout.ms executor.shutdown.timeout.ms schema.refresh.mode " +
		"database.query.timeout.ms database.tcpKeepAlive topic.cache.size memory.management.* guardrail.* internal.*", "tuning of Kafka Connect and Debezium"},
	{noEffect, "snapshot.delay.ms snapshot.fetch.size snapshot.max.threads* legacy.snapshot.max.threads snapshot.lock* snapshot.isolation.mode " +
		"snapshot.tables.order.by.row.count snapshot.mode.configuration.based.* snapshot.mode.custom.name snapshot.query.mode.custom.name " +
		"incremental.snapshot.*", "tuning of snapshots"},
	{noEffect, "custom.metric.tags custom.sanitize.pattern statistics.metrics.enabled openlineage.* notification.sink.topic.name notification.http.* " +
		"signal.poll.interval.ms signal.emit.* signal.kafka.* signal.consumer.*", "monitoring, or part of something that is refused"},
	{noEffect, "heartbeat.topics.prefix topic.transaction include.schema.changes include.schema.comments table.ignore.builtin " +
		"database.include.list database.exclude.list", "they change no outbox record in Debezium either"},

	{refused, "converters post.processors topic.naming.strategy=io.debezium.schema.SchemaTopicNamingStrategy " +
		"sourceinfo.struct.maker=io.debezium.connector.postgresql.PostgresSourceInfoStructMaker " +
		"transaction.metadata.factory=io.debezium.pipeline.txmetadata.DefaultTransactionMetadataFactory snapshot.query.mode=select_all",
		"the relay runs no Java classes"},
	{refused, "provide.transaction.metadata=false notification.enabled.channels", "the relay writes no transaction or notification records"},
	{refused, "signal.data.collection signal.enabled.channels=source", "the relay takes no signals; see `cdc-relay backfill`"},
	{refused, "column.mask.* column.truncate.* column.propagate.source.type datatype.propagate.source.type message.key.columns",
		"the relay does not rewrite columns, their schemas or a row's key"},
	{refused, "database.initial.statements database.sslfactory database.ssl=false database.options driver.* slot.stream.params",
		"the relay has no JDBC driver; remove it, and give connection parameters with `--postgres`"},
}

var transformSection = section{
	{honoured, "type predicate negate", "`EventRouter`, `DecodeLogicalDecodingMessageContent`, `RegexRouter`, `InsertHeader` or Kafka's `Filter`"},
	{honoured, "table.field.event.id table.field.event.key table.field.event.payload table.field.event.timestamp table.field.event.schema.version " +
		"table.fields.additional.placement table.field.additional.missing table.fields.additional.error.on.missing table.op.invalid.behavior " +
		"table.expand.json.payload table.json.payload.null.behavior table.json.payload.empty.array.behavior field.name.adjustment.mode " +
		"route.by.field route.topic.regex route.topic.replacement route.tombstone.on.empty.payload", "`EventRouter`"},
	{honoured, "fields.null.include regex replacement header value.literal", "the other transforms"},
	{noEffect, "table.field.event.type plugin.version", "Debezium does not read the type column either"},
	{noEffect, "tracing.*", "as in Debezium without OpenTelemetry; place the column in a header to pass a trace on"},
}

var predicateSection = section{
	{honoured, "type pattern name", "`TopicNameMatches`, `HasHeaderKey` or `RecordIsTombstone`"},
	{noEffect, "plugin.version", ""},
}

var converterSection = section{
	{honoured, "schemas.enable decimal.format replace.null.with.default converter.encoding delegate.converter.type delegate.converter.type.*", "the encoding must be UTF-8"},
	{noEffect, "schemas.cache.size schema.content converter.type plugin.version", ""},
}

var producerSection = section{
	{honoured, "bootstrap.servers compression.type transaction.timeout.ms", ""},
	{honoured, "security.protocol ssl.truststore.location ssl.truststore.password ssl.truststore.certificates ssl.keystore.location ssl.keystore.type " +
		"ssl.keystore.password ssl.keystore.certificate.chain ssl.keystore.key ssl.key.password ssl.endpoint.identification.algorithm", "JKS, PKCS12 or PEM"},
	{honoured, "sasl.mechanism sasl.jaas.config sasl.login.callback.handler.class sasl.oauthbearer.token.endpoint.url sasl.oauthbearer.scope " +
		"sasl.oauthbearer.client.credentials.*", "PLAIN, SCRAM, or OAUTHBEARER with client credentials"},
	{refused, "partitioner.class=org.apache.kafka.clients.producer.internals.DefaultPartitioner " +
		"interceptor.classes sasl.client.callback.handler.class sasl.login.class ssl.engine.factory.class security.providers " +
		"key.serializer=org.apache.kafka.common.serialization.ByteArraySerializer " +
		"value.serializer=org.apache.kafka.common.serialization.ByteArraySerializer", "the relay runs no Java classes"},
	{noEffect, "acks enable.idempotence retries max.in.flight.requests.per.connection transactional.id transaction.two.phase.commit.enable partitioner.*",
		"the relay always waits for all replicas, keeps order and partitions by key"},
	{noEffect, "ssl.* sasl.*", "the relay uses Go's TLS versions and ciphers, and renews its own tokens"},
	{noEffect, "batch.size linger.ms buffer.memory max.request.size max.block.ms compression.*.level *.timeout.ms *.backoff.* *.buffer.bytes " +
		"client.* connections.* socket.* metadata.* metric* enable.metrics.push config.providers*", "tuning of Java's producer"},
}
