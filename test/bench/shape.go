package main

import "time"

const (
	stringConverter = "org.apache.kafka.connect.storage.StringConverter"
	jsonConverter   = "org.apache.kafka.connect.json.JsonConverter"
	farRoundTrip    = 20 * time.Millisecond
)

// load is what a backlog holds. Neighbouring shapes with equal loads share one.
type load struct {
	events         int
	payload        int // bytes
	perTransaction int
	topics         int
	hotKey         bool
	messages       bool
	binary         bool // the payload column is bytea
	backfill       bool // the rows precede the slot
	parked         int  // further events, each of its own key, that come first and cannot be published
}

// shape is a backlog and the way in which it is published.
type shape struct {
	name string
	load
	compression string
	tls, far    bool
	properties  map[string]string // of the connector
	connectOnly bool              // only --debezium gives these records
	relayOnly   bool
}

func (l load) withDefaults() load {
	if l.payload == 0 {
		l.payload = 1000
	}
	l.perTransaction, l.topics = max(l.perTransaction, 1), max(l.topics, 1)
	l.events = max(l.events/l.topics, 1) * l.topics
	return l
}

var (
	usual      = load{events: 100_000}
	plainJSON  = map[string]string{"value.converter": jsonConverter, "value.converter.schemas.enable": "false"}
	schemaJSON = map[string]string{"key.converter": jsonConverter, "value.converter": jsonConverter}
	expansion  = map[string]string{"transforms.outbox.table.expand.json.payload": "true"}
	decoding   = map[string]string{
		"transforms":                  "decode,outbox",
		"transforms.decode.type":      "io.debezium.connector.postgresql.transforms.DecodeLogicalDecodingMessageContent",
		"message.prefix.include.list": "outbox",
	}
)

// The shapes that show how time and memory grow with the backlog.
const baseShape, tenfoldShape = "1KB", "tenfold"

var wideShapes = []shape{
	{name: baseShape, load: usual},
	{name: "json", load: usual, connectOnly: true, properties: plainJSON},
	{name: "json-schemas", load: usual, connectOnly: true, properties: schemaJSON},
	{name: "tls", load: usual, tls: true},
	{name: "lz4", load: usual, compression: "lz4"},
	{name: "zstd", load: usual, compression: "zstd"},
	{name: "20ms-away", load: usual, far: true},
	{name: "expanded", load: load{events: 40_000}, connectOnly: true, properties: merged(plainJSON, expansion)},
	{name: "expanded-schemas", load: load{events: 40_000}, connectOnly: true, properties: merged(schemaJSON, expansion)},
	{name: "bytes", load: load{events: 100_000, binary: true}, connectOnly: true,
		properties: map[string]string{"value.converter": "io.debezium.converters.BinaryDataConverter"}},
	{name: "messages", load: load{events: 40_000, messages: true}, properties: merged(plainJSON, expansion, decoding)},
	{name: "100B", load: load{events: 150_000, payload: 100}},
	{name: "16KB", load: load{events: 15_000, payload: 16_000}},
	{name: "512KB", load: load{events: 500, payload: 512_000}},
	{name: "100-per-transaction", load: load{events: 150_000, perTransaction: 100}},
	{name: "100000-per-transaction", load: load{events: 200_000, perTransaction: 100_000}},
	{name: "hot-key", load: load{events: 100_000, hotKey: true}},
	{name: "backfill", load: load{events: 150_000, perTransaction: 1000, backfill: true}},
	{name: "10000-parked", load: load{events: 200_000, parked: 10_000}, relayOnly: true},
	{name: tenfoldShape, load: load{events: 10 * usual.events}, relayOnly: true},
	// Last, because the broker is busy for a while with deleting the topics.
	{name: "1000-topics", load: load{events: 100_000, topics: 1000}},
}

func shapeNames() (names []string) {
	for _, s := range wideShapes {
		names = append(names, s.name)
	}
	return names
}
