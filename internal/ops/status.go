package ops

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"cdc-relay/internal/config"
	"cdc-relay/internal/deadletter"
	"cdc-relay/internal/relay"
	"cdc-relay/slot"
)

// lateAfter is the age at which an event counts as late, here and in the alert rules.
const lateAfter = 30 * time.Second

// Condition is the state of a copy in one word.
type Condition string

// The conditions.
const (
	Flowing     Condition = "flowing"
	Backfilling Condition = "backfilling"
	Behind      Condition = "behind"
	Stalled     Condition = "stalled"
	Standby     Condition = "standby"
	Connecting  Condition = "connecting"
	Halted      Condition = "halted"
)

// SlotReport is what the database alone can tell. A nil field could not be read.
type SlotReport struct {
	*slot.Statistics
	// WALLeftBytes may still be retained before the slot is invalidated or the budget is spent. Nil if neither is set.
	WALLeftBytes    *int64 `json:"wal_left_bytes,omitempty"`
	DeadLetters     *int64 `json:"dead_letters,omitempty"`
	DeadLetterBytes *int64 `json:"dead_letter_bytes,omitempty"`
}

// ReadSlotReport leaves the dead letters unknown if only their table cannot be read.
func ReadSlotReport(ctx context.Context, pool *pgxpool.Pool, cfg *config.Config) (report SlotReport, err error) {
	statistics, err := slot.ReadStatistics(ctx, pool, cfg.Slot, cfg.Publication)
	if err != nil {
		return report, err
	}
	report.addStatistics(statistics, cfg.WALBudget)
	// Asking first keeps a failed query per scrape out of the server's log.
	if access, err := deadletter.CheckAccess(ctx, pool); err == nil && !access.Exists {
		report.DeadLetters, report.DeadLetterBytes = new(int64), new(int64)
	} else if access.Usable {
		if count, bytes, err := deadletter.Totals(ctx, pool, cfg.Name); err == nil {
			report.DeadLetters, report.DeadLetterBytes = &count, &bytes
		}
	}
	return report, nil
}

func (r *SlotReport) addStatistics(statistics *slot.Statistics, budget config.Size) {
	r.Statistics = statistics
	health := statistics.Slot
	if health == nil {
		return
	}
	limit := func(left int64) {
		if r.WALLeftBytes == nil || left < *r.WALLeftBytes {
			r.WALLeftBytes = new(max(left, 0))
		}
	}
	if health.Lost {
		limit(0)
	}
	if health.SafeBytes != nil {
		limit(*health.SafeBytes)
	}
	if budget > 0 && health.RetainedBytes != nil {
		limit(int64(budget) - *health.RetainedBytes)
	}
}

// Status is one observation, and the body of /status. A nil field could not be read.
type Status struct {
	Name      string          `json:"name"`
	SlotName  string          `json:"slot_name"`
	Build     Build           `json:"build"`
	Time      time.Time       `json:"time"`
	Role      relay.Role      `json:"role"`
	Condition Condition       `json:"condition"`
	Summary   string          `json:"summary"`
	Advice    string          `json:"advice,omitempty"`
	Ready     bool            `json:"ready"`
	Problems  []relay.Problem `json:"problems"`
	// MissingProtections gives, for each protection that this copy can judge, the way to get it, or "" if it works.
	MissingProtections map[string]string `json:"missing_protections"`

	SlotReport
	DatabaseError     string   `json:"database_error,omitempty"`
	WALBytesPerSecond *float64 `json:"wal_bytes_per_second,omitempty"`
	// WALLeftSeconds is how long WALLeftBytes would last if nothing were confirmed from now on.
	WALLeftSeconds *float64 `json:"wal_left_seconds,omitempty"`

	Published                uint64   `json:"events_published"`
	Parked                   uint64   `json:"events_parked"`
	PendingEvents            *float64 `json:"pending_events,omitempty"`
	OldestUnpublishedSeconds *float64 `json:"oldest_unpublished_age_seconds,omitempty"`
	HeartbeatAgeSeconds      *float64 `json:"heartbeat_age_seconds,omitempty"`

	state relay.State
}

func (s *Status) addState(state relay.State) {
	s.state, s.Role, s.Published, s.Parked = state, state.Role, state.Published, state.Parked
	s.Problems = append([]relay.Problem{}, state.Problems...)
	s.MissingProtections = map[string]string{}
	if leading := state.Leading; leading != nil {
		s.MissingProtections["checkpoint"], s.MissingProtections["dead_letters"] = leading.NoCheckpoint, leading.NoDeadLetters
	}
	if s.Statistics != nil && s.Slot != nil {
		s.MissingProtections["failover_slot"] = ""
		if !s.Slot.SurvivesFailover {
			s.MissingProtections["failover_slot"] = "cdc-relay check says what this server needs for that."
		}
	}
}

var adviceByCause = map[relay.Cause]string{
	relay.CausePostgres: "Check that PostgreSQL is up and accepts the relay's role. The relay reconnects by itself.",
	relay.CauseKafka:    "Bring Kafka back, or fix what the error names. Events wait in the WAL, and the relay resumes by itself.",
	relay.CauseTopic:    "Create the topic, or grant access to it. Its events follow by themselves.",
	relay.CauseBlocked:  "Remove the cause named below. Nothing is skipped, so the WAL grows until then.",
	relay.CauseGap:      "Events may be missing. Follow the steps below; a restart alone will not help.",
	relay.CauseSetup:    "Run cdc-relay check with the same settings. It prints each fix.",
}

// judge puts the status into words. notReady is the readiness probe's complaint, if it has one.
func (s *Status) judge(state relay.State, notReady string) {
	s.Ready = notReady == ""
	if len(s.Problems) > 0 {
		s.Advice = adviceByCause[s.Problems[0].Cause]
	}
	var age time.Duration
	if s.OldestUnpublishedSeconds != nil {
		age = time.Duration(*s.OldestUnpublishedSeconds) * time.Second
	}
	switch {
	case s.Role == relay.Halted:
		s.Condition, s.Summary = Halted, "The relay has halted. It publishes nothing until a person acts and restarts it."
	case s.Role == relay.Standby && age > lateAfter:
		s.Condition, s.Summary = Behind, fmt.Sprintf("This copy stands by, but the leader is %v behind.", age)
		s.Advice = "Open the leader's status page."
	case s.Role == relay.Standby:
		s.Condition, s.Summary = Standby, "This copy stands by. Another one leads."
	case len(s.Problems) > 0 && s.Problems[0].Cause == relay.CauseTopic:
		s.Condition, s.Summary = Stalled, "Events are waiting for a topic."
	case len(s.Problems) > 0:
		s.Condition, s.Summary = Stalled, "Events are not flowing."
	case state.Leading == nil:
		s.Condition, s.Summary = Connecting, "The relay is connecting."
	case !s.Ready:
		s.Condition, s.Summary = Stalled, "Events are not flowing: "+notReady+"."
		s.Advice = "Check the network to both servers, and any standby in synchronized_standby_slots."
	case state.Leading.Backfilling:
		s.Condition, s.Summary = Backfilling, "The relay is publishing the rows that were already in the table."
	case age > lateAfter:
		s.Condition, s.Summary = Behind, fmt.Sprintf("Events are flowing, but the oldest has waited %v.", age)
		s.Advice = "Nothing to do while the slot lag falls."
	default:
		s.Condition, s.Summary = Flowing, "Events are flowing."
	}
	if s.Advice == "" && s.DeadLetters != nil && *s.DeadLetters > 0 {
		s.Advice = "Some events are parked as dead letters, and hold back their keys. Run cdc-relay dead-letters list."
	}
}
