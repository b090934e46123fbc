package debezium

import (
	"slices"
	"strings"

	"cdc-relay/router/connect"
)

var nameModes = []string{"none", "avro", "avro_unicode"}

func translatePipeline(connector, worker scope) connect.Pipeline {
	p := connect.Pipeline{
		Database:       connector.text("database.dbname", ""),
		Delimiter:      connector.text("topic.delimiter", ""),
		Columns:        selection(connector, "column.include.list", "column.exclude.list"),
		Prefixes:       selection(connector, "message.prefix.include.list", "message.prefix.exclude.list"),
		Schemas:        selection(connector, "schema.include.list", "schema.exclude.list"),
		Tables:         selection(connector, "table.include.list", "table.exclude.list"),
		Decimals:       connector.option("decimal.handling.mode", "precise", "string", "double"),
		Binary:         connector.option("binary.handling.mode", "bytes", "base64", "base64-url-safe", "hex"),
		Times:          connector.option("time.precision.mode", "adaptive", "adaptive_time_microseconds", "microseconds", "nanoseconds", "isostring", "connect"),
		SchemaNames:    connector.option("schema.name.adjustment.mode", nameModes...),
		ColumnNames:    connector.option("field.name.adjustment.mode", nameModes...),
		Unavailable:    connector.text("unavailable.value.placeholder", ""),
		Key:            chooseConverter(connector, worker, "key.converter"),
		Value:          chooseConverter(connector, worker, "value.converter"),
		Header:         chooseConverter(connector, worker, "header.converter"),
		ContextHeaders: connector.flag("extended.headers.enabled", true),
	}
	if connector.has("topic.prefix") || !connector.has("database.server.name") {
		p.Server = connector.required("topic.prefix")
	} else { // only Debezium 1 runs such a config
		p.Server, p.ContextHeaders = connector.required("database.server.name"), false
		if old := selection(connector, "table.whitelist", "table.blacklist"); p.Tables.Include == nil && p.Tables.Exclude == nil {
			p.Tables = old
		}
		if old := selection(connector, "schema.whitelist", "schema.blacklist"); p.Schemas.Include == nil && p.Schemas.Exclude == nil {
			p.Schemas = old
		}
	}
	for _, code := range connector.list("skipped.operations") {
		operation, known := map[string]string{"c": "insert", "u": "update", "d": "delete", "t": "", "none": ""}[strings.ToLower(code)]
		if !known {
			connector.refuse("skipped.operations", "%q is none of c, u, d, t and none", code)
		} else if operation != "" {
			p.Skip = append(p.Skip, operation)
		}
	}

	conditions := map[string]connect.Condition{}
	for _, alias := range connector.list("predicates") {
		conditions[alias] = translatePredicate(connector.below("predicates." + alias + "."))
	}
	for _, alias := range connector.list("transforms") {
		p.Steps = append(p.Steps, translateTransform(connector.below("transforms."+alias+"."), conditions))
	}
	if !slices.ContainsFunc(p.Steps, func(step connect.Step) bool { return step.Outbox != nil }) {
		connector.refuse("transforms", "has no io.debezium.transforms.outbox.EventRouter, and the relay publishes no plain change events")
	}
	if p.Tables.Include == nil {
		connector.warn("table.include.list", "is not set, so a row of any published table that is no outbox becomes a dead letter")
	}
	return p
}

func selection(s scope, include, exclude string) connect.Selection {
	chosen := connect.Selection{Include: patterns(s, include), Exclude: patterns(s, exclude)}
	if chosen.Include != nil && chosen.Exclude != nil {
		s.refuse(exclude, "cannot be combined with %s", include)
	}
	return chosen
}

func patterns(s scope, name string) []string {
	list := s.list(name)
	for _, pattern := range list {
		checked(s, name, pattern)
	}
	return list
}

// checked refuses a pattern that cannot be run, by the name of its property.
func checked(s scope, name, pattern string) string {
	if _, err := connect.WholeMatch(pattern); err != nil {
		s.refuse(name, "%v", err)
	}
	return pattern
}

func translatePredicate(predicate scope) (condition connect.Condition) {
	const kafka = "org.apache.kafka.connect.transforms.predicates."
	switch class := predicate.required("type"); {
	case isClass(class, kafka+"TopicNameMatches", ""):
		condition.Topic = checked(predicate, "pattern", predicate.required("pattern"))
	case isClass(class, kafka+"HasHeaderKey", ""):
		condition.HasHeader = predicate.required("name")
	case isClass(class, kafka+"RecordIsTombstone", ""):
		condition.Tombstone = true
	case class != "":
		predicate.refuse("type", "%s is not supported; only TopicNameMatches, HasHeaderKey and RecordIsTombstone are", class)
	}
	predicate.judge(predicateSection)
	return condition
}

