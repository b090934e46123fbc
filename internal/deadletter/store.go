package deadletter

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"cdc-relay/internal/kafka"
	"cdc-relay/router"
	"cdc-relay/slot"
)

// store is the leader's access to the table. It never reconnects: a successor ends its connection before reading the
// table, so that a deposed leader can write nothing later.
type store struct {
	conn                  *pgx.Conn
	relay, slot, systemID string
	routing               []byte
}

func (s *store) fence(ctx context.Context) error {
	key := slot.LockKey("dead letters " + s.relay)
	_, err := s.conn.Exec(ctx, `SELECT pg_terminate_backend(pid) FROM `+slot.AdvisoryLocks+` AS held WHERE key = $1`, key)
	if err == nil {
		_, err = s.conn.Exec(ctx, `SELECT pg_advisory_lock($1), set_config('synchronous_commit', 'local', false)`, key)
	}
	if err != nil {
		return fmt.Errorf("end the previous leader's connection: %w", err)
	}
	return nil
}

// adopt puts letters from another cluster, as before an upgrade, ahead of all that this one will send.
func (s *store) adopt(ctx context.Context) error {
	_, err := s.conn.Exec(ctx, `
		UPDATE `+Table+` AS d SET system_id = $2, commit_lsn = '0/0', ordinal = place
		FROM (SELECT id, row_number() OVER (ORDER BY commit_lsn, ordinal) AS place FROM `+Table+` WHERE relay = $1 AND system_id <> $2) AS old
		WHERE d.id = old.id`, s.relay, s.systemID)
	return err
}

// purge deletes settled rows that no replay can reach. The delay covers a standby's copy of the slot.
func (s *store) purge(ctx context.Context) error {
	_, err := s.conn.Exec(ctx, `
		DELETE FROM `+Table+` WHERE relay = $1 AND state <> 'parked' AND request IS NULL AND updated_at < now() - interval '1 hour'
		AND commit_lsn + 1 < (SELECT restart_lsn FROM pg_replication_slots WHERE slot_name = $2)`, s.relay, s.slot)
	return err
}

// storedRow is a row without its source.
type storedRow struct {
	id       int64
	parked   bool
	position router.Position
	digest   []byte
	format   int
	size     int64
	reason   string
	topic    []byte
	key      []byte
}

// scan visits the parked rows, and all rows from a position on, in order.
func (s *store) scan(ctx context.Context, from pglogrepl.LSN, visit func(*storedRow) error) error {
	rows, _ := s.conn.Query(ctx, `
		SELECT id, state = 'parked', commit_lsn::text, ordinal, digest, format, size, reason, topic, key FROM `+Table+`
		WHERE relay = $1 AND (state = 'parked' OR commit_lsn >= $2::text::pg_lsn) ORDER BY commit_lsn, ordinal`, s.relay, from.String())
	var r storedRow
	_, err := pgx.ForEachRow(rows, []any{&r.id, &r.parked, &r.position.CommitLSN, &r.position.Ordinal, &r.digest, &r.format, &r.size, &r.reason, &r.topic, &r.key},
		func() error { return visit(&r) })
	return err
}

