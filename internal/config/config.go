// Package config declares every setting once, and reads them from flags, variables and a YAML file.
package config

import (
	"time"

	"cdc-relay/router"
	"cdc-relay/router/connect"
)

// Config holds every setting. Setting explains the tags.
type Config struct {
	Postgres    string   `yaml:"postgres,omitempty" section:"Servers and names" placeholder:"URL" help:"libpq URL or keyword string, several hosts included. Default: the PG* variables."`
	Kafka       []string `yaml:"kafka,omitempty" placeholder:"HOST:PORT" help:"Kafka brokers, separated by commas."`
	Name        string   `yaml:"name,omitempty" help:"Names the checkpoint topic, and labels metrics and logs. Default: <database>.<slot>."`
	Slot        string   `yaml:"slot" default:"cdc_relay" help:"Replication slot."`
	Publication string   `yaml:"publication" default:"cdc_relay" help:"Publication."`

	Table         []string `yaml:"table,omitempty" section:"Events" help:"Outbox table. Repeatable. Default: public.outbox, which may be absent when messages are on."`
	MessagePrefix string   `yaml:"message-prefix,omitempty" placeholder:"PREFIX" help:"Relay pg_logical_emit_message records with this prefix, usually outbox."`
	router.Rule   `yaml:",inline"`
	// Tables are further outbox tables, each with a rule of its own.
	Tables []router.TableRule `yaml:"tables,omitempty"`
	// Connect replaces the tables, the prefix and the rules above with Kafka Connect's formats.
	Connect *connect.Pipeline `yaml:"connect,omitempty"`

	Debezium string `yaml:"debezium,omitempty" section:"Debezium" placeholder:"FILE" help:"Debezium connector's config: REST JSON, properties or a Strimzi KafkaConnector. All other settings win over it."`
	Worker   string `yaml:"worker,omitempty" placeholder:"FILE" help:"Properties of that connector's Kafka Connect worker, for brokers, security and default converters."`

	CreatePublication bool `yaml:"create-publication" section:"First start" default:"true" help:"Create the publication if it is missing at the first start."`
	FailoverSlot      bool `yaml:"failover-slot" default:"true" help:"On PostgreSQL 17 and later, create a slot that standbys can synchronize."`
	// Publish changes what that publication holds.
	Publish *PublishRule `yaml:"publish,omitempty" kong:"-"`

	Backfill        string `yaml:"backfill" default:"auto" enum:"auto,all,none,always" help:"Rows that exist when the slot is created: all, none, or auto, which asks for a choice above 1,000 rows. always publishes all rows at every start."`
	BackfillWhere   string `yaml:"backfill-where,omitempty" placeholder:"SQL" help:"Backfill the rows that match this condition, such as 'sent = false'."`
	BackfillOrderBy string `yaml:"backfill-order-by,omitempty" placeholder:"COLUMN" help:"Order of backfilled rows. Default: an integer primary key, or else the order of their transactions."`

	ExactlyOnce        bool          `yaml:"exactly-once" section:"Publishing" help:"Publish in Kafka transactions, so that read_committed consumers see no duplicates."`
	TransactionTimeout time.Duration `yaml:"transaction-timeout" default:"5m" min:"1s" max:"24h" help:"Longest Kafka transaction, with --exactly-once."`
	Compression        string        `yaml:"compression" default:"none" enum:"none,gzip,snappy,lz4,zstd" help:"Compression of record batches: none, gzip, snappy, lz4 or zstd."`
	TopicPartitions    int32         `yaml:"topic-partitions,omitempty" min:"-1" placeholder:"N" help:"Create missing topics with this many partitions; -1 is the broker's default."`
	TopicReplication   int16         `yaml:"topic-replication,omitempty" min:"-1" placeholder:"N" help:"Create missing topics with this many replicas; -1 is the broker's default."`
	// TopicGroups say how to create particular topics. The first that matches wins over the two settings above.
	TopicGroups []TopicGroup  `yaml:"topic-groups,omitempty"`
	TopicWait   time.Duration `yaml:"topic-wait" default:"15m" min:"0s" help:"How long a missing or forbidden topic is retried before its events become dead letters. With --exactly-once, at most half of --transaction-timeout."`

	MaxDeadLetters    int64 `yaml:"max-dead-letters" section:"Limits and timing" default:"100000" min:"0" help:"Most events that may be parked. Past it, the relay blocks."`
	MaxDeadLetterSize Size  `yaml:"max-dead-letter-size" default:"1GB" help:"Most bytes that may be parked. Past it, the relay blocks."`
	MaxEventSize      Size  `yaml:"max-event-size" default:"32MiB" min:"1KiB" max:"1GiB" help:"Largest event that is read at all. A larger one blocks the relay."`
	BufferSize        Size  `yaml:"buffer-size" default:"6MiB" min:"1KiB" max:"1GiB" help:"Memory for events that Kafka has not acknowledged yet."`

	HeartbeatInterval time.Duration `yaml:"heartbeat-interval" default:"10s" min:"0s" help:"Time between heartbeats; 0 turns them off."`
	HeartbeatQuery    string        `yaml:"heartbeat-query,omitempty" placeholder:"SQL" help:"Statement to run with each heartbeat."`
	StallTimeout      time.Duration `yaml:"stall-timeout" default:"60s" min:"1s" help:"A leader that cannot reach Kafka, is paused, or hears nothing from PostgreSQL for this long lets go of the slot."`
	ShutdownTimeout   time.Duration `yaml:"shutdown-timeout" default:"10s" min:"0s" help:"How long to wait for Kafka's acknowledgements after SIGTERM."`

	Security   `yaml:",inline"`
	Cleanup    `yaml:",inline"`
	Operations `yaml:",inline"`
}

// PublishRule describes the publication of a pipeline that chooses its tables by pattern.
type PublishRule struct {
	Tables      string `yaml:"tables,omitempty"`       // AllTables, CapturedTables, or empty for none
	ByPartition bool   `yaml:"by-partition,omitempty"` // rows carry their partition's name, not its parent's
}

// The choices of PublishRule.Tables. Captured tables are also added to a publication that exists.
const (
	AllTables      = "all"
	CapturedTables = "captured"
)

// TopicGroup describes how to create the topics whose whole name matches an Include pattern and no Exclude pattern.
type TopicGroup struct {
	Include     []string          `yaml:"include,omitempty"`
	Exclude     []string          `yaml:"exclude,omitempty"`
	Partitions  int32             `yaml:"partitions"`
	Replication int16             `yaml:"replication"`
	Config      map[string]string `yaml:"config,omitempty"`
}
