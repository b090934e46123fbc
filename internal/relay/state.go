package relay

import (
	"time"

	"github.com/jackc/pglogrepl"
)

// Role says what this copy of the relay is doing.
type Role string

// The roles.
const (
	Connecting Role = "connecting" // to Kafka or PostgreSQL, at start or after a failure
	Standby    Role = "standby"    // another copy leads
	Leader     Role = "leader"
	Halted     Role = "halted" // Run has returned an error, and a person must act
)

// Cause classifies a problem. The set is fixed, so it can label a metric.
type Cause string

// The causes.
const (
	CausePostgres Cause = "postgres" // unreachable, or it refused something
	CauseKafka    Cause = "kafka"    // unreachable, or it does not accept writes
	CauseTopic    Cause = "topic"    // missing or forbidden
	CauseBlocked  Cause = "blocked"  // an event can be neither published nor parked
	CauseGap      Cause = "gap"      // events may be missing
	CauseSetup    Cause = "setup"    // the servers do not fit the config
)

// Causes lists every Cause.
var Causes = []Cause{CausePostgres, CauseKafka, CauseTopic, CauseBlocked, CauseGap, CauseSetup}

// Problem is something that keeps events from flowing right now. Its message holds no payload or secret.
type Problem struct {
	Cause   Cause     `json:"cause"`
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
}

// State is a snapshot of one copy of the relay.
type State struct {
	Role     Role
	Problems []Problem

	// Totals since the process started.
	Published       uint64
	PublishedBytes  uint64
	Parked          uint64
	IgnoredMessages uint64 // with the prefix outbox, while messages are off
	Errors          map[Cause]uint64

	// LastHeartbeat is when the latest beat was confirmed. Both are zero before the first.
	LastHeartbeat      time.Time
	HeartbeatRoundTrip time.Duration

	// Leading is nil unless this copy leads and has judged the slot.
	Leading *Leading
}

// Leading is what only the leader knows.
type Leading struct {
	Since          time.Time
	Backfilling    bool
	Received       pglogrepl.LSN // the end of what has been read
	Confirmed      pglogrepl.LSN
	EventsInFlight int
	BytesInFlight  int
	// OldestUnpublished is the commit time of the oldest event that is read but neither acknowledged nor parked.
	// It is zero if there is none.
	OldestUnpublished time.Time
	// ReadLag is how long after its commit the latest transaction was sent, by the server's clock.
	ReadLag time.Duration

	// NoCheckpoint and NoDeadLetters are empty while that protection works, and otherwise give the grant it needs.
	NoCheckpoint  string
	NoDeadLetters string
}
