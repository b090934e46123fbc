package deadletter

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"cdc-relay/internal/kafka"
	"cdc-relay/slot"
)

// Desk is an operator's access to one relay's letters. It needs no leader, and leaves requests for the one that runs
// now or next.
type Desk struct {
	DB    slot.Querier
	Relay string
}

// Choice picks parked letters. Every member that is set must match.
type Choice struct {
	IDs           []int64
	Topic, Reason string
}

const chosenSQL = `relay = $1 AND state = 'parked' AND (coalesce(cardinality($2::bigint[]), 0) = 0 OR id = ANY($2))
	AND $3 IN ('', topic) AND $4 IN ('', reason)`

func (d Desk) arguments(c Choice, more ...any) []any {
	return append([]any{d.Relay, c.IDs, c.Topic, c.Reason}, more...)
}

// Summary is a letter without its event. Its texts are safe to print.
type Summary struct {
	ID          int64     `json:"id"`
	Reason      string    `json:"reason"`
	Detail      string    `json:"detail"`
	EventID     *string   `json:"event_id"`
	Topic       *string   `json:"topic"`
	Key         *string   `json:"key"`
	Size        int64     `json:"size"`
	Attempts    int       `json:"attempts"`
	CommittedAt time.Time `json:"committed_at"`
	ParkedAt    time.Time `json:"parked_at"`
}

// List returns up to limit letters in commit order, and how many there are.
func (d Desk) List(ctx context.Context, c Choice, limit int64) (letters []Summary, total int64, err error) {
	rows, _ := d.DB.Query(ctx, `
		SELECT id, reason, detail, event_id, topic, key, size, attempts, committed_at, parked_at, count(*) OVER ()
		FROM `+Table+` WHERE `+chosenSQL+` ORDER BY commit_lsn, ordinal LIMIT $5`, d.arguments(c, limit)...)
	letters, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (s Summary, err error) {
		var key []byte
		err = row.Scan(&s.ID, &s.Reason, &s.Detail, &s.EventID, &s.Topic, &key, &s.Size, &s.Attempts, &s.CommittedAt, &s.ParkedAt, &total)
		s.Key, s.CommittedAt, s.ParkedAt = printable(key), s.CommittedAt.UTC(), s.ParkedAt.UTC()
		return s, err
	})
	return letters, total, err
}

// Discard erases letters for good, which frees those behind them. It returns how many there were.
func (d Desk) Discard(ctx context.Context, c Choice) (int64, error) {
	tag, err := d.DB.Exec(ctx, `
		UPDATE `+Table+` SET state = 'discarded', request = 'discard', source = NULL, source_table = NULL, updated_at = now()
		WHERE `+chosenSQL, d.arguments(c)...)
	return tag.RowsAffected(), err
}

// Request is a retry that has been asked for.
type Request struct {
	IDs []int64
	at  time.Time
}

// Retry asks the leader to try letters again, each once it is first in line for its key.
func (d Desk) Retry(ctx context.Context, c Choice) (r Request, err error) {
	err = d.DB.QueryRow(ctx, `
		WITH asked AS (UPDATE `+Table+` SET request = 'retry' WHERE `+chosenSQL+` RETURNING id)
		SELECT array_agg(id), clock_timestamp() FROM asked`, d.arguments(c)...).Scan(&r.IDs, &r.at)
	return r, err
}

// Outcome counts the letters of a Request by what has become of them.
type Outcome struct {
	Published int `json:"published"`
	// Parked letters have failed again, or wait behind one that is parked.
	Parked  int `json:"parked"`
	Pending int `json:"pending"`
}

// Outcome is final once nothing is pending.
func (d Desk) Outcome(ctx context.Context, r Request) (o Outcome, err error) {
	err = d.DB.QueryRow(ctx, `
		WITH letters AS (
			SELECT state, asked, first_value(asked AND updated_at <= $3 OR reason = $4) OVER line AS moving
			FROM `+Table+` LEFT JOIN (SELECT unnest($2::bigint[]) AS id, true AS asked) AS request USING (id)
			WHERE relay = $1 AND (asked OR state = 'parked')
			WINDOW line AS (PARTITION BY state, topic, key, CASE WHEN topic IS NULL OR key IS NULL THEN id END ORDER BY commit_lsn, ordinal))
		SELECT count(*) FILTER (WHERE state = 'released'), count(*) FILTER (WHERE state = 'parked' AND moving IS NOT TRUE),
		       count(*) FILTER (WHERE state = 'parked' AND moving)
		FROM letters WHERE asked`, d.Relay, r.IDs, r.at, kafka.Waiting).Scan(&o.Published, &o.Parked, &o.Pending)
	return o, err
}

// HeldKeys returns the keys whose later events must wait.
func (d Desk) HeldKeys(ctx context.Context) ([]kafka.Key, error) {
	rows, _ := d.DB.Query(ctx, `SELECT DISTINCT topic, key FROM `+Table+` WHERE `+chosenSQL, d.arguments(Choice{})...)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (kafka.Key, error) {
		var topic, key []byte
		err := row.Scan(&topic, &key)
		return kafka.KeyOf(topic, key), err
	})
}
