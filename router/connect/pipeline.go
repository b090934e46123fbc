// Package connect routes events to the bytes that Kafka Connect's transforms and converters would write
// behind Debezium's PostgreSQL connector. It does no I/O.
package connect

// Pipeline describes the transforms and converters. An empty field means its default.
//
// Patterns are Java regular expressions, and must match the whole text.
type Pipeline struct {
	// Server starts the names of topics and schemas, and names the source in headers, messages and heartbeats.
	Server   string `yaml:"server"`
	Database string `yaml:"database,omitempty"`
	// Delimiter joins the parts of the topic that a row has before it is routed. Default: a dot.
	Delimiter string `yaml:"delimiter,omitempty"`

	Schemas  Selection `yaml:"schemas,omitempty"`
	Tables   Selection `yaml:"tables,omitempty"`  // matched against schema.table
	Columns  Selection `yaml:"columns,omitempty"` // matched against schema.table.column
	Prefixes Selection `yaml:"message-prefixes,omitempty"`
	Skip     []string  `yaml:"skip,omitempty"` // insert, update, delete

	ContextHeaders bool   `yaml:"context-headers,omitempty"`
	HeartbeatTopic string `yaml:"heartbeat-topic,omitempty"` // empty: heartbeats give no records

	Decimals    string `yaml:"decimals,omitempty"`     // precise (default), string, double
	Binary      string `yaml:"binary,omitempty"`       // bytes (default), base64, base64-url-safe, hex
	Times       string `yaml:"times,omitempty"`        // adaptive (default), adaptive_time_microseconds, microseconds, nanoseconds, isostring, connect
	SchemaNames string `yaml:"schema-names,omitempty"` // none (default), avro, avro_unicode
	ColumnNames string `yaml:"column-names,omitempty"` // as SchemaNames
	// Unavailable stands for a large value that PostgreSQL did not send because an update left it alone.
	Unavailable string `yaml:"unavailable,omitempty"` // default: __debezium_unavailable_value

	Steps []Step `yaml:"steps,omitempty"`

	Key    Converter `yaml:"key"`
	Value  Converter `yaml:"value"`
	Header Converter `yaml:"header"`
}

// Selection picks names by patterns that ignore letter case. With no pattern it picks every name.
type Selection struct {
	Include []string `yaml:"include,omitempty"`
	Exclude []string `yaml:"exclude,omitempty"`
}

// Step is one transform. It has exactly one of the fields after When.
type Step struct {
	When *Condition `yaml:"when,omitempty"`

	Outbox        *Outbox        `yaml:"outbox,omitempty"`
	DecodeMessage *DecodeMessage `yaml:"decode-message,omitempty"`
	RenameTopic   *Rename        `yaml:"rename-topic,omitempty"`
	AddHeader     *AddHeader     `yaml:"add-header,omitempty"`
	Drop          bool           `yaml:"drop,omitempty"`
}

// Condition limits a step to some records. It has exactly one of the fields after Not.
type Condition struct {
	Not       bool   `yaml:"not,omitempty"`
	Topic     string `yaml:"topic,omitempty"` // a pattern
	HasHeader string `yaml:"has-header,omitempty"`
	Tombstone bool   `yaml:"tombstone,omitempty"`
}

// Outbox turns an inserted row into the event that it holds.
type Outbox struct {
	IDColumn        string `yaml:"id-column"`
	KeyColumn       string `yaml:"key-column"`
	PayloadColumn   string `yaml:"payload-column"`
	RouteColumn     string `yaml:"route-column"`
	TimestampColumn string `yaml:"timestamp-column,omitempty"`
	VersionColumn   string `yaml:"version-column,omitempty"` // gives the envelope's schema its version
	Topic           Rename `yaml:"topic"`                    // applied to the route column

	Place         []Placement `yaml:"place,omitempty"`
	SkipMissing   bool        `yaml:"skip-missing,omitempty"` // placed columns may be absent
	Expand        *Expansion  `yaml:"expand-json,omitempty"`
	EmptyIsDelete bool        `yaml:"tombstone-if-empty,omitempty"`
	ParkUpdates   bool        `yaml:"park-updates,omitempty"` // otherwise updates are skipped
}

// The places of a Placement.
const (
	InHeader    = "header"
	InEnvelope  = "envelope"
	InPartition = "partition"
)

// Placement puts a further column into the record.
type Placement struct {
	Column string `yaml:"column"`
	In     string `yaml:"in"`
	As     string `yaml:"as,omitempty"` // default: the column's name
}

// Expansion says how JSON text becomes a structured value.
type Expansion struct {
	KeepNulls       bool   `yaml:"keep-nulls,omitempty"`
	KeepEmptyArrays bool   `yaml:"keep-empty-arrays,omitempty"`
	MemberNames     string `yaml:"member-names,omitempty"` // as Pipeline.SchemaNames
}

// DecodeMessage presents the JSON content of a logical message as an inserted row.
type DecodeMessage struct {
	KeepNulls bool `yaml:"keep-nulls,omitempty"`
}

// Rename replaces a name that matches Pattern. In Replacement, $1 and ${name} stand for groups.
type Rename struct {
	Pattern     string `yaml:"pattern"`
	Replacement string `yaml:"replacement"`
}

// AddHeader appends a constant header. As in Kafka Connect, a Value that reads as a number or a time is respelled.
type AddHeader struct {
	Name  string `yaml:"name"`
	Value string `yaml:"value"`
}

// The formats of a Converter.
const (
	FormatJSON   = "json"
	FormatString = "string"
	FormatBytes  = "bytes"
	FormatSimple = "simple" // Kafka Connect's default for headers
)

// Converter says how a key, value or header becomes bytes.
type Converter struct {
	Format string `yaml:"format"`

	Schemas         bool `yaml:"schemas,omitempty"`          // json: wrap the value with its schema
	NumericDecimals bool `yaml:"numeric-decimals,omitempty"` // json: numbers in place of base64
	KeepNulls       bool `yaml:"keep-nulls,omitempty"`       // json: a null does not become its schema's default

	Otherwise      *Converter `yaml:"otherwise,omitempty"`       // bytes: converts what is not binary
	OtherwiseBytea bool       `yaml:"otherwise-bytea,omitempty"` // bytes: it converts binary values too
}