// printable makes any bytes fit a text column of any encoding, and a terminal. Nil stays NULL.
func printable(text []byte) *string {
	if text == nil {
		return nil
	}
	const limit = 1000
	quoted := strconv.QuoteToASCII(string(text[:min(len(text), limit)]))
	return new(strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`))
}

// maxBatchBytes bounds what is sent to the server at once, of which the driver makes several copies.
const maxBatchBytes = 256 << 10

// write inserts new letters and updates those whose retry has failed, in one transaction. It returns each one's id.
func (s *store) write(ctx context.Context, events []kafka.Parked) ([]int64, error) {
	const statementBytes = 1 << 10 // about what a statement takes apart from its event
	ids := make([]int64, len(events))
	err := pgx.BeginFunc(ctx, s.conn, func(tx pgx.Tx) error {
		from, size := 0, 0
		for i, event := range events {
			if size += statementBytes + len(event.Source.Data); size < maxBatchBytes && i < len(events)-1 {
				continue
			}
			if err := s.writeBatch(ctx, tx, events[from:i+1], ids[from:i+1]); err != nil {
				return err
			}
			from, size = i+1, 0
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return ids, s.awaitStandbys(ctx)
}

func (s *store) writeBatch(ctx context.Context, tx pgx.Tx, events []kafka.Parked, ids []int64) error {
	tables := map[*router.Table]*string{nil: nil}
	var batch pgx.Batch
	for i, event := range events {
		source := event.Source
		outcome := []any{event.Reason, printable([]byte(event.Detail)), printable(event.ID), printable(event.Topic), event.RecordKey}
		if ids[i] = event.Letter; event.Letter != 0 {
			batch.Queue(`
				UPDATE `+Table+` SET reason = $1, detail = $2, event_id = $3, topic = $4, key = $5, attempts = attempts + 1, updated_at = now()
				WHERE id = $6`, append(outcome, event.Letter)...)
			continue
		}
		if _, described := tables[source.Table]; !described {
			description, err := json.Marshal(source.Table)
			if err != nil {
				return err
			}
			tables[source.Table] = new(string(description))
		}
		digest := sha256.Sum256(source.Data)
		batch.Queue(`
			INSERT INTO `+Table+` (reason, detail, event_id, topic, key, relay, system_id, commit_lsn, ordinal, digest, format,
			                       committed_at, xid, lsn, size, source_table, source, routing)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8::text::pg_lsn, $9, $10, $11, $12, $13, $14::text::pg_lsn, $15, $16, $17, $18) RETURNING id`,
			append(outcome, s.relay, s.systemID, source.CommitLSN.String(), source.Ordinal, digest[:], Format,
				source.CommitTime, source.Xid, source.LSN.String(), len(source.Data), tables[source.Table], source.Data, s.routing)...,
		).QueryRow(func(row pgx.Row) error { return row.Scan(&ids[i]) })
	}
	return tx.SendBatch(ctx, &batch).Close()
}

// awaitStandbys waits for the standbys that the stream waits for, so that a failover keeps what was written.
func (s *store) awaitStandbys(ctx context.Context) error {
	var written string
	if err := s.conn.QueryRow(ctx, `SELECT pg_current_wal_flush_lsn()::text`).Scan(&written); err != nil {
		return err
	}
	_, err := backoff.Retry(ctx, func() (behind []string, err error) {
		err = s.conn.QueryRow(ctx, `
			SELECT array_agg(name) FROM regexp_split_to_table(current_setting('synchronized_standby_slots', true), '[\s,"]+') AS name
			LEFT JOIN pg_replication_slots ON slot_name = lower(name)
			WHERE name <> '' AND coalesce(restart_lsn, '0/0') < $1::text::pg_lsn`, written).Scan(&behind)
		if err != nil {
			return nil, backoff.Permanent(err)
		}
		if len(behind) > 0 {
			return nil, fmt.Errorf("the standbys %v have not received it", behind)
		}
		return nil, nil
	}, backoff.WithBackOff(backoff.NewConstantBackOff(20*time.Millisecond)))
	return err
}

func (s *store) markReleased(ctx context.Context, ids []int64) error {
	_, err := s.conn.Exec(ctx, `
		UPDATE `+Table+` SET state = 'released', source = NULL, source_table = NULL, updated_at = now()
		WHERE relay = $1 AND id = ANY($2) AND state = 'parked'`, s.relay, ids)
	if err != nil {
		return err
	}
	return s.awaitStandbys(ctx)
}

// takeRequests returns, for each letter that an operator has touched, whether it is still parked.
func (s *store) takeRequests(ctx context.Context) (map[int64]bool, error) {
	rows, _ := s.conn.Query(ctx, `UPDATE `+Table+` SET request = NULL WHERE relay = $1 AND request IS NOT NULL RETURNING id, state = 'parked'`, s.relay)
	requests := map[int64]bool{}
	var id int64
	var parked bool
	_, err := pgx.ForEachRow(rows, []any{&id, &parked}, func() error {
		requests[id] = parked
		return nil
	})
	return requests, err
}

// Sources reads the events of those letters that are still parked.
func Sources(ctx context.Context, db slot.Querier, ids []int64) (map[int64]*router.Source, error) {
	rows, _ := db.Query(ctx, `
		SELECT id, commit_lsn::text, ordinal, committed_at, xid, lsn::text, source_table, source FROM `+Table+`
		WHERE id = ANY($1) AND state = 'parked'`, ids)
	sources, tables := map[int64]*router.Source{}, map[string]*router.Table{}
	var id int64
	var source router.Source
	var description *string
	_, err := pgx.ForEachRow(rows, []any{&id, &source.CommitLSN, &source.Ordinal, &source.CommitTime, &source.Xid, &source.LSN, &description, &source.Data}, func() error {
		if description != nil {
			if source.Table = tables[*description]; source.Table == nil {
				if err := json.Unmarshal([]byte(*description), &source.Table); err != nil {
					return fmt.Errorf("dead letter %d: %w", id, err)
				}
				tables[*description] = source.Table
			}
		}
		sources[id], source = new(source), router.Source{}
		return nil
	})
	return sources, err
}