func translateTransform(transform scope, conditions map[string]connect.Condition) (step connect.Step) {
	if alias := transform.text("predicate", ""); alias != "" {
		condition, declared := conditions[alias]
		if !declared {
			transform.refuse("predicate", "%q is not listed in predicates", alias)
		}
		condition.Not, step.When = transform.flag("negate", false), &condition
	}
	const kafka = "org.apache.kafka.connect.transforms."
	switch class := transform.required("type"); {
	case isClass(class, "io.debezium.transforms.outbox.EventRouter", ""):
		step.Outbox = translateOutbox(transform)
	case isClass(class, "io.debezium.connector.postgresql.transforms.DecodeLogicalDecodingMessageContent", ""):
		step.DecodeMessage = &connect.DecodeMessage{KeepNulls: transform.flag("fields.null.include", false)}
	case isClass(class, kafka+"RegexRouter", ""):
		step.RenameTopic = &connect.Rename{
			Pattern: checked(transform, "regex", transform.required("regex")), Replacement: transform.required("replacement"),
		}
	case isClass(class, kafka+"InsertHeader", ""):
		step.AddHeader = &connect.AddHeader{Name: transform.required("header"), Value: transform.text("value.literal", "")}
	case isClass(class, kafka+"Filter", ""):
		step.Drop = true
	case class != "":
		transform.refuse("type", "%s is not supported; only EventRouter, DecodeLogicalDecodingMessageContent, "+
			"and Kafka's RegexRouter, InsertHeader and Filter are", class)
	}
	transform.judge(transformSection)
	return step
}

func translateOutbox(transform scope) *connect.Outbox {
	columns := transform.below("table.field.event.")
	outbox := &connect.Outbox{
		IDColumn:        columns.text("id", "id"),
		KeyColumn:       columns.text("key", "aggregateid"),
		PayloadColumn:   columns.text("payload", "payload"),
		TimestampColumn: columns.text("timestamp", ""),
		VersionColumn:   columns.text("schema.version", ""),
		RouteColumn:     transform.text("route.by.field", "aggregatetype"),
		Topic: connect.Rename{
			Pattern:     checked(transform, "route.topic.regex", transform.text("route.topic.regex", "(?<routedByValue>.*)")),
			Replacement: transform.text("route.topic.replacement", "outbox.event.${routedByValue}"),
		},
		EmptyIsDelete: transform.flag("route.tombstone.on.empty.payload", false),
		ParkUpdates:   transform.choice("table.op.invalid.behavior", "warn", "error", "fatal") == "fatal",
		SkipMissing: transform.choice("table.field.additional.missing", "error", "ignore") == "ignore" ||
			!transform.flag("table.fields.additional.error.on.missing", true),
	}
	const placement = "table.fields.additional.placement"
	for _, entry := range transform.list(placement) {
		parts := append(strings.Split(entry, ":"), "", "")
		place := connect.Placement{
			Column: strings.TrimSpace(parts[0]), In: strings.ToLower(strings.TrimSpace(parts[1])), As: strings.TrimSpace(parts[2]),
		}
		if len(parts) > 5 || !slices.Contains([]string{connect.InHeader, connect.InEnvelope, connect.InPartition}, place.In) {
			transform.refuse(placement, "%q is not column:header, column:envelope or column:partition, with an optional :alias", entry)
		}
		outbox.Place = append(outbox.Place, place)
	}
	if transform.flag("table.expand.json.payload", false) {
		outbox.Expand = &connect.Expansion{
			KeepNulls:       transform.choice("table.json.payload.null.behavior", "ignore", "optional_bytes") != "ignore",
			KeepEmptyArrays: transform.choice("table.json.payload.empty.array.behavior", "ignore", "optional_string") != "ignore",
			MemberNames:     transform.option("field.name.adjustment.mode", nameModes...),
		}
	}
	return outbox
}

// chooseConverter takes a converter and all its options from one file, as Kafka Connect does.
func chooseConverter(connector, worker scope, name string) connect.Converter {
	for _, from := range []scope{connector, worker} {
		if from.text(name, "") != "" {
			return translateConverter(from, name)
		}
	}
	if name != "header.converter" {
		connector.refuse(name, "is named neither by the connector nor by its worker, and a guess could change records or "+
			"move keys to other partitions. Give the worker's properties with --worker, or add the property to the connector. "+
			"Debezium's image uses org.apache.kafka.connect.json.JsonConverter, with schemas")
	}
	return connect.Converter{Format: connect.FormatSimple}
}

func translateConverter(s scope, name string) (converter connect.Converter) {
	options := s.below(name + ".")
	class := s.text(name, "")
	is := func(known string) bool { return isClass(class, known, "Converter") }
	switch {
	case is("org.apache.kafka.connect.json.JsonConverter"):
		converter = connect.Converter{
			Format:          connect.FormatJSON,
			Schemas:         options.flag("schemas.enable", true),
			NumericDecimals: options.choice("decimal.format", "base64", "numeric") == "numeric",
			KeepNulls:       !options.flag("replace.null.with.default", true),
		}
	case is("org.apache.kafka.connect.storage.StringConverter"):
		converter.Format = connect.FormatString
		options.choice("converter.encoding", "utf-8", "utf8")
	case is("org.apache.kafka.connect.storage.SimpleHeaderConverter") && name == "header.converter":
		converter.Format = connect.FormatSimple
	case is("org.apache.kafka.connect.converters.ByteArrayConverter"):
		converter.Format = connect.FormatBytes
	case is("io.debezium.converters.BinaryDataConverter"), is("io.debezium.converters.ByteBufferConverter"), is("io.debezium.converters.ByteArrayConverter"):
		converter.Format = connect.FormatBytes
		if delegate := "delegate.converter.type"; options.text(delegate, "") != "" {
			otherwise := translateConverter(options, delegate)
			converter.Otherwise, converter.OtherwiseBytea = &otherwise, simpleName(class) == "ByteArrayConverter"
		}
	default:
		s.refuse(name, "%s is not supported; only JsonConverter, StringConverter, ByteArrayConverter and BinaryDataConverter are", s.asWritten(name))
	}
	options.judge(converterSection)
	return converter
}
